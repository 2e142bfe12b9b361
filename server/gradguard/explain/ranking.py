"""Weighs each suspect write against what the message shows."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from gradguard.analysis.results import Suspect
from gradguard.explain.frames import Line
from gradguard.explain.meaning import SAVES_RESULT, VIEWS
from gradguard.explain.message import Changed, Pasted, keys_of, operation_key
from gradguard.source.text import Place, Source

Clue = tuple[float, str]  # its weight; for one in favour, the clause to show

_SEVERITY = {"error": 6, "warning": 5, "information": 3}
_PARAMETER = re.compile(r"\b(?:weight|bias|param|parameter)$")
_FACTORY = re.compile(r"(?:new_)?(?:zeros|ones|empty|full|rand|randn|randint|tensor)(?:_like)?|arange|eye|from_numpy")
_SET_UP = re.compile(r"__init__|_?reset_parameters|_?init(?:iali[sz]e)?_?(?:weights?|parameters)?|weights?_init")


@dataclass(frozen=True)
class Ranked:
    suspect: Suspect
    score: float
    reasons: tuple[str, ...]

    @property
    def place(self) -> Place:
        return _place(self.suspect)


@dataclass(frozen=True)
class Trail:
    """The tracebacks' lines that lie in the project, outermost first."""

    backward: Sequence[Line]
    forward: Sequence[Line]
    active: Path | None = None  # the file in front of the user

    @property
    def notebook(self) -> Path | None:
        """The one that ran."""
        return next((path for path, _ in (*self.backward, *self.forward) if path.suffix == ".ipynb"), None)


def rank(suspects: Iterable[Suspect], error: Pasted, trail: Trail, source: Callable[[Path], Source]) -> list[Ranked]:
    """Best first, one for each place, without those that the message rules out."""
    scope = _scopes(source)
    ranked = []
    for suspect in suspects:
        path = suspect.write.spot.place.path
        in_another_notebook = path.suffix == ".ipynb" and trail.notebook not in (None, path)
        if _is_possible(suspect, error.tensor) and not in_another_notebook:
            clues = [*_analysis_clues(suspect, error), *_place_clues(suspect, trail, scope)]
            clues += _tensor_clues(suspect, error.tensor) if error.tensor else ()
            reasons = (clause for _, clause in sorted(clues, key=lambda clue: -clue[0]) if clause)
            ranked.append(Ranked(suspect, sum(weight for weight, _ in clues), tuple(reasons)))
    if (tensor := error.tensor) and any(_is_named(each.suspect, tensor) for each in ranked):
        ranked = [each for each in ranked if not _writes_another_result(each.suspect, tensor)]
    best: dict[Place, Ranked] = {}
    for each in sorted(ranked, key=lambda each: (-each.score, each.place)):
        best.setdefault(each.place, each)
    return list(best.values())


def _place(suspect: Suspect) -> Place:
    write = suspect.write
    return write.flag.place if write.in_container and write.flag else write.spot.place


def _target(suspect: Suspect) -> str:
    return suspect.write.target.code if suspect.write.target else ""


def _updates_parameters(suspect: Suspect) -> bool:
    named_so = suspect.producer is None and _PARAMETER.search(_target(suspect))
    return suspect.is_parameter or suspect.write.form in ("step", "load") or bool(named_so)


def _family(suspect: Suspect) -> str | None:
    """Of a tensor whose origin is not known, the analysis only assumes one."""
    return "float" if _updates_parameters(suspect) else suspect.family if suspect.producer else None


def _is_possible(suspect: Suspect, tensor: Changed | None) -> bool:
    if suspect.write.uncounted in ("data", "numpy", "fused"):  # they move no version
        return False
    if tensor and not _fits_the_node(suspect, tensor):
        return False
    family = _family(suspect)
    if tensor is None or family is None or tensor.family is None:
        return True
    # `view_as_complex` shares a counter across two families, and bytes may be integers.
    return family == tensor.family or {family, tensor.family} in ({"float", "complex"}, {"int", "bool"})


def _fits_the_node(suspect: Suspect, tensor: Changed) -> bool:
    """The message names the node that made the tensor or that last wrote to it, or else a view."""
    if tensor.node is None or tensor.operation in VIEWS:
        return True
    return suspect.write.form not in ("step", "load")  # a parameter has no node


def _writes_another_result(suspect: Suspect, tensor: Changed) -> bool:
    """As far as the analysis saw. Settings that it did not try may build another network."""
    if tensor.writes > 1 or not (tensor.operation in SAVES_RESULT or tensor.layers):
        return False
    is_that_operation = operation_key(suspect.write.operation) == tensor.operation
    return bool(suspect.producer) and not (suspect.lost or is_that_operation or _is_named(suspect, tensor))


def _is_named(suspect: Suspect, tensor: Changed) -> bool:
    operations = filter(None, (suspect.producer, *suspect.saved_by))
    return tensor.node is not None and not keys_of(tensor.node).isdisjoint(map(operation_key, operations))


def _analysis_clues(suspect: Suspect, error: Pasted) -> Iterator[Clue]:
    finding = suspect.finding
    if finding and finding.rule in ("saved-modified", "stale-graph"):
        yield _SEVERITY[finding.severity], ""
    elif finding and finding.rule == "argument-write":
        yield 1, ""
    elif suspect.saved_by:
        yield 1, f"`{suspect.saved_by[0]}` has saved the tensor before"
    elif suspect.lost or (suspect.reached and suspect.producer is None):
        yield 1, "the tensor comes from code that the analysis could not follow, which may have saved it"
    elif suspect.reached:
        yield -1, ""  # followed from its origin, and nothing was seen to save it
    else:
        yield -0.5, ""
    if suspect.producer and _target(suspect).endswith(")") and not suspect.saved_by:
        yield -1, ""  # a temporary
    if error.failed_node and not keys_of(error.failed_node).isdisjoint(map(operation_key, suspect.saved_by)):
        yield 3, "the operation that anomaly mode names has saved the tensor"
    if re.search(r"\.grad\b", _target(suspect)):
        yield -3, ""


def _tensor_clues(suspect: Suspect, tensor: Changed) -> Iterator[Clue]:
    if _family(suspect) and tensor.family in ("int", "bool"):
        kind = "an integer" if tensor.family == "int" else "a boolean"
        yield (3, f"it writes to {kind} tensor") if _family(suspect) == tensor.family else (-3, "")
    if tensor.writes > 1 and (suspect.in_loop or suspect.write.repeats):
        yield 1 if suspect.write.repeats else 0.5, "it is in a loop, and the tensor was written more than once"
    if len(tensor.shape) > 1 and re.search(r"\b(?:\w+_)?loss$", _target(suspect)):
        yield -2, ""
    if not _updates_parameters(suspect):
        yield from _node_clues(suspect, tensor)
    elif tensor.may_be_linear_weight:
        yield 4, "it changes parameters, and the tensor looks like a `Linear`'s weight"
    elif tensor.operation is None and tensor.expected:
        yield 1, "it changes parameters, and the tensor may be one"
    elif tensor.operation not in VIEWS:
        yield -5, ""  # a parameter has no node, and is past version 0


def _node_clues(suspect: Suspect, tensor: Changed) -> Iterator[Clue]:
    operation = tensor.operation
    if operation is None:
        if suspect.producer and _FACTORY.fullmatch(suspect.producer):
            yield 2, "it writes to a buffer or an input, and the message names no operation"
        return
    in_part = suspect.write.form == "item" or _target(suspect).endswith("]")
    if operation == "copyslices":
        yield (3, "it writes to a part of a tensor, as `CopySlices` says") if in_part else (-1, "")
    elif operation in VIEWS:
        if in_part:
            yield 1, "it writes to a part of a tensor, and the message names a view"
    elif _is_named(suspect, tensor):
        maker = suspect.producer if tensor.layers else operation
        yield 4, f"it writes to the result of `{maker}`, which the message names"
    elif operation == operation_key(suspect.write.operation) and not in_part:
        yield 1 if operation in SAVES_RESULT else 3, f"it is an in-place `{operation}`, which the message names"
    elif suspect.producer and not suspect.lost:
        yield -2, ""


def _place_clues(suspect: Suspect, trail: Trail, scope: Callable[[Line], tuple[Path, int, str]]) -> Iterator[Clue]:
    spot = suspect.write.spot
    here = (spot.place.path, spot.place.line)
    if here[0].suffix == ".ipynb" and here[0] == (trail.notebook or trail.active):
        yield 2, "it is in the notebook that ran" if trail.notebook else "it is in the active notebook"
    if _SET_UP.fullmatch(scope(here)[2]):
        yield -4, ""
    if trail.forward and scope(here) == scope(trail.forward[-1]) and scope(here)[2]:
        yield 2, "it is in the function where the tensor was saved"
    elif any(path == here[0] for path, _ in trail.forward):
        yield 1, "it is in a file of the forward traceback"
    if trail.backward and not any(here[0].is_relative_to(path.parent) for path, _ in trail.backward):
        yield -1, ""
    if trail.backward and suspect.write.form == "step" and scope(here) == scope(trail.backward[-1]):
        before = here < trail.backward[-1]
        yield (1, "it comes before the backward that failed") if before else (-1, "")


def _scopes(source: Callable[[Path], Source]) -> Callable[[Line], tuple[Path, int, str]]:
    """For a line, the function that holds it: its file, first line and name."""

    @cache
    def functions(path: Path) -> list[ast.FunctionDef]:
        return [node for node in ast.walk(source(path).parse()) if isinstance(node, ast.FunctionDef)]

    def scope(line: Line) -> tuple[Path, int, str]:
        path, number = line
        around = [(f.lineno, f.name) for f in functions(path) if f.lineno <= number <= (f.end_lineno or 0)]
        return (path, *max(around, default=(0, "")))

    return scope
