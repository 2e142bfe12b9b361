"""Holds gradguard, and then real PyTorch, to the marks in programs/*.md."""

import importlib
import sys
import warnings
from dataclasses import replace

import pytest
import torch

from tests.analysis.annotated import every_program
from tests.analysis.support import internal_errors, project, write
from tests.differential.judge import RUNS, UNRELATED, kind_of, kind_of_rule

WRITTEN = every_program()
PROGRAMS = [version for program in WRITTEN for version in (program, program.twin()) if version]


def expecting(program):
    reason = program.notes.get("Known failure")
    return pytest.param(program, id=program.name, marks=[pytest.mark.xfail(reason=reason, strict=True)] * bool(reason))


@pytest.mark.parametrize("program", [expecting(program) for program in PROGRAMS])
def test_gradguard_reports_what_is_marked(program, tmp_path):
    workspace = project(tmp_path, program.files)
    reports = [workspace.check(tmp_path / name) for name in program.files]
    assert not [problem for report in reports for problem in (report.error, *internal_errors(report)) if problem]

    def at(place):
        return place.path.relative_to(tmp_path).as_posix(), place.line

    # Programs about other faults do not bother with `zero_grad` or `item`.
    ignored = () if program.name.startswith("gradients:") else ("lost-gradient", "graph-leak")
    findings = [f for report in reports for f in report.findings if f.rule not in ignored]
    found = {(*at(f.place), f.severity, f.rule): f for f in findings}
    assert sorted(found) == sorted((m.file, m.line, m.severity, m.rule) for m in program.marks)
    assert program.related <= {(other.role, *at(other.place)) for f in found.values() for other in f.related}
    for mark in program.marks:
        assumptions = found[mark.file, mark.line, mark.severity, mark.rule].story.assumptions
        assert set(mark.assumes) <= {said for a in assumptions for said in (a.kind, f"{a.kind} {a.text}")}
        is_silent = "Shows" in program.notes
        assert mark.severity == "information" or is_silent or bool(assumptions) == (mark.severity == "warning")


@pytest.mark.parametrize("program", [p for p in PROGRAMS if "Not run" not in p.notes], ids=lambda p: p.name)
def test_pytorch_confirms_the_marks(program, tmp_path, monkeypatch):
    write(tmp_path, program.files)
    monkeypatch.syspath_prepend(tmp_path / "src")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "argv", ["main.py"])
    rules = {kind_of_rule(mark.rule) for mark in program.marks if mark.severity != "information"}
    if shows := program.notes.get("Shows"):
        run(replace(program, driver=f"assert bool({shows.strip('`')}) == {bool(program.marks)}"), tmp_path, [])
        return
    try:
        verdict, gradients = RUNS, run(program, tmp_path, warned := [])
    except Exception as error:
        if (verdict := kind_of(error, warned)) == UNRELATED:
            raise
    if verdict == RUNS and "Gradients differ" not in program.notes:
        with torch.autograd.graph.saved_tensors_hooks(lambda tensor: tensor.detach().clone(), lambda tensor: tensor):
            meant = run(program, tmp_path, [])
        if not all(torch.allclose(a, b, equal_nan=True) for a, b in zip(gradients, meant, strict=True)):
            verdict = "silent-write"
    assert verdict in (rules or {RUNS} | {kind_of_rule(mark.rule) for mark in program.marks})


def run(program, root, warned):
    """The gradients that it leaves on its leaves and modules."""
    torch.set_num_threads(1)
    torch.default_generator.manual_seed(0)
    importlib.invalidate_caches()
    variables, before = {"__name__": "__main__", "__file__": str(root / "main.py")}, set(sys.modules)
    try:
        with warnings.catch_warnings(), torch.enable_grad():
            warnings.simplefilter("always")
            warnings.showwarning = lambda *details: warned.append(warnings.WarningMessage(*details))
            exec(compile(program.files["main.py"] + program.driver, "main.py", "exec"), variables)
    finally:
        own = {name.removeprefix("src/").partition("/")[0].removesuffix(".py") for name in program.files}
        own |= {name.rpartition("/")[2].removesuffix(".py") for name in program.files}
        for name in set(sys.modules) - before:
            if name.partition(".")[0] in own:
                del sys.modules[name]
    tensors = [value for value in variables.values() if isinstance(value, torch.Tensor)]
    tensors += [p for value in variables.values() if isinstance(value, torch.nn.Module) for p in value.parameters()]
    return [tensor.grad for tensor in tensors if tensor.is_leaf and tensor.grad is not None]


def test_each_faulty_program_has_a_twin_and_each_name_is_used_once():
    faulty = [p for p in WRITTEN if any(mark.severity != "information" for mark in p.marks)]
    assert faulty
    assert [p.name for p in faulty if not p.twin()] == []
    assert len({p.name for p in WRITTEN}) == len(WRITTEN)
