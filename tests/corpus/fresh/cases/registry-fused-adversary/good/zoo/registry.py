_FACTORIES = {}


def register(name):
    def wrap(factory):
        if name in _FACTORIES:
            raise KeyError(f"{name} is registered twice")
        _FACTORIES[name] = factory
        return factory

    return wrap


def build(spec, *args):
    options = dict(spec)
    return _FACTORIES[options.pop("type")](*args, **options)
