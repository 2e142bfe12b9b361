"""Every guess that is made from the user's names.

A name is the last evidence: it is asked only where no caller is in view and the code shows nothing. Names are
matched by whole words, so `retrieval` does not hold `eval`.
"""

from __future__ import annotations

import re
from functools import cache, lru_cache

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


@cache
def _set(text: str) -> frozenset[str]:
    return frozenset(word + plural for word in text.split() for plural in ("", "s", "es"))


@lru_cache(maxsize=8192)
def words(name: str) -> tuple[str, ...]:
    """`padMask2d` and `pad_mask_2d` both have pad, mask and d."""
    return tuple(word.lower() for word in _WORD.findall(name))


def _has(name: str, wanted: frozenset[str]) -> bool:
    return not wanted.isdisjoint(words(name))


def _ends_in(name: str, wanted: frozenset[str]) -> bool:
    return not wanted.isdisjoint(words(name)[-1:])


# What an argument holds.

_MASKS = _set("mask pad padding done terminal valid keep")
_TABLES = _set("rotary rope freq cos sin")
_INTEGERS = _set("id idx ind index indice label target length len position offset ptr bucket timestep action gt")
_ACTIVATIONS = _set("feat feature logit state score hidden sim similarity theta")
_SCALARS = _set(
    "size shape dim axis axe num n count height width stride ep epsilon ratio rate prob factor temperature threshold "
    "mode dtype device config cfg arg opt step epoch iter scaling dropout head group channel lr resolution"
)


def _is_activation(name: str) -> bool:
    """The last word says what a thing is: `target_feats` holds no targets."""
    return _ends_in(name, _ACTIVATIONS)


@lru_cache(maxsize=8192)
def is_scalar_name(name: str) -> bool:
    if len(name) == 1:
        return name.isupper() or name in "bdijkmnpt"
    return _has(name, _SCALARS) and not _has(name, _MASKS) and not _is_activation(name)


def input_family(name: str) -> str | None:
    if _is_activation(name):
        return None
    return "bool" if _has(name, _set("pad padding")) else "int" if _has(name, _INTEGERS) else None


def needs_no_grad(name: str) -> bool:
    """A mask, or a table of positions."""
    return (_has(name, _MASKS) or _has(name, _TABLES)) and not _is_activation(name)


def opts_into_writing(name: str) -> bool:
    """Whoever passes it wants the write, so it keeps its default."""
    return name == "out" or "inplace" in "".join(words(name))


def is_dropout_rate(name: str) -> bool:
    return _has(name, _set("drop dropout pdrop")) and not _has(name, _set("path block"))


def is_carried_state(name: str) -> bool:
    """State from an earlier call mostly serves generation, so it is not invented."""
    return _has(name, _set("cache cached past")) or words(name)[-1:] == ("state",)


def serves_generation(name: str) -> bool:
    """What `forward` does when it is given this, it does without gradients."""
    return _has(name, _set("inference"))


def holds_class(name: str) -> bool:
    return _has(name, _set("block")) or words(name)[-1:] in [
        (word,) for word in ("layer", "cls", "class", "fn", "type")
    ]


def is_dtype(name: str) -> bool:
    return _ends_in(name, _set("dtype type"))


def names_configuration_file(option: str) -> bool:
    """A flag with no default is often tested before its file is opened, so only its name shows what it takes."""
    name = re.sub("(file|path|name)s?$", "", option)
    return _ends_in(name, _set("config conf cfg yaml yml"))


def is_among_configurations(path: str) -> bool:
    """Nothing in a Python file says that it is a configuration, and running each of a project's would cost too much."""
    return _has(path, _set("config conf cfg configuration"))


def is_configuration(name: str) -> bool:
    return _ends_in(name, _set("config cfg conf arg option"))


# What an unknown callable is.

_NETWORKS = _set("model net network policy actor critic")
_PARTS = _NETWORKS | _set("encoder decoder backbone embed embedding embedder transformer tower")
_LOSSES = _set("loss crit criterion cost entropy mse bce nll objective scale")
_CUTS = _set("detach detached repackage numpy np item scalar tolist len shape size is has gather metric accuracy")
_HOUSEKEEPING = _set("save load set init reset zero state register add apply update write print")


def is_network(name: str) -> bool:
    return len(words(name)) == 1 and _has(name, _NETWORKS)


def has_weights(name: str) -> bool:
    return _has(name, _PARTS)


def is_optimizer(name: str) -> bool:
    return _has(name, _set("opt optim optimizer optimiser"))


def is_loss(name: str) -> bool:
    return _has(name, _LOSSES)


def cuts_graph(name: str) -> bool:
    return _has(name, _CUTS) and not is_loss(name)


def is_housekeeping(method: str) -> bool:
    """A method of an unknown network that is no forward."""
    return method in ("log", "log_dict") or (bool(words(method)) and words(method)[0] in _HOUSEKEEPING)


def is_layer_factory(function: str) -> bool:
    return _has(function, _set("layer norm normalization act activation conv pool block module"))


def is_initialiser(function: str) -> bool:
    return _has(function, _set("init initialize initialise initializer initialization reinit"))


# What a definition is for.

_INFERENCE = _set(
    "postprocess preprocess generate generation predict infer inference eval evaluate visualize visualise beam test "
    "validate validation draw plot show convert load save export init initialize reset fuse prune collate "
    "tokenize nms bwd"
)
_SERVANTS = _set("processor collator dataset cache pipeline extractor metric callback quantizer")
_DATA_FILES = _set(
    "transforms dataset io process processing processor postprocess postprocessing preprocess preprocessing "
    "tokenization tokenizer convert generation visualization visualize extraction export demo inference predict "
    "val loader sampler plot"
)
_TRAINING = _set("loss criterion objective distribution policy attn attention forward prob scheduler actor critic")


def serves_data_or_inference(owner: str, function: str, files: tuple[str, ...]) -> bool:
    """`files` are the names of its module and of the packages around that."""
    is_agent = _has(owner, _set("policy actor critic"))
    if is_agent and words(function)[:1] == ("evaluate",):
        return False  # in reinforcement learning, that scores actions for the loss
    joined = function.replace("post_process", "postprocess").replace("pre_process", "preprocess")
    if _has(joined, _INFERENCE):
        return True
    if _has(owner or function, _set("attn attention loss")):
        return False
    return _has(owner, _SERVANTS | _INFERENCE) or any(name == "data" or _has(name, _DATA_FILES) for name in files)


def speaks_of_training(label: str) -> bool:
    return _has(label, _TRAINING)


def builds_model(function: str) -> bool:
    """Its augmented assignments count channels and strides."""
    makes = words(function)[:1] in [("make",), ("build",), ("create",)]
    return function == "__init__" or (makes and _ends_in(function, _set("layer stage block stem model net")))


def makes_tensor(names: frozenset[str]) -> bool:
    return any(_has(name, _set("torch parameter weight bias")) for name in names)


def is_training_script(stem: str) -> bool:
    """It only orders scripts, and picks among those whose imports are computed."""
    return _has(stem, _set("train training pretrain finetune tune fit main run"))


def mentions_training(text: str) -> bool:
    """It picks among the scripts of a large project, or of one whose imports are computed."""
    return bool(re.search(r"(?<![a-z])(?:train|fit\b|finetun|optimi[sz]|hydra)|Train|Runner|CLI", text))


def launches_training(arguments: tuple[str, ...]) -> bool:
    """It only orders the launches that could be tried."""
    return not any(_has(word, _set("test eval evaluate val validate demo export inference")) for word in arguments[-4:])
