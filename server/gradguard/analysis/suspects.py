"""A file's saves and writes, for inlay hints and for a pasted error."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradguard.analysis.candidates import entries_for
from gradguard.analysis.entries import Entry
from gradguard.analysis.planning import Plan
from gradguard.analysis.results import Suspect
from gradguard.analysis.running import Execution, execute
from gradguard.autograd.tensors import Tensor
from gradguard.autograd.tensors import Write as TapeWrite
from gradguard.interpreter.unknowns import label_of
from gradguard.libraries.pytorch.run import run_of, tape_of
from gradguard.project.survey import Survey, Unit
from gradguard.rules.finding import Finding
from gradguard.rules.story import Lost, Save, Spot, Write
from gradguard.stories.insights import saves_before
from gradguard.stories.lines import line_of
from gradguard.stories.spots import describe_lost, describe_save, describe_write


def _executions(plan: Plan, units: list[Unit]) -> Iterator[Execution]:
    """Runs that together get to these definitions."""
    entries: dict[Entry, None] = {}
    seen: set[object] = set()
    for entry, outcome in plan.launches.outcomes.items():
        if own := {line for line in outcome.lines.executed if line[0] == plan.path} - seen:
            seen |= own
            entries[entry] = None
    for unit in units:
        if not any((plan.path, unit.node.lineno) in driver.lines.visited for driver in plan.drivers):
            entries.update(dict.fromkeys(entries_for(plan.survey, unit)[:1]))
    return (execute(plan.files, entry, plan.outcomes.poll) for entry in entries)


def saves(plan: Plan) -> list[Save]:
    tops = plan.survey.units.values() if plan.survey.uses_torch else ()
    units = [
        top.methods.get("forward", top)
        for top in tops
        if "forward" in top.methods or isinstance(top.node, ast.FunctionDef)
    ]
    found: dict[tuple[ast.AST, str], Save | None] = {}
    for execution in _executions(plan, units):
        for saved in tape_of(execution.start.m).saves:
            key, line = (saved.node.site.node, saved.what), line_of(saved.node.site)
            is_state = saved.tensor.relation in ("parameter", "buffer")
            if key not in found and saved.sure and not is_state and line and line[0] == plan.path:
                found[key] = describe_save(saved)
    return sorted(filter(None, found.values()), key=lambda save: save.spot.place)


def suspects(plan: Plan, findings: tuple[Finding, ...]) -> list[Suspect]:
    by_place = {f.story.write.spot.place: f for f in findings if f.story and f.story.write}
    found: dict[object, Suspect] = {}
    unknown: dict[int, Lost | None] = {}
    ran: set[ast.stmt] = set()
    for execution in _executions(plan, plan.survey.writers):
        m = execution.start.m
        ran.update(m.executed)
        for write in tape_of(m).writes:
            line = line_of(write.action.site)
            if line and line[0] == plan.path and (described := describe_write(write)):
                key = (described.spot.place, described.flag and described.flag.place)
                suspect = _suspect(described, write, by_place.get(described.spot.place))
                if key not in found or len(suspect.saved_by) > len(found[key].saved_by):
                    found[key] = suspect
        unknown.update(
            {
                line[1]: describe_lost(value)
                for site, value in run_of(m).lost_writes
                if (line := line_of(site)) and line[0] == plan.path
            }
        )
    told = {
        line
        for suspect in found.values()
        for spot in (suspect.write.spot, suspect.write.builder)
        if spot
        for line in range(spot.place.line, spot.place.end_line + 1)
    }
    for statement in plan.survey.writes:
        unreached = not told.intersection(range(statement.lineno, (statement.end_lineno or 0) + 1))
        if unreached and (write_ := _from_text(plan.survey, statement)):
            lost = unknown.get(statement.lineno)
            # One that ran and wrote nothing known counted a number or filled a list.
            if lost or statement not in ran or write_.form not in ("augmented", "item"):
                found[statement] = Suspect(write_, None, None, (), None, False, False, statement in ran, lost)
    return list(found.values())


def _suspect(described: Write, write: TapeWrite, finding: Finding | None) -> Suspect:
    origin: Tensor = write.tensor.origin()
    lost = describe_lost(getattr(origin, "lost", None))
    if origin.relation == "argument":
        lost = Lost(f"`{origin.operation}` comes from a caller that is not in view", described.spot.place)
    known = lost is None
    live = [saved for saved in saves_before(write) if not any(event.time < write.time for _, event in saved.node.freed)]
    saved_by = tuple(dict.fromkeys(saved.node.operation for saved in live))
    in_loop = write.action.site.loop_pass is not None
    return Suspect(
        described,
        finding,
        origin.operation if known else None,
        saved_by,
        origin.family,
        bool(origin.leaf),
        in_loop,
        True,
        lost,
    )


def _from_text(survey: Survey, statement: ast.stmt) -> Write | None:
    source = survey.outline.source

    def spot(node: ast.stmt | ast.expr) -> Spot:
        return Spot(source.place(node), source.code(source.place(node)))

    if isinstance(statement, ast.AugAssign):
        return Write(spot(statement), "augmented", type(statement.op).__name__.lower() + "_", spot(statement.target))
    if isinstance(statement, ast.Assign) and isinstance(target := statement.targets[0], ast.Subscript):
        return Write(spot(statement), "item", "__setitem__", spot(target.value))
    for call in (node for node in ast.walk(statement) if isinstance(node, ast.Call) and not hasattr(statement, "body")):
        name, keywords = label_of(call), {keyword.arg for keyword in call.keywords}
        if name in ("step", "load_state_dict"):
            return Write(spot(call), "step" if name == "step" else "load", name)
        if name.endswith("_") and not name.endswith("__") and name not in ("requires_grad_", "clip_grad_norm_"):
            return Write(
                spot(call), "method", name, spot(call.func.value) if isinstance(call.func, ast.Attribute) else None
            )
        if keywords & {"inplace", "out", "max_norm"} or (call.args and getattr(call.args[-1], "value", None) is True):
            return Write(spot(call), "out" if "out" in keywords else "flag", name)
    return None
