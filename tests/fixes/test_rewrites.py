"""The text that rewrites give, without the analysis."""

import ast
from pathlib import Path

import pytest
import torch
from gradguard.fixes import rewrite
from gradguard.fixes.candidate import torch_name
from gradguard.fixes.draft import _apply, _merge
from gradguard.fixes.out_of_place import KEEP_DTYPE, PROMOTE
from gradguard.fixes.syntax import File, NotApplicable, Splice
from hypothesis import given, settings
from hypothesis import strategies as st

PATH = Path("main.py")


def edited(text, make):
    file = File(PATH, text)
    splices = make(file, file.tree.body[0])
    return _apply(text, splices if isinstance(splices, list) else [splices])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("x += y  # why", "x = x + y  # why"),
        ("x+=y", "x = x + y"),
        ("x *= a + b", "x = x * (a + b)"),
        ("x -= a - b", "x = x - (a - b)"),
        ("x /= a * b", "x = x / (a * b)"),
        ("x += a * b", "x = x + a * b"),
        ("x *= (a + b)", "x = x * (a + b)"),
        ("x += a if c else b", "x = x + (a if c else b)"),
        ("x *= a > 0", "x = x * (a > 0)"),
        ("x **= -2", "x = x ** -2"),
        ("x &= a | b", "x = x & (a | b)"),
        ("größe['é'] += f(\n    a,  # first\n    b,\n)", "größe['é'] = größe['é'] + f(\n    a,  # first\n    b,\n)"),
        ("x += \\\n    y", "x = x + \\\n    y"),
    ],
)
def test_out_of_place_keeps_precedence_and_layout(before, after):
    assert edited(before, lambda file, node: rewrite.out_of_place(file, node, keep_dtype=False)) == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f(a.b[0], c)", "f(a.b[0].clone(), c)"),
        ("f(a + b)", "f((a + b).clone())"),
        ("f((a + b), c)", "f((a + b).clone(), c)"),
        ("f(-a, c)", "f((-a).clone(), c)"),
        ("f(a +  # why\n  b, c)", "f((a +  # why\n  b).clone(), c)"),
    ],
)
def test_a_method_applies_to_the_whole_expression(before, after):
    assert edited(before, lambda file, node: rewrite.call_method(file, node.value.args[0], "clone")) == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f(a, out=b)", "f(a)"),
        ("f(a, out=b, dim=0)", "f(a, dim=0)"),
        ("f(\n    a,\n    out=b,\n)", "f(\n    a,\n)"),
        ("f(a,  # why\n  out=b)", "f(a,  # why\n  )"),
    ],
)
def test_dropping_a_keyword(before, after):
    assert edited(before, lambda file, node: rewrite.without_keyword(file, node.value, "out")) == after


@pytest.mark.parametrize("text", ["a = 1; x[0] = 1", "if a: x[0] = 1", 'x[0] = f("""a\nb""")'])
def test_a_statement_that_cannot_be_indented_is_left_alone(text):
    file = File(PATH, text)
    statement = [node for node in ast.walk(file.tree) if isinstance(node, ast.Assign)][-1]
    with pytest.raises(NotApplicable):
        file.wrap([statement], "with torch.no_grad():")


@pytest.mark.parametrize(
    ("before", "name", "after"),
    [
        ("import torch as T\n", "T", "import torch as T\n"),
        ("import os\nimport torch.nn as nn\n", "torch", "import os\nimport torch\nimport torch.nn as nn\n"),
        ('"""Doc."""\nx = 1\n', "torch", '"""Doc."""\nimport torch\nx = 1\n'),
    ],
)
def test_torch_is_named_as_the_file_names_it(before, name, after):
    found, splices = torch_name(File(PATH, before))
    assert (found, _apply(before, splices)) == (name, after)


def test_each_listed_operation_has_both_forms():
    for name in KEEP_DTYPE | PROMOTE:
        homes = [home for home in (torch.Tensor, torch, torch.nn.functional) if hasattr(home, f"{name}_")]
        assert homes, name
        assert all(hasattr(home, name) for home in homes), name


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 4), st.text("XY\n", max_size=4)), max_size=6))
def test_edits_of_edits_become_edits_of_the_original(steps):
    original = text = "abc\ndefg\nhijkl\n"
    made = []
    for start, length, new in steps:
        splice = Splice(PATH, min(start, len(text)), min(start + length, len(text)), new)
        made, text = _merge(original, made, splice), _apply(text, [splice])
        assert _apply(original, made) == text
        assert all(a.end < b.start for a, b in zip(made, made[1:], strict=False))  # noqa: RUF007
