"""What a finding looks like in clients that show more or less."""

from pathlib import Path, PureWindowsPath

import pytest
from gradguard.lsp.options import Folder, Setup
from gradguard.rules import RULES
from lsprotocol import types
from pygls.uris import to_fs_path

from tests.lsp.samples import GATE

SCRIPT = RULES["saved-modified"].faulty


async def test_problems_and_menus_hold_no_markdown_and_keep_the_users_text(start, tmp_path):
    editor = await start()
    for rule in (rule for rule in RULES.values() if rule.message):
        buffer = editor.open(tmp_path / rule.name / "main.py", rule.faulty)
        for squiggle in await editor.squiggles(buffer):
            titles = [action.title for action in await editor.actions(buffer, squiggle.range)]
            shown = " ".join([squiggle.message, *(each.message for each in squiggle.related_information), *titles])
            assert not {"`", "\\"} & set(shown)
            assert "](" not in shown
    code = "gate += x['`**[a](b)_\\\\']"
    [squiggle] = await editor.squiggles(editor.open(tmp_path / "a_b.py", GATE.replace("gate += x", code)))
    assert squiggle.message.startswith(f"“{code}” overwrites")


async def test_a_plain_client_gets_plain_hovers(start, tmp_path):
    editor = await start(hover="plaintext")
    script = editor.open(tmp_path / "script.py", SCRIPT)
    story, insight = await editor.hover(script, "gate +="), await editor.hover(script, "gate.sum")
    assert "1. Saved: “torch.sigmoid(weight)” (line 4) keeps its result" in story
    assert "gradguard explain saved-modified" in story
    assert not any(mark in story + insight for mark in ("`", "**", "](", "file:"))


async def test_the_rules_page_is_a_file_unless_the_client_has_its_own(start, tmp_path):
    editor = await start()
    script = editor.open(tmp_path / "script.py", SCRIPT)
    [squiggle] = await editor.squiggles(script)
    page = squiggle.code_description.href
    assert Path(to_fs_path(page)).read_text("utf-8") == await editor.command("gradguard.rule", "saved-modified")
    hover = await editor.hover(script, "gate +=")
    assert f"({page})" in hover
    assert "version" not in hover
    editor.configure(ruleLink="help:{rule}")
    assert "(help:saved-modified)" in await editor.hover(script, "gate +=")


async def test_a_compact_popup_tells_each_part_once(start, tmp_path):
    editor = await start(options={"compactHovers": True})
    gate = editor.open(tmp_path / "gate.py", GATE)
    [squiggle] = await editor.squiggles(gate)
    await editor.actions(gate, squiggle.range)
    related = [each.message for each in squiggle.related_information]
    popup = " ".join([squiggle.message, *related, await editor.hover(gate, "gate +=")])
    assert [popup.count(part) for part in ("gate += x", "sigmoid", "assumes", "gate = gate + x")] == [1] * 4


async def test_the_cursor_on_a_finding_highlights_its_story(start, tmp_path):
    editor = await start()
    script = editor.open(tmp_path / "script.py", SCRIPT)

    async def highlighted(position):
        params = types.DocumentHighlightParams(script.id, position)
        found = await editor.client.text_document_document_highlight_async(params)
        return found and [(script.under(each.range), each.kind.name) for each in found]

    story = [("torch.sigmoid(weight)", "Read"), ("gate += 1", "Write"), ("gate.sum().backward()", "Read")]
    write = script.range_of("gate += 1")
    assert await highlighted(write.start) == await highlighted(write.end) == story
    assert await highlighted(script.range_of("weight").start) is None


async def test_related_places_name_their_cells(start, tmp_path):
    editor = await start()
    cells = editor.open_notebook(tmp_path / "book.ipynb", *SCRIPT.splitlines()).cells
    [squiggle] = await editor.squiggles(cells[4])
    assert [each.message.partition(":")[0] for each in squiggle.related_information] == ["In cell 4", "In cell 6"]


@pytest.mark.parametrize(
    "text",
    [GATE[GATE.index("    def forward") :], "# %%\n!pip list\n" + GATE],
    ids=["pasted method", "script in cells"],
)
async def test_code_that_is_not_quite_python_is_checked_and_fixed(start, text):
    editor = await start()
    buffer = editor.open("untitled:Untitled-1", text)
    [squiggle] = await editor.squiggles(buffer)
    assert buffer.under(squiggle.range) == "gate += x"
    assert f"(line {squiggle.range.start.line})" in squiggle.message
    await editor.apply((await editor.actions(buffer, squiggle.range))[0])
    assert buffer.text == text.replace("+=", "= gate +")


class OnWindows(PureWindowsPath):
    def as_uri(self):
        return f"file:///{self.as_posix()}"


@pytest.mark.parametrize("drive", ["c%3A", "C:", "c:"])
def test_a_closed_files_address_is_spelt_as_the_client_spells_its_own(drive):
    setup = Setup((Folder(OnWindows("C:/Work"), f"file:///{drive}/work", None),))
    assert setup.uri_of(OnWindows("C:/Work/my nets/a.py")) == f"file:///{drive}/work/my%20nets/a.py"
    assert setup.uri_of(OnWindows("C:/lib/a.py")) == f"file:///{drive}/lib/a.py"
    assert (
        Setup().uri_of(OnWindows("C:/lib/a.py"), ["untitled:1", f"file:///{drive}/b.py"]) == f"file:///{drive}/lib/a.py"
    )
