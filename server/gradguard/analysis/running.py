"""Runs an entry point on a new machine, within its budget."""

from __future__ import annotations

import logging
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace

from gradguard.analysis.entries import Entry, Start
from gradguard.analysis.results import Run
from gradguard.analysis.tracing import Tracing
from gradguard.autograd.digest import Digest
from gradguard.autograd.tape import Tape
from gradguard.autograd.tensors import Hazard
from gradguard.interpreter.conditions import Logic
from gradguard.interpreter.evaluation import Interpreter
from gradguard.interpreter.frames import OutOfBudget
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.modules import Module
from gradguard.libraries.catalog import Catalog
from gradguard.libraries.invocation import Invocation
from gradguard.libraries.pytorch.run import run_of, tape_of
from gradguard.limits import LIMITS
from gradguard.project.files import Files
from gradguard.project.reader import Reader

_log = logging.getLogger(__name__)
BUDGETS = {
    "script": LIMITS.script_steps,
    "class": LIMITS.class_steps,
    "function": LIMITS.function_steps,
    "method": LIMITS.method_steps,
}


@dataclass
class Execution:
    """A run that has ended, with its machine still at hand."""

    start: Start
    reader: Reader
    run: Run
    is_cut_short: bool = False  # at the hazard that was asked for


class _Enough(BaseException):
    pass


def execute(
    files: Files,
    entry: Entry,
    poll: Callable[[], None],
    trace: bool = False,
    machine: Callable[..., Machine] = Interpreter,
    until: Callable[[Hazard], bool] | None = None,
) -> Execution:
    """A module with too many flags to follow gets a second try, with its defaults.

    `until` picks a hazard to stop at.
    """
    machine = Tracing if trace else machine
    execution = _execute(files, entry, poll, trace, machine, again=False, until=until)
    if not _deserves_second_try(execution):
        return execution
    second = _execute(files, entry, poll, trace, machine, again=True)
    second.run = replace(second.run, budget_hit=True)
    for path, names in execution.reader.names.items():
        second.reader.names[path] |= names
    return second


def _watching(tape: Tape, until: Callable[[Hazard], bool], poll: Callable[[], None]) -> Callable[[], None]:
    seen = 0

    def look() -> None:
        nonlocal seen
        poll()
        new, seen = tape.hazards[seen:], len(tape.hazards)
        if any(map(until, new)):
            raise _Enough

    return look


def _with_room_for_frames(work: Callable[[], None]) -> None:
    """CPython keeps frames in chunks of 16 KB, and maps and unmaps one whenever deep recursion crosses an edge.

    A frame just over 1 MB gets a chunk of 2 MB, whose rest holds those above it. That saves a tenth of a run's time.
    """
    work()


_with_room_for_frames.__code__ = _with_room_for_frames.__code__.replace(co_stacksize=2**17)


def _deserves_second_try(execution: Execution) -> bool:
    m = execution.start.m
    if not execution.run.budget_hit or tape_of(m).hazards:
        return False
    return sum(variable.kind == "setting" for variable in m.logic.variables) > LIMITS.many_flags


def _execute(
    files: Files,
    entry: Entry,
    poll: Callable[[], None],
    trace: bool,
    machine: Callable[..., Machine],
    again: bool,
    until: Callable[[Hazard], bool] | None = None,
) -> Execution:
    survey = files.survey(entry.path)
    outline = survey.outline
    is_script = entry.kind == "script"
    folder = entry.path.parent if entry.path.name == "__init__.py" else None
    invocation = Invocation(entry.arguments, entry.folder or entry.path.parent)
    invocation.search_path += [entry.folder] if entry.folder else []
    reader, catalog = Reader(files, outline, invocation.search_path), Catalog(invocation)
    home = Module(outline, "__main__" if is_script else reader.dotted_name(folder or entry.path), folder, not is_script)
    reader.is_script = is_script
    reader.names[entry.path].add("*")
    unit = survey.units.get(entry.name)
    lines = (unit.node.end_lineno or 0) - unit.node.lineno if unit else len(outline.source.lines)
    budget = BUDGETS[entry.kind] + LIMITS.steps_per_line * lines
    m = machine(home, reader, catalog, Logic(), budget)
    m.in_project = lambda location: files.is_own(location.file or location.folder or entry.path)
    tape = catalog.start(m, files.environment.torch_version)
    m.poll = _watching(tape, until, poll) if until else poll
    run_of(m).flags_vary, run_of(m).plain_inputs = not again, entry.plain
    run_of(m).is_cautious = entry.is_cautious
    m.idle_steps = LIMITS.patient_idle_steps if entry.is_cautious or trace else LIMITS.idle_steps
    m.heavy_steps = budget if entry.is_cautious or trace else LIMITS.heavy_steps
    run_of(m).place(files.settings.device, is_script)
    tape.digest = Digest(m) if trace else None
    start = Start(m, entry, survey, files)
    name = " ".join([f"{entry.path}:{entry.label or '<script>'}", *entry.arguments])
    name += "".join(f" {typed.name}:{typed.type.name}" for typed in entry.types)
    try:
        _with_room_for_frames(start.run)
    except _Enough:
        return Execution(start, reader, Run(name), is_cut_short=True)
    except (OutOfBudget, RecursionError):
        _log.info("%s: the budget ran out", name, exc_info=True)
        start.stop = m.gap("limit", "the analysis ran out of steps, and stopped early")
        return Execution(start, reader, Run(name, budget_hit=True, unknowns=m.unknowns))
    except Exception:
        _log.info("%s: internal error", name, exc_info=True)
        start.stop = m.gap("limit", "the analysis stopped on an internal error")
        return Execution(start, reader, Run(name, internal_error=traceback.format_exc(), unknowns=m.unknowns))
    return Execution(start, reader, Run(name, budget_hit=bool(m.runaways), unknowns=m.unknowns))
