"""One open file."""

import random

import pytest
from lsprotocol import types

from tests.lsp.samples import GATE

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_a_squiggle_tells_its_story_and_goes_with_the_write(editor, tmp_path):
    gate = editor.open(tmp_path / "gate.py", GATE)
    [squiggle] = await editor.squiggles(gate)
    assert (squiggle.source, squiggle.code) == ("gradguard", "saved-modified")
    assert squiggle.severity == types.DiagnosticSeverity.Warning
    assert gate.under(squiggle.range) == "gate += x"
    related = [gate.under(each.location.range) for each in squiggle.related_information]
    assert "torch.sigmoid(self.project(x))" in related

    editor.replace(gate, "+=", "= gate +")
    assert await editor.squiggles(gate) == []


@pytest.mark.parametrize("uri", ["untitled:Untitled-1", "vscode-vfs://github/owner/repo/gate.py"])
async def test_a_text_that_is_no_file_is_checked(editor, uri):
    gate = editor.open(uri, GATE)
    [squiggle] = await editor.squiggles(gate)
    assert {each.location.uri for each in squiggle.related_information} == {uri}


@pytest.mark.parametrize(
    "text",
    [GATE.replace("\n", "\r\n"), GATE.replace("\n", "\r"), "\ufeff" + GATE, "\f\n# \u2028\n" + GATE, GATE.rstrip()],
    ids=["crlf", "cr", "bom", "form feed", "no last line end"],
)
async def test_a_file_is_read_however_it_was_saved(editor, tmp_path, text):
    gate = editor.open(tmp_path / "módel #1 (copy).py", text)
    [squiggle] = await editor.squiggles(gate)
    assert gate.under(squiggle.range) == "gate += x"


async def test_closing_a_file_clears_its_squiggles(editor, tmp_path):
    gate = editor.open(tmp_path / "gate.py", GATE)
    await editor.squiggles(gate, 1)
    editor.close(gate)
    assert await editor.squiggles(tmp_path / "gate.py") == []


async def test_findings_stay_and_move_while_the_file_does_not_parse(editor, tmp_path):
    gate = editor.open(tmp_path / "gate.py", GATE)
    [before] = await editor.squiggles(gate)
    assert "line 11" in before.message

    editor.replace(gate, "class Gate", "def half_typed(\n\nclass Gate")
    [moved] = await editor.squiggles(gate)
    assert gate.under(moved.range) == "gate += x"
    assert "line 13" in moved.message
    assert "gate.py#L13," in await editor.hover(gate, "gate += x")
    assert await editor.actions(gate, moved.range) == []

    editor.replace(gate, "        gate += x\n", "")
    assert await editor.squiggles(gate) == []


@pytest.mark.parametrize(
    "text",
    ["def broken(", "", "\0", "x = " + "(" * 5000, "x = " + "a + " * 20_000 + "a", "x = '\ud83d'", "print 'old'"],
    ids=["half typed", "empty", "null", "brackets", "long sum", "half a surrogate pair", "python 2"],
)
async def test_text_that_cannot_be_analysed_is_left_to_other_tools(editor, tmp_path, text):
    buffer = editor.open(tmp_path / "odd.py", text)
    assert await editor.squiggles(buffer) == []
    assert await editor.hover(buffer, types.Position(0, 0)) is None
    assert await editor.hover(buffer, types.Position(900, 900)) is None


async def test_each_published_result_is_that_of_its_version(editor, tmp_path):
    gate = editor.open(tmp_path / "gate.py", GATE)
    faulty, pauses = {1: True}, random.Random(0)
    for _ in range(60):
        editor.replace(gate, *(("+=", "= gate +") if faulty[gate.version] else ("= gate +", "+=")))
        faulty[gate.version] = "+=" in gate.text
        if pauses.random() < 0.2:
            await editor.squiggles(gate)
    await editor.squiggles(gate)
    results = [(each.version, bool(each.diagnostics)) for each in editor.published if each.uri == gate.uri]
    assert results == sorted(results)
    assert results == [(version, faulty[version]) for version, _ in results]
