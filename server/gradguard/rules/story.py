"""What the analysis found, as plain data: the input of every rule, hover and fix."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass
from typing import Literal

from gradguard.interpreter.gaps import GapKind
from gradguard.source.text import Place

Severity = Literal["error", "warning", "information"]
WriteForm = Literal["augmented", "item", "method", "function", "flag", "out", "step", "load", "library"]


@dataclass(frozen=True)
class Spot:
    """An expression or statement in the user's code."""

    place: Place
    code: str
    callers: tuple[Place, ...] = ()  # the calls that led here, innermost first


@dataclass(frozen=True)
class Write:
    spot: Spot  # the statement for "augmented" and "item", else the call
    form: WriteForm  # "library": inside a package or a torch helper, so there is nothing to rewrite
    operation: str  # "add_", "__setitem__", "Dropout", "Adam.step"
    target: Spot | None = None  # the expression that gives the written tensor, where there is one
    flag: Spot | None = None  # the `True` (or `max_norm` value) that makes the call write
    builder: Spot | None = None  # the call that built the in-place layer or the optimizer
    in_container: bool = False  # the layer was called by a Sequential, so `spot` calls the container
    uncounted: Literal["data", "numpy", "fused", "checkpoint", "hooks"] | None = None
    repeats: bool = False  # the line ran more than once before the backward


@dataclass(frozen=True)
class Save:
    spot: Spot
    operation: str  # "sigmoid", "mul", "Linear", or a Function's class name
    what: str  # "result", or the argument's name: "input", "weight", "index"
    operand: Spot | None = None  # the expression that gave the saved argument, where there is one
    builder: Spot | None = None  # the call that built the layer
    device: str | None = None  # "cuda" or "cpu", if it is saved only there


@dataclass(frozen=True)
class Alias:
    """One link from the written tensor back to where its memory came from."""

    spot: Spot
    relation: Literal["view", "same", "detach", "data", "numpy", "argument", "result", "parameter", "buffer"]
    operation: str  # "__getitem__", "chunk", "float"; for "result" the operation that made it
    name: str | None = None  # the user's name for this tensor


@dataclass(frozen=True)
class Backward:
    spot: Spot
    retains: bool = False


@dataclass(frozen=True)
class Carry:
    """How an old graph reaches a later loss."""

    spot: Spot  # the statement, or the call such as `append`, that keeps it
    name: str | None
    use: Spot | None  # the first later operation that takes it in; None if it is the loss itself
    operand: Spot | None = None  # the expression in `use` that gives the old tensor
    others: tuple[Spot, ...] = ()  # further statements that passed it on, latest first
    across_passes: bool = False  # it comes from an earlier pass of a loop, or from before the loop


@dataclass(frozen=True)
class Assumption:
    """Something a finding rests on that the code does not show."""

    # entry: `text` is run on its own, on inputs that need grad, and its result reaches a loss
    # twice: `text` is called twice before one backward
    # setting: `text` is "residual=True"; branch: the test `text` comes out as `holds`
    # network: `text` saves its parameters; call: gradients pass through the unknown call `text`
    # may: `text` is a clause such as "`reshape` returns a view"
    # input: the argument `text` needs grad; repeats: the loop at `place` runs more than once
    # launch: the script is started as `text`
    kind: Literal["entry", "twice", "setting", "branch", "network", "call", "may", "input", "repeats", "launch"]
    text: str
    place: Place | None = None
    holds: bool = True


@dataclass(frozen=True)
class Breach:
    """Where a gradient's way from the loss to the update breaks. The story's `detail` says how."""

    spot: Spot
    # raises: PyTorch does; loss: it trains nothing; term: that part of the loss trains nothing
    # network: `networks` never learn; other: as the rule says
    effect: Literal["raises", "loss", "term", "network", "other"] = "other"
    name: str | None = None  # the user's name for the tensor, the list or the optimizer
    networks: tuple[str, ...] = ()
    step: Spot | None = None  # of the optimizer, or by hand
    holds_only_modules: bool = False  # of a plain list


@dataclass(frozen=True)
class Training:
    """What a loss, or a term of one, trains."""

    backward: Spot
    is_term: bool
    trained: tuple[str, ...]  # the networks that get a gradient from it, and are then stepped
    unstepped: tuple[str, ...]  # those that only get one
    is_complete: bool  # nothing on the way was lost


@dataclass(frozen=True)
class Story:
    """One hazard. Which parts are set depends on the rule."""

    rule: str
    severity: Severity
    write: Write | None = None  # None for freed-graph, and for an inference tensor that is saved
    save: Save | None = None  # for rnn-reflatten, the earlier use of the RNN
    aliases: tuple[Alias, ...] = ()  # from the written tensor back to its origin, which is last
    backward: Backward | None = None  # None where an entry point assumed it
    freed_by: Backward | None = None
    carry: Carry | None = None
    network: str | None = None  # the user's name for the owner of the stepped weights
    # forbidden-view: "multi-view", "no-grad", "custom-function", "backward-hook"; leaf-write: "leaf", "view";
    # inference-tensor: "saved", "written"; overlap: "expanded", "operands"
    detail: str | None = None
    cause: Spot | None = None  # what made the view, the leaf, the expansion or the inference tensor
    use: Spot | None = None  # where PyTorch raises, if that is later than the write
    assumptions: tuple[Assumption, ...] = ()
    launch: str | None = None  # the command line, where the script's defaults do not show it
    breach: Breach | None = None  # of the rules about gradients that never arrive


@dataclass(frozen=True)
class Lost:
    """A gap in what the analysis knows, as the user is told of it."""

    reason: str  # a clause: "it comes from a call of `make_head`, which is not known"
    place: Place | None
    kind: GapKind = "lost"


@dataclass(frozen=True)
class Insight:
    """What is known of a tensor variable, or of an in-place operation, at one place."""

    spot: Spot
    is_write: bool
    needs_grad: bool | None = None  # None: it depends, or is not known
    is_leaf: bool = False
    grad_enabled: bool = True
    aliases: tuple[Alias, ...] = ()
    saves: tuple[Save, ...] = ()  # who has saved its memory so far
    danger: Story | None = None  # what a write here would cause
    # Why a write here is harmless. "unreached": no later backward goes through the saves.
    harmless: Literal["not-saved", "backward-done", "unreached"] | None = None
    lost: Lost | None = None  # the first gap on its memory
    assumptions: tuple[Assumption, ...] = ()
    saved_here: Save | None = None  # this very line saves it
    is_local: bool = False  # no other launch could change the verdict
    is_tensor: bool = True  # False where nothing shows that what is written is one
    training: Training | None = None  # of a loss


def places_in(part: object) -> Iterator[Place]:
    """Of a story or a part of one, without its assumptions."""
    if isinstance(part, Place):
        yield part
    elif isinstance(part, tuple):
        for inner in part:
            yield from places_in(inner)
    elif is_dataclass(part):
        for field in fields(part):
            if field.name != "assumptions":
                yield from places_in(getattr(part, field.name))
