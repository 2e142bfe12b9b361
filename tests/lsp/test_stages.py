"""What is published before a slow check ends, and that it ends as a fresh one does."""

from tests.lsp.samples import write

MODEL = """\
import torch
from torch import nn


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(4, 4)

    def forward(self, x):
        gate = torch.sigmoid(self.project(x))
        gate = gate + x
        return gate


def shift(scores):
    scores = scores - 1
    return scores
"""
# Many layers make the launch costly enough to be staged.
TRAIN = f"""\
import torch
from torch import nn
from model import Gate, shift

net = nn.Sequential({"Gate(), " * 150})
scores = shift(net(torch.ones(4)).exp())
scores.sum().backward()
"""
WARNING, ERROR = 2, 1


async def opened(start, folder, train=TRAIN):
    model, _ = write(folder, {"model.py": MODEL, "train.py": train})
    editor = await start(folder)
    model = editor.open(model)
    await editor.squiggles(model, 0)
    return editor, model


async def stages(editor, buffer, old, new):
    """What each publication of the edited version marks, and how severely."""
    editor.replace(buffer, old, new)
    await editor.actions(buffer, buffer.range_of("import"))  # answered once the check has ended
    published = [each for each in editor.published if (each.uri, each.version) == (buffer.uri, buffer.version)]
    return [[(buffer.under(it.range), it.severity) for it in each.diagnostics] for each in published]


async def test_the_definition_speaks_first_and_the_launch_confirms_it(start, tmp_path):
    editor, model = await opened(start, tmp_path)
    assert await stages(editor, model, "gate = gate + x", "gate += x") == [
        [("gate += x", WARNING)],
        [("gate += x", ERROR)],
    ]
    # Typing on does not take the launch's word back.
    shown = await stages(editor, model, "gate += x", "gate += 2 * x")
    assert set(map(tuple, shown)) == {(("gate += 2 * x", ERROR),)}
    assert (await stages(editor, model, "gate += 2 * x", "gate = gate + x"))[-1] == []


async def test_other_squiggles_stay_and_move_meanwhile(start, tmp_path):
    editor, model = await opened(start, tmp_path)
    assert await stages(editor, model, "scores = scores - 1", "scores -= 1") == [[("scores -= 1", ERROR)]]
    first, *_ = await stages(editor, model, "gate = gate + x", "\n        gate += x")
    assert first == [("gate += x", WARNING), ("scores -= 1", ERROR)]


async def test_what_a_launch_has_overruled_does_not_flash_again(start, tmp_path):
    editor, model = await opened(start, tmp_path, TRAIN.replace(".exp()", ".detach().requires_grad_()"))
    assert await stages(editor, model, "gate = gate + x", "gate += x") == [[("gate += x", WARNING)], []]
    assert await stages(editor, model, "gate += x", "gate += x * 2") == [[]]


async def test_a_quick_check_speaks_once(start, tmp_path):
    editor, model = await opened(start, tmp_path, TRAIN.replace("Gate(), " * 149, ""))
    assert await stages(editor, model, "gate = gate + x", "gate += x") == [[("gate += x", ERROR)]]


async def test_what_jedi_adds_comes_in_a_pause_and_stays_while_typing(start, tmp_path):
    text = MODEL.replace("torch.sigmoid(", "squash(").replace("x):", "x, squash: nn.Sigmoid):")
    editor = await start(tmp_path)
    model = editor.open(*write(tmp_path, {"model.py": text.replace("gate = gate + x", "gate += x")}))
    await editor.squiggles(model, 1)
    assert not next(each.diagnostics for each in editor.published if each.uri == model.uri)
    shown = await stages(editor, model, "gate += x", "gate += 2 * x")
    assert set(map(tuple, shown)) == {(("gate += 2 * x", WARNING),)}
