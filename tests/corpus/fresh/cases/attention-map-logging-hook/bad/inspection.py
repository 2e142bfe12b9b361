class MapRecorder:
    def __init__(self, model, kind):
        self.model, self.kind, self.maps = model, kind, []

    def __enter__(self):
        self.handles = [m.register_forward_hook(self) for m in self.model.modules() if isinstance(m, self.kind)]
        return self

    def __exit__(self, *exception):
        for handle in self.handles:
            handle.remove()

    def __call__(self, module, args, output):
        picture = output.detach().cpu()
        picture /= picture.max()
        self.maps.append(picture)
