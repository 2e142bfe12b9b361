from textwrap import dedent

import pytest

from tests.lsp.samples import GATE, THREE_FILES, write

shared = pytest.mark.asyncio(loop_scope="module")

HEADER = """\
import torch
from torch import nn
net, other, x = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4)), nn.Linear(4, 4), torch.randn(3, 4)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
"""
# A faulty script, and what the preferred fix makes of it.
FAMILIES = {
    "operator": ("y = net(x).sigmoid()\ny *= x + 1\ny.sum().backward()", "y = y * (x + 1)"),
    "method": ("y = net(x).sigmoid()\ny.clamp_(min=0.1)\ny.sum().backward()", "y = y.clamp(min=0.1)"),
    "flag": (
        "head = nn.Sequential(nn.Sigmoid(), nn.Dropout(0.1, inplace=True))\nhead(net(x)).sum().backward()",
        "inplace=False",
    ),
    "mask": ("y = net(x).sigmoid()\ny[y > 0.5] = 0\ny.sum().backward()", "masked_fill("),
    "clone": ("y = net(x).sigmoid()\ny[0] = 0\ny.sum().backward()", ".clone()"),
    "no_grad": ("w = torch.ones(4, requires_grad=True)\nw[0] = 2\n(w * x).sum().backward()", "with torch.no_grad():"),
    "detach": (
        """
        state = torch.zeros(3, 4)
        for step in range(5):
            state = net(x + state).tanh()
            optimizer.zero_grad()
            state.sum().backward()
            optimizer.step()
        """,
        "state.detach()",
    ),
    "reset": (
        """
        total = 0
        for step in range(5):
            total = total + net(x).sum()
            optimizer.zero_grad()
            total.backward()
            optimizer.step()
        """,
        "    total = 0",
    ),
    "order": (
        """
        judge = torch.optim.SGD(other.parameters(), lr=0.1)
        fake = net(x)
        judge_loss = other(fake.detach()).sum() - other(x).sum()
        maker_loss = -other(fake).sum()
        judge_loss.backward()
        judge.step()
        maker_loss.backward()
        optimizer.step()
        """,
        "judge.step()\nmaker_loss = ",
    ),
    "forward again": (
        """
        y = net(x)
        first, second = y.sum(), y.square().sum()
        first.backward(retain_graph=True)
        optimizer.step()
        second.backward()
        """,
        "optimizer.step()\ny = net(x)",
    ),
    "hoist": (
        """
        class Reader(nn.Module):
            def __init__(self):
                super().__init__()
                self.lstm = nn.LSTM(4, 4)

            def forward(self, chunks):
                outputs = []
                for chunk in chunks:
                    self.lstm.flatten_parameters()
                    outputs.append(self.lstm(chunk)[0])
                return torch.cat(outputs)
        """,
        "        self.lstm.flatten_parameters()\n        for chunk",
    ),
}


@shared
@pytest.mark.parametrize("family", FAMILIES)
async def test_the_preferred_fix_removes_the_squiggle(editor, tmp_path, family):
    program, expected = FAMILIES[family]
    script = editor.open(tmp_path / "train.py", HEADER + dedent(program) + "\n")
    [squiggle] = await editor.squiggles(script, 1)
    actions = await editor.actions(script, squiggle.range, ["quickfix"])
    assert [bool(action.is_preferred) for action in actions] == [True] + [False] * (len(actions) - 1)
    assert list(actions[0].diagnostics) == [squiggle]
    await editor.apply(actions[0])
    assert expected in script.text
    assert await editor.squiggles(script) == []


@shared
async def test_suppression_comes_last_and_silences_the_line(editor, tmp_path):
    gate = editor.open(tmp_path / "gate.py", GATE)
    [squiggle] = await editor.squiggles(gate)
    await editor.apply((await editor.actions(gate, squiggle.range, ["quickfix"]))[-1])
    assert gate.text == GATE.replace("gate += x", "gate += x  # gradguard: ignore[saved-modified]")
    assert await editor.squiggles(gate) == []


@shared
async def test_fixes_are_offered_anywhere_on_the_line_and_on_no_other(editor, tmp_path):
    gate = editor.open(tmp_path / "gate.py", GATE)
    line_start = gate.range_of("        gate += x")
    line_start.end = line_start.start
    assert "gate = gate + x" in (await editor.actions(gate, line_start))[0].title
    assert await editor.actions(gate, gate.range_of("return gate")) == []
    assert await editor.actions(gate, line_start, ["refactor"]) == []


@shared
async def test_a_fix_keeps_the_files_line_ends(editor, tmp_path):
    script = editor.open(tmp_path / "train.py", (HEADER + FAMILIES["no_grad"][0]).replace("\n", "\r\n"))
    [squiggle] = await editor.squiggles(script)
    await editor.apply((await editor.actions(script, squiggle.range))[0])
    assert "with torch.no_grad():\r\n    w[0] = 2\r\n" in script.text


async def test_a_fix_may_edit_a_file_that_is_not_open(start, tmp_path):
    layers = "from torch import nn\r\n\r\ndrop = nn.Dropout(0.1, inplace=True)\r\n"
    train = THREE_FILES["train.py"].replace("from utils import shift", "from layers import drop as shift")
    write(tmp_path, {"model.py": THREE_FILES["model.py"], "layers.py": layers, "train.py": train})
    editor = await start(tmp_path)
    train = editor.open(tmp_path / "train.py")
    [squiggle] = await editor.squiggles(train, 1)
    [action] = [each for each in await editor.actions(train, squiggle.range) if "inplace=False" in each.title]
    await editor.apply(action)
    assert editor.buffers[(tmp_path / "layers.py").as_uri()].text == layers.replace("True", "False")
    await editor.squiggles(train, 0)


async def test_fix_on_save_repairs_the_saved_file_and_no_other(start, tmp_path):
    write(tmp_path, {"layers.py": "from torch import nn\n\ndrop = nn.Dropout(0.1, inplace=True)\n"})
    editor = await start(tmp_path)
    text = HEADER + "from layers import drop\ndrop(other(x).tanh()).sum().backward()\n"
    script = editor.open(tmp_path / "train.py", text)
    await editor.squiggles(script, 1)
    [action] = await editor.actions(script, script.range_of("import"), ["source.fixAll"])
    await editor.apply(action)
    assert script.text == text.replace(".tanh()", ".tanh().clone()")
    assert (tmp_path / "layers.py").as_uri() not in editor.buffers


@pytest.mark.parametrize("modern", [True, False], ids=["resolve and versions", "neither"])
async def test_fix_all_applies_the_safe_fixes_only(start, tmp_path, modern):
    editor = await start(tmp_path, resolve=modern, versioned=modern)
    safe = "a, b = other(x).sigmoid(), other(x).tanh()\na += 1\nb *= 2\n(a + b).sum().backward()\n"
    text = HEADER + safe + dedent(FAMILIES["detach"][0])
    script = editor.open(tmp_path / "train.py", text)
    squiggles = await editor.squiggles(script, 3)
    quick_fix = (await editor.actions(script, squiggles[0].range))[0]
    assert (bool(quick_fix.edit.document_changes), bool(quick_fix.edit.changes)) == (modern, not modern)

    [action] = await editor.actions(script, script.range_of("import"), ["source.fixAll"])
    assert (action.kind, action.edit is None) == ("source.fixAll.gradguard", modern)
    await editor.apply(action)
    assert script.text == text.replace("a += 1", "a = a + 1").replace("b *= 2", "b = b * 2")
    assert [each.code for each in await editor.squiggles(script)] == ["freed-graph"]
