"""To accept new wording, run with UPDATE_SNAPSHOTS=1, and read the difference as a newcomer to PyTorch would."""

import os
import re
import shutil
from pathlib import Path

import pytest
from lsprotocol import types
from markdown_it import MarkdownIt

from tests.lsp.samples import GATE

pytestmark = pytest.mark.asyncio(loop_scope="module")

HERE = Path(__file__).parent
FOUNDING = sorted((HERE.parent / "corpus" / "cases").glob("founding-*"))
SCRIPT = """\
import torch
from elsewhere import mystery

weight = torch.randn(3, requires_grad=True)
count = 0
count += 1
doubled = weight * 2
doubled += 1
gate = torch.sigmoid(doubled)
loss = gate.sum()
hidden = mystery(gate)
hidden.mul_(2)
loss.backward()
"""


@pytest.mark.parametrize("case", FOUNDING, ids=lambda case: case.name)
async def test_the_hovers_of_the_founding_cases(editor, tmp_path, case):
    folder = shutil.copytree(case / "bad", tmp_path / "case")
    buffers = [editor.open(path) for path in sorted(folder.glob("*.py"))]
    await editor.until(lambda: any(editor.latest(each) and editor.latest(each).diagnostics for each in buffers))
    hovers = []
    for buffer in buffers:
        for squiggle in await editor.squiggles(buffer):
            await editor.actions(buffer, squiggle.range)  # from then on, the hover lists the proved fixes
            hovers.append(await editor.hover(buffer, squiggle.range.start))
    told = "\n\n---\n\n".join(hovers).replace(f"{folder.as_uri()}/", "") + "\n"
    told = re.sub(r"file:\S*/gradguard-rules-\w+/", "", told)
    snapshot = HERE / "snapshots" / f"{case.name}.md"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        snapshot.write_text(told, "utf-8")
    assert told == snapshot.read_text("utf-8")


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("gate.sum()", "here is not safe"),
        ("doubled)", "here is safe"),
        ("+= 1\ngate", "This write is safe"),
        ("mul_(2)", "lost track"),
    ],
)
async def test_a_hover_says_whether_a_write_is_safe(editor, tmp_path, code, expected):
    assert expected in await editor.hover(editor.open(tmp_path / "script.py", SCRIPT), code)


@pytest.mark.parametrize("code", ["import torch", "torch.randn", "count += 1", "+= 1\ndoubled", "mystery(gate)"])
async def test_nothing_else_has_a_hover(editor, tmp_path, code):
    assert await editor.hover(editor.open(tmp_path / "script.py", SCRIPT), code) is None


async def test_code_in_a_hover_stays_text(editor, tmp_path):
    gate = editor.open(tmp_path / "a) [b](command:c.py", GATE.replace("+= x", "+= x['`[a](command:b)']"))
    markdown = MarkdownIt()
    markdown.validateLink = lambda url: True
    links = [
        token.attrs["href"]
        for block in markdown.parse(await editor.hover(gate, "gate +="))
        for token in block.children or ()
        if token.type == "link_open"
    ]
    assert {link.partition("#")[0] for link in links if not link.endswith("/saved-modified.md")} == {gate.uri}


async def test_inlay_hints_are_off_until_asked_for(editor, tmp_path):
    script = editor.open(tmp_path / "script.py", SCRIPT)
    params = types.InlayHintParams(script.id, script.range_of(SCRIPT))
    assert not await editor.client.text_document_inlay_hint_async(params)
    editor.configure(inlayHints=True)
    [hint] = await editor.client.text_document_inlay_hint_async(params)
    assert (hint.label, hint.position) == ("saves result", script.range_of("sigmoid(doubled)").end)
    params.range = script.range_of("import torch")
    assert not await editor.client.text_document_inlay_hint_async(params)
