"""Where fixes may edit, and what they leave alone."""

import json

import pytest
from gradguard.fixes import fix_all, fixes_for, suppression_for
from gradguard.rules.finding import Finding
from gradguard.source.suppressions import suppressions
from gradguard.source.text import Place, Source

from tests.fixes.harness import apply, program, workspace_with

LAYERS = program("def activation():\n    return nn.ReLU(inplace=True)\n")
USER = program("""
    from layers import activation

    act = activation()
    w = torch.randn(4, requires_grad=True)
    act(w.tanh()).sum().backward()
    """)
TWO_FAULTS = program("""
    w = torch.randn(4, requires_grad=True)
    a = w.tanh()
    a += 1
    b = w.exp()
    b += 1
    (a + b).sum().backward()
    """)


def everything(finding):
    return True


def test_a_flag_is_turned_off_in_the_file_that_sets_it(tmp_path):
    workspace = workspace_with(tmp_path, {"main.py": USER, "layers.py": LAYERS})
    [(path, edits)] = fix_all(workspace, [tmp_path / "main.py"], unsafe=False, wanted=everything).items()
    assert path.name == "layers.py"
    assert apply(LAYERS, edits) == LAYERS.replace("True", "False")


def test_an_installed_package_is_never_edited(tmp_path):
    packages = ".venv/lib/site-packages"
    workspace = workspace_with(tmp_path, {"main.py": USER, f"{packages}/layers.py": LAYERS})
    workspace.environment.search_path = (tmp_path / packages,)
    [finding] = workspace.check(tmp_path / "main.py").findings
    fixes = fixes_for(workspace, finding)
    assert {edit.place.path.name for fix in fixes for edit in fix.edits} == {"main.py"}
    assert "act(w.tanh().clone())" in apply(USER, fixes[0].edits)


def test_unwanted_findings_stay_and_are_judged_at_their_present_lines(tmp_path):
    text = TWO_FAULTS.replace("a += 1", "a[0] = 1")
    workspace, path = workspace_with(tmp_path, {"main.py": text}), tmp_path / "main.py"
    lines = text.split("\n")
    edits = fix_all(workspace, [path], unsafe=True, wanted=lambda found: lines[found.place.line - 1] != "b += 1")
    assert apply(text, edits[path]) == text.replace("a[0] = 1", "a = a.clone()\na[0] = 1")


def test_unsaved_text_is_what_is_fixed(tmp_path):
    workspace, path = workspace_with(tmp_path, {"main.py": ""}), tmp_path / "main.py"
    workspace.set_text(path, TWO_FAULTS)
    edits = fix_all(workspace, [path], unsafe=False, wanted=everything)
    assert apply(TWO_FAULTS, edits[path]) == TWO_FAULTS.replace("a += 1", "a = a + 1").replace("b += 1", "b = b + 1")
    assert len(workspace.check(path).findings) == 2


def test_a_finding_from_an_older_text_has_no_fix(tmp_path):
    workspace, path = workspace_with(tmp_path, {"main.py": TWO_FAULTS}), tmp_path / "main.py"
    finding = workspace.check(path).findings[0]
    workspace.set_text(path, "x = 1\n")
    assert fixes_for(workspace, finding) == []


@pytest.mark.parametrize("split", [False, True])
def test_a_statement_never_moves_to_another_cell(split, tmp_path):
    first = program("""
        net = nn.Linear(4, 4)
        opt = torch.optim.SGD(net.parameters(), lr=0.1)
        x = torch.randn(2, 4, requires_grad=True)
        later = net(x).sum()
        net(x).sum().backward()
        opt.step()
        """)
    sources = [first, "later.backward()"] if split else [first + "later.backward()"]
    cells = [{"cell_type": "code", "source": source, "metadata": {}, "outputs": []} for source in sources]
    workspace = workspace_with(tmp_path, {"main.ipynb": json.dumps({"cells": cells, "metadata": {}, "nbformat": 4})})
    [finding] = workspace.check(tmp_path / "main.ipynb").findings
    assert bool(fixes_for(workspace, finding)) != split


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("x += 1\n", "x += 1  # gradguard: ignore[overlap]\n"),
        ("x += 1", "x += 1  # gradguard: ignore[overlap]"),
        ("x += 1  # noqa\n", "x += 1  # noqa  # gradguard: ignore[overlap]\n"),
        ("x += 1  # gradguard: ignore[leaf-write]\n", "x += 1  # gradguard: ignore[leaf-write, overlap]\n"),
        ("x += \\\n    1\n", "x += \\\n    1  # gradguard: ignore[overlap]\n"),
        ('x += f("""#\n""")\n', 'x += f("""#\n""")  # gradguard: ignore[overlap]\n'),
    ],
)
def test_suppression(before, after, tmp_path):
    workspace, path = workspace_with(tmp_path, {"main.py": before}), tmp_path / "main.py"
    finding = Finding("overlap", "error", "", Place(path, 1, 1, 1, 5))
    assert apply(before, suppression_for(workspace, finding).edits) == after
    assert any(comment.covers("overlap", finding.place) for comment in suppressions(Source(path, after)))
