"""Applies fixes to programs, and lets real PyTorch judge the result."""

import textwrap

import torch
from gradguard.analysis import Workspace
from gradguard.fixes import fix_all, fixes_for
from gradguard.source.environment import Environment
from gradguard.source.settings import Settings

HEADER = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n\n"


def program(body):
    return HEADER + textwrap.dedent(body).lstrip("\n")


def workspace_with(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    return Workspace(root, Settings(), Environment())


def apply(text, edits):
    lines = text.split("\n")

    def offset(line, column):
        return sum(len(earlier) + 1 for earlier in lines[: line - 1]) + column - 1

    limit = len(text)
    for edit in reversed(edits):
        start, end = offset(edit.place.line, edit.place.column), offset(edit.place.end_line, edit.place.end_column)
        assert start <= end <= limit, "edits are in order and do not overlap"
        text, limit = text[:start] + edit.text + text[end:], start
    return text


def fixed(root, text, *, unsafe):
    workspace, path = workspace_with(root, {"main.py": text}), root / "main.py"
    edits = fix_all(workspace, [path], unsafe=unsafe, wanted=lambda finding: True)
    assert workspace.source(path).text == text
    return apply(text, edits.get(path, []))


def offered(root, text):
    """Each fix of the first finding, with the text that it gives."""
    workspace = workspace_with(root, {"main.py": text})
    finding = min(workspace.check(root / "main.py").findings, key=lambda finding: finding.place)
    return [(fix, apply(text, fix.edits)) for fix in fixes_for(workspace, finding)]


def run(text):
    """The program's variables."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    variables = {"__name__": "__main__"}
    exec(compile(text, "main.py", "exec"), variables)
    return variables


def as_meant(text):
    """Run it with each saved tensor copied, which gives the gradients that its author meant."""
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: tensor.detach().clone(), lambda tensor: tensor):
        return run(text)


def parameters(variables):
    for name, value in sorted(variables.items()):
        if isinstance(value, torch.nn.Module):
            yield from value.named_parameters(name)
        elif isinstance(value, torch.Tensor) and value.is_leaf and value.requires_grad:
            yield name, value


def assert_same_training(actual, expected):
    def state(variables):
        return {name: (value.detach(), value.grad) for name, value in parameters(variables)}

    assert any(gradient is not None for _, gradient in state(expected).values())
    torch.testing.assert_close(state(actual), state(expected))
    torch.testing.assert_close(actual["loss"], expected["loss"])


def versions(case):
    """The faulty and the repaired program, from lines that are marked as in a patch."""
    lines = case.splitlines(keepends=True)
    return [program("".join(x.removeprefix(keep) for x in lines if x[0] != drop)) for keep, drop in ("-+", "+-")]


def assert_trains(text):
    untrained = dict(parameters(run(text.replace("lr=0.1", "lr=0.0"))))
    weights = [(name, value) for name, value in parameters(run(text)) if "bias" not in name]
    assert weights
    assert [name for name, value in weights if torch.equal(value, untrained[name])] == []
