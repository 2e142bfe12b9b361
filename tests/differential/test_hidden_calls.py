"""With some calls hidden from the analysis, no write that PyTorch objects to is called safe."""

import ast
from pathlib import Path
from random import Random

import pytest
from gradguard.analysis import Workspace
from gradguard.source.settings import Settings

from tests.analysis.support import ENVIRONMENT
from tests.differential.judge import torch_verdict
from tests.differential.sampling import draw

PATH = Path("main.py").absolute()


def hiding(text, random):
    """Some functions and layers are passed through `veil`, which only PyTorch is given. No line moves."""
    tree = ast.parse(text)
    for call in [node for node in ast.walk(tree) if isinstance(node, ast.Assign) for node in ast.walk(node.value)]:
        if isinstance(call, ast.Call) and call.args and random.random() < 0.3:
            call.func = ast.Call(ast.Name("veil", ast.Load()), [call.func], [])
    return ast.unparse(tree)


def workspace_with(text):
    workspace = Workspace(None, Settings(), ENVIRONMENT)
    workspace.set_text(PATH, text)
    return workspace


@pytest.mark.parametrize("seed", range(3))
def test_a_write_that_fails_is_never_safe(seed):
    random, answers = Random(seed), []
    for text in (ast.unparse(ast.parse(text)) for text in draw(60, f"hidden/{seed}")):
        if torch_verdict(text)[0] != "saved-modified":
            continue
        # In full view the analysis names the write, and PyTorch has just confirmed the fault.
        errors = [it for it in workspace_with(text).check(PATH).findings if it.severity == "error"]
        for error in (it for it in errors if it.rule in ("saved-modified", "stale-graph")):
            for hidden in (hiding(text, random) for _ in range(3)):
                assert torch_verdict(hidden, veil=lambda function: function)[0] == "saved-modified"
                answers.append(workspace_with(hidden).why(PATH, error.place.line).verdict)
                assert answers[-1] in ("fails", "unknown"), f"line {error.place.line} of\n{hidden}"
    assert set(answers) == {"fails", "unknown"}
