"""timm's registry and builder. The models themselves are followed in the installed package."""

import _gradguard

__all__ = ["build_model_with_cfg", "create_model", "register_model"]

_entrypoints = {}


def register_model(function):
    _entrypoints[function.__name__] = function
    return function


def create_model(
    model_name,
    pretrained=False,
    pretrained_cfg=None,
    pretrained_cfg_overlay=None,
    checkpoint_path=None,
    cache_dir=None,
    scriptable=None,
    exportable=None,
    no_jit=None,
    **kwargs,
):
    name = model_name.split(".")[0]
    make = _gradguard.defined_in("timm.models", name)
    make = (
        _entrypoints.get(name)
        or make
        or _gradguard.unknown_in("timm", "create_model", "a model that timm was not seen to have")
    )
    # Loading weights changes no structure.
    return make(pretrained=False, **{key: value for key, value in kwargs.items() if value is not None})


def build_model_with_cfg(
    model_cls,
    variant,
    pretrained,
    pretrained_cfg=None,
    pretrained_cfg_overlay=None,
    model_cfg=None,
    feature_cfg=None,
    pretrained_strict=True,
    pretrained_filter_fn=None,
    cache_dir=None,
    kwargs_filter=None,
    default_cfg=None,
    **kwargs,
):
    if kwargs.pop("features_only", False):
        return _gradguard.unknown("backbone", "a timm model that is cut down to its features")
    return model_cls(**kwargs) if model_cfg is None else model_cls(cfg=model_cfg, **kwargs)
