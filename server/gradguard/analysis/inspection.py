"""Answers questions about one place in a file, by running again with an eye on it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial
from typing import Any

from gradguard.analysis.entries import Entry
from gradguard.analysis.outcomes import line_of
from gradguard.analysis.planning import Plan
from gradguard.analysis.results import Suspect
from gradguard.analysis.running import Execution, execute
from gradguard.autograd.tensors import Action, Saved, Tensor
from gradguard.autograd.tensors import Write as TapeWrite
from gradguard.interpreter.choices import options_of
from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.interpreter.evaluation import Interpreter
from gradguard.interpreter.frames import Site
from gradguard.interpreter.unknowns import Unknown, label_of
from gradguard.interpreter.values import Value
from gradguard.libraries.pytorch.run import run_of, tape_of
from gradguard.libraries.pytorch.tensors import TensorValue, has_shadow, is_likely, shadow_of
from gradguard.project.survey import Survey, Unit
from gradguard.rules.finding import Finding
from gradguard.rules.story import Assumption, Insight, Lost, Save, Spot, Write
from gradguard.stories.spots import describe_lost, describe_save, describe_write, spot_of
from gradguard.stories.weighing import SEVERITIES, Weigher

MAX_SAVES = 4


class Watching(Interpreter):
    """Imagines a write wherever one expression is read or bound, to see what would come of it."""

    def __init__(self, watched: ast.AST, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.watched = watched
        self.seen: list[tuple[TapeWrite, Cond, Cond]] = []  # with whether it needed grad, and was a leaf, then

    def evaluate(self, node: ast.expr) -> Value:
        value = super().evaluate(node)
        if node is self.watched:
            self._imagine(value)
        return value

    def note_binding(self, target: ast.AST | None, value: Value) -> None:
        super().note_binding(target, value)
        if target is self.watched:
            self._imagine(value)

    def block(self, statements: list[ast.stmt]) -> None:
        function = self.frame.function
        for parameter, _ in function.parameters() if function and statements is function.node.body else ():
            if parameter is self.watched:
                self._imagine(self.frame.names[parameter.arg])
        super().block(statements)

    def _imagine(self, value: Value) -> None:
        tape, site = tape_of(self), Site(self.frame, self.watched, self.steps, self.loop_pass)
        for cond, option in options_of(value.now(self)):
            if (
                isinstance(option, Unknown)
                and not option.plain
                and (option.sources or is_likely(option) or has_shadow(option))
            ):
                option = shadow_of(self, option)
            if isinstance(option, TensorValue) and self.logic.both(cond, self.path):
                action = Action(site, "method", "add_", target=self.watched, refuses_overlap=True)
                tape.write([(cond, option)], action, imagined=True)
                self.seen.append((tape.writes[-1], tape.simplified(option.base.needs), option.leaf))


class Covering(Interpreter):
    """Notes which statements ran."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.ran: set[ast.stmt] = set()

    def block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            if self.path:
                self.ran.add(statement)
                super().block([statement])


def _entries_at(plan: Plan, unit: Unit | None) -> Iterator[Entry]:
    """Scripts that get there come first: they know the most."""
    if unit is None:
        yield Entry(plan.path, "script")
        return
    scripts = [outcome.entry for outcome in plan.drivers if (plan.path, unit.node.lineno) in outcome.visited]
    yield from scripts[:1]
    alone = [Entry(plan.path, "method", unit.top.name, unit.name)] if unit.owner else []
    yield from dict.fromkeys([*plan.entries_for(plan.survey, unit), *alone])


def _node_at(survey: Survey, line: int, column: int) -> tuple[ast.AST | None, list[ast.AST]]:
    """The variable at a position, if any, and the expressions and statements around it, innermost first."""
    offset = len(survey.outline.source.lines[line - 1][: column - 1].encode())
    around: list[ast.AST] = []
    pending: list[ast.AST] = [survey.outline.tree]
    while pending:
        for child in ast.iter_child_nodes(pending.pop()):
            if not isinstance(child, (ast.expr, ast.stmt, ast.arg)):
                pending.append(child)
            elif (
                (child.lineno, child.col_offset) <= (line, offset) < (child.end_lineno or 0, child.end_col_offset or 0)
            ):
                around.insert(0, child)
                pending.append(child)
    inner = around[0] if around else None
    is_called = len(around) > 1 and isinstance(around[1], ast.Call) and around[1].func is inner
    return inner if isinstance(inner, (ast.Name, ast.Attribute, ast.arg)) and not is_called else None, around


def insight(plan: Plan, line: int, column: int) -> Insight | None:
    survey = plan.survey
    if (not survey.uses_torch and not plan.drivers) or not 0 < line <= len(survey.outline.source.lines):
        return None
    variable, around = _node_at(survey, line, column)
    statement = next((node for node in around if isinstance(node, ast.stmt)), None)
    is_target = isinstance(statement, ast.AugAssign) and variable is statement.target
    operations: list[ast.AST] = [node for node in around[:2] if isinstance(node, (ast.Call, ast.AugAssign, ast.Assign))]
    operations += (
        [statement]
        if statement
        and any(isinstance(getattr(n, "ctx", None), ast.Store) and isinstance(n, ast.Subscript) for n in around[:2])
        else []
    )
    if variable is None and not operations:
        return None
    for entry in _entries_at(plan, survey.unit_at(line)):
        watched = variable if variable and not is_target else survey.outline.tree
        execution = execute(plan.files, entry, plan.outcomes.poll, machine=partial(Watching, watched))
        m = execution.start.m
        assert isinstance(m, Watching)
        writes = [
            w for w in tape_of(m).writes if not w.imagined and any(w.action.site.node is node for node in operations)
        ]
        if writes and (variable is None or is_target or operations[-1] is statement):
            return _insight(execution, [(write, write.tensor.base.needs, write.tensor.leaf) for write in writes], True)
        if m.seen:
            return _insight(execution, m.seen, False)
        for site, value in run_of(m).lost_writes:
            if site.node is statement and value.sources and (is_target or variable is None) and (spot := spot_of(site)):
                return Insight(spot, True, lost=describe_lost(value))
    return None


def _insight(execution: Execution, seen: list[tuple[TapeWrite, Cond, Cond]], is_write: bool) -> Insight | None:
    weigher, tape, entry = Weigher(execution.start.trace), tape_of(execution.start.m), execution.start.entry
    writes = {write for write, _, _ in seen}
    stories = weigher.stories([hazard for hazard in tape.hazards if hazard.write in writes])
    danger = min(stories, key=lambda story: SEVERITIES.index(story.severity), default=None)
    write = max(writes, key=lambda write: (len(_saves_before(write)), -write.time))
    earlier, origin = _saves_before(write), write.tensor.origin()
    spot = spot_of(write.action.site)
    needs = {needs for _, needs, _ in seen}
    lost = describe_lost(getattr(origin, "lost", None))
    if lost is None and (execution.run.budget_hit or execution.run.internal_error):
        lost = Lost("the analysis stopped before the end", None)
    if lost is None and origin.relation == "argument":
        lost = Lost(f"`{origin.operation}` comes from a caller, which may have saved it", None)
    done = all(saved.node.freed and saved.node.freed[0][1].time < write.time for saved in earlier)
    described = {save.spot.place: save for saved in earlier if (save := describe_save(saved))}
    if spot is None:
        return None
    return Insight(
        spot,
        is_write,
        None
        if lost and origin.relation != "argument"
        else True
        if needs == {TRUE}
        else False
        if needs == {FALSE}
        else None,
        any(leaf for _, _, leaf in seen),
        any(other.grad_enabled for other in writes),
        weigher.names.aliases(write.tensor),
        tuple(described.values())[-MAX_SAVES:],
        danger,
        None if danger or lost else "not-saved" if not earlier else "backward-done" if done else "unreached",
        lost,
        () if entry.kind == "script" else (Assumption("entry", entry.label),),
    )


def _saves_before(write: TapeWrite) -> list[Saved]:
    return [saved for saved in write.tensor.memory.saves if saved.time < write.time]


def _executions(plan: Plan, units: list[Unit]) -> Iterator[Execution]:
    """Runs that together get to these definitions."""
    entries = {outcome.entry: None for outcome in plan.ran.values() if outcome.entry.kind == "script"}
    for unit in units:
        if not any((plan.path, unit.node.lineno) in driver.visited for driver in plan.drivers):
            entries.update(dict.fromkeys(plan.entries_for(plan.survey, unit)))
    return (execute(plan.files, entry, plan.outcomes.poll, machine=Covering) for entry in entries)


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
        assert isinstance(m, Covering)
        ran |= m.ran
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
    live = [
        saved for saved in _saves_before(write) if not any(event.time < write.time for _, event in saved.node.freed)
    ]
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
