"""The line above each backward."""

import pytest
from gradguard.rules import RULES
from lsprotocol import types

from tests.lsp.editor import Buffer
from tests.lsp.samples import THREE_FILES, write

TRAINER = "def train(net, batch):\n    net(batch).sum().backward()\n"
CALLER = "import torch\nfrom model import Net\nfrom trainer import train\n\ntrain(Net(), torch.ones(4))\n"
UNKNOWN = "import torch\nfrom missing import build\n\nnet = build()\nnet(torch.ones(4)).sum().backward()\n"


async def lenses(editor, buffer):
    return list(await editor.client.text_document_code_lens_async(types.CodeLensParams(buffer.id)))


async def click(editor, lens, button):
    editor.button = button
    asked = len(editor.questions)
    await editor.command(lens.command.command, *lens.command.arguments)
    await editor.until(lambda: len(editor.questions) > asked)
    return editor.questions[-1].message


async def test_a_lens_follows_other_files_and_can_be_turned_off(start, tmp_path):
    _, trainer = write(tmp_path, {"model.py": THREE_FILES["model.py"], "trainer.py": TRAINER})
    editor = await start(tmp_path)
    trainer = editor.open(trainer)
    [lens] = await lenses(editor, trainer)
    assert trainer.under(lens.range) == "net(batch).sum().backward()"
    assert "not reached: " in lens.command.title

    refreshes = len(editor.lens_refreshes)
    editor.on_disk(*write(tmp_path, {"main.py": CALLER}), "Created")
    await editor.until(lambda: len(editor.lens_refreshes) > refreshes)
    editor.replace(trainer, "def", "half_typed(\ndef")
    [lens] = await lenses(editor, trainer)
    assert (lens.command.title, lens.range.start.line) == ("gradguard · followed: Net, 1 launch", 2)
    assert await click(editor, lens, None) == "This backward was followed through Net by “main.py”."

    editor.configure(codeLens=False)
    assert await lenses(editor, trainer) == []


async def test_a_lens_is_in_its_cell(start, tmp_path):
    editor = await start(tmp_path)
    first, second = editor.open_notebook(tmp_path / "book.ipynb", *UNKNOWN.split("\n\n")).cells
    assert await lenses(editor, first) == []
    assert [lens.range.start.line for lens in await lenses(editor, second)] == [1]


async def test_a_click_gives_the_reasons_and_leads_to_them(start, tmp_path):
    editor = await start(tmp_path)
    train = editor.open(*write(tmp_path, {"train.py": UNKNOWN}))
    [lens] = await lenses(editor, train)
    assert lens.command.title.startswith("gradguard · partly followed: its graph goes through a call of “net”")
    assert lens.command.title.endswith("which is not installed")
    assert "(line 5)" in await click(editor, lens, "Go to line 5")
    await editor.until(lambda: editor.client.shown_documents)
    assert editor.client.shown_documents[0].uri == train.uri


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (None, '[tool.gradguard]\nlaunches = ["my/train.py|"]\n'),
        ("[project]\r\na = 1", '[project]\r\na = 1\r\n\r\n[tool.gradguard]\r\nlaunches = ["my/train.py|"]\r\n'),
        (
            "[tool.gradguard] # ours\nignore = []\n",
            '[tool.gradguard] # ours\nlaunches = ["my/train.py|"]\nignore = []\n',
        ),
        (
            "[a]\nlaunches = []\n[tool.gradguard]\nlaunches = [\n  'my/train.py -v',\n]\n",
            "[a]\nlaunches = []\n[tool.gradguard]\nlaunches = [\n  \"my/train.py|\",\n  'my/train.py -v',\n]\n",
        ),
    ],
    ids=["no file", "no table", "no list", "a list"],
)
async def test_a_click_adds_a_launch_and_leaves_the_cursor_for_its_arguments(start, tmp_path, before, after):
    [train, *_] = write(tmp_path, {"my/train.py": UNKNOWN} | ({"pyproject.toml": before} if before else {}))
    editor = await start(tmp_path)
    [lens] = await lenses(editor, editor.open(train))
    await click(editor, lens, "Add a Launch")
    await editor.until(lambda: editor.client.shown_documents)
    [edit], [shown] = editor.edits, editor.client.shown_documents
    [insertion] = edit.changes[shown.uri] if before else edit.document_changes[1].edits
    settings = Buffer(shown.uri, before or "", editor.encoding)
    for position, text in [(insertion.range.start, insertion.new_text), (shown.selection.start, "|")]:
        at = settings.offset(position)
        settings.text = settings.text[:at] + text + settings.text[at:]
    assert (shown.uri, settings.text) == ((tmp_path / "pyproject.toml").as_uri(), after)


async def test_a_launch_that_the_script_would_refuse_is_named(start, tmp_path):
    script = "import argparse\n\nargparse.ArgumentParser().parse_args()\n" + RULES["saved-modified"].faulty
    settings = '[tool.gradguard]\nlaunches = ["train.py --typo"]\n'
    train, _ = write(tmp_path, {"train.py": script, "pyproject.toml": settings})
    editor = await start(tmp_path)
    editor.open(train)
    await editor.until(lambda: editor.client.messages)
    assert "“train.py --typo”" in editor.client.messages[0].message
