"""The findings of closed files stay true, and a check of the workspace says what it left out."""

import asyncio
import json
import shutil
import subprocess

import pytest
from lsprotocol import types

from tests.cli.support import COMMAND
from tests.lsp.samples import GATE, THREE_FILES, write

MENDED = GATE.replace("gate += x", "gate = gate + x")
WORKSPACE = {"diagnosticMode": "workspace"}
CONFIGURED = """\
import json
import torch

settings = json.load(open("settings.json"))
gate = torch.nn.Linear(2, 2)(torch.ones(2)).sigmoid()
torch.nn.functional.dropout(gate, inplace=settings["inplace"]).sum().backward()
"""


@pytest.fixture(params=["setting", "command"])
def follow(request, start):
    async def follow(folder):
        editor = await start(folder, options=WORKSPACE if request.param == "setting" else None)
        if request.param == "command":
            await editor.command("gradguard.check")
        return editor

    return follow


async def test_a_finding_follows_its_closed_file(follow, tmp_path):
    [gate] = write(tmp_path, {"gate.py": GATE})
    editor = await follow(tmp_path)
    await editor.squiggles(gate, 1)
    ignored = GATE.replace("+= x", "+= x  # gradguard: ignore")
    for text, count in [(MENDED, 0), (GATE, 1), (ignored, 0), (GATE, 1)]:
        gate.write_text(text)
        editor.on_disk(gate, "Changed")
        await editor.squiggles(gate, count)

    (tmp_path / "v1.2").mkdir()
    moved = gate.rename(tmp_path / "v1.2/moved.py")
    editor.on_disk(gate, "Deleted")
    editor.on_disk(moved, "Created")
    await editor.squiggles(moved, 1)
    await editor.squiggles(gate, 0)

    for name, text, count in [
        ("pyproject.toml", '[tool.gradguard]\nignore = ["saved-modified"]', 0),
        ("pyproject.toml", "", 1),
        (".gitignore", "moved.py", 0),
        (".gitignore", "", 1),
    ]:
        editor.on_disk(*write(tmp_path, {name: text}), "Changed")
        await editor.squiggles(moved, count)

    editor.close(editor.open(moved, MENDED))
    await editor.command("gradguard.check")
    await editor.squiggles(moved, 1)
    shutil.rmtree(moved.parent)
    editor.on_disk(moved.parent, "Deleted")
    await editor.squiggles(moved, 0)


async def test_a_clean_closed_file_gets_a_finding_from_an_edit_elsewhere(start, tmp_path):
    train = "from flags import INPLACE\n" + CONFIGURED.replace('settings["inplace"]', "INPLACE")
    train, flags = write(tmp_path, {"train.py": train, "flags.py": "INPLACE = False"})
    editor = await start(tmp_path)
    assert await editor.command("gradguard.check") == {"files": 2, "findings": 0}
    flags = editor.open(flags)
    editor.replace(flags, "False", "True")
    await editor.squiggles(train, 1)
    editor.close(flags)
    await editor.squiggles(train, 0)


async def test_the_mode_can_be_changed(start, tmp_path):
    _, utils, _ = write(tmp_path, THREE_FILES)
    editor = await start(tmp_path)
    for mode, count in [("workspace", 1), ("openFiles", 0), ("workspace", 1)]:
        editor.configure(diagnosticMode=mode)
        await editor.squiggles(utils, count)


async def test_an_edit_to_a_configuration_moves_the_squiggles(start, tmp_path):
    train, settings = write(tmp_path, {"train.py": CONFIGURED, "settings.json": '{"inplace": true}'})
    editor = await start(tmp_path)
    train = editor.open(train)
    await editor.squiggles(train, 1)
    assert "json" in str(editor.registrations[0].registrations[0].register_options)
    for inplace in (False, True):
        settings.write_text(json.dumps({"inplace": inplace}))
        editor.on_disk(settings, "Changed")
        await editor.squiggles(train, int(inplace))


async def test_what_does_not_parse_is_not_counted_as_clean(start, tmp_path):
    book = json.dumps({"cells": [{"cell_type": "code", "source": "def ("}]})
    write(tmp_path, {"broken.py": "def (", "typing_in.py": "", "clean.py": "", "book.ipynb": book})
    editor = await start(tmp_path)
    typing = editor.open(tmp_path / "typing_in.py")
    await editor.squiggles(typing)
    editor.replace(typing, "", "def (")
    assert await editor.command("gradguard.check") == {"files": 2, "findings": 0, "leftOut": 2}
    assert editor.client.messages[-1].message == (
        "gradguard checked 2 of 4 files: no findings. Left out for a syntax error: broken.py and typing_in.py."
        " With cells that do not parse: book.ipynb."
    )


@pytest.fixture
async def checking(start, tmp_path):
    """An editor and its check of many files, which has begun."""
    write(tmp_path, {f"gate{number}.py": GATE for number in range(2000)})
    editor = await start(tmp_path)
    check = asyncio.ensure_future(editor.command("gradguard.check"))
    await editor.until(lambda: editor.published)
    return editor, check


async def test_two_checks_are_one_and_a_cancelled_one_says_so(checking):
    editor, first = checking
    second = asyncio.ensure_future(editor.command("gradguard.check"))
    await editor.command("gradguard.rule", "overlap")  # so that the second has arrived
    await editor.command("gradguard.rule", "overlap")
    [token] = editor.client.progress_reports
    editor.client.window_work_done_progress_cancel(types.WorkDoneProgressCancelParams(token))
    result = await first
    assert result == await second
    assert result["cancelled"]
    assert result["files"] + result["leftOut"] == 2000
    [message] = editor.client.messages
    assert f"was cancelled after {result['files']} of 2000 files" in message.message


async def test_shutting_down_ends_a_check_quietly(checking):
    editor, check = checking
    await editor.client.shutdown_async(None)
    [error] = await asyncio.gather(check, return_exceptions=True)
    assert error.code == types.LSPErrorCodes.RequestCancelled
    assert editor.client.messages == []
    editor.is_shut_down = True


@pytest.mark.links
@pytest.mark.parametrize("closed", [0, 1])
@pytest.mark.parametrize("order", [1, -1], ids=["file first", "link first"])
async def test_a_file_and_a_link_to_it_each_keep_their_squiggles(start, tmp_path, order, closed):
    [gate] = write(tmp_path, {"gate.py": GATE})
    (tmp_path / "link.py").symlink_to(gate)
    editor = await start(tmp_path)
    buffers = []
    for path in [gate, tmp_path / "link.py"][::order]:
        buffers.append(editor.open(path))
        await editor.squiggles(buffers[-1], 1)
    editor.close(buffers.pop(closed))
    [left] = buffers
    assert "Saved" in await editor.hover(left, "gate +=")
    await editor.squiggles(left, 1)
    editor.replace(left, "+=", "= gate +")
    await editor.squiggles(left, 0)


async def test_a_baseline_hides_its_findings_in_open_and_closed_files(start, tmp_path):
    files = {"open.py": GATE, "closed.py": GATE, "pyproject.toml": '[tool.gradguard]\nbaseline = "known.json"\n'}
    opened, closed, _ = write(tmp_path, files)
    editor = await start(tmp_path, options={"diagnosticMode": "workspace"})
    opened = editor.open(opened)
    await editor.squiggles(opened, 1)
    await editor.squiggles(closed, 1)
    assert "known.json does not exist" in editor.client.messages[0].message

    subprocess.run([*COMMAND, "check", "--update-baseline"], cwd=tmp_path, check=True, capture_output=True)
    editor.on_disk(tmp_path / "known.json", "Changed")
    await editor.squiggles(opened, 0)
    await editor.squiggles(closed, 0)
    editor.replace(opened, "import torch", "import os\nimport torch")
    assert await editor.squiggles(opened) == []
    editor.replace(opened, "gate += x", "gate *= x")
    await editor.squiggles(opened, 1)
