import pytest

pytestmark = pytest.mark.asyncio(loop_scope="module")

CELLS = [
    "%matplotlib inline\n!pip list\nimport torch\nweight = torch.randn(3, requires_grad=True)",
    "# Title\nNot Python, and `gate += 2` is prose.",
    "%%time\ngate = torch.sigmoid(weight)",
    "%time gate += 1",
    "gate.sum().backward()",
]


async def test_squiggle_hover_and_fix_land_in_their_cells(editor, tmp_path):
    _, _, save, write, backward = editor.open_notebook(tmp_path / "book.ipynb", *CELLS).cells
    [squiggle] = await editor.squiggles(write)
    assert write.under(squiggle.range) == "gate += 1"
    assert "cell 3 line 2" in squiggle.message
    related = [each.location for each in squiggle.related_information]
    assert [save.under(each.range) for each in related if each.uri == save.uri][:1] == ["torch.sigmoid(weight)"]
    assert backward.uri in [each.uri for each in related]
    assert f"[cell 3 line 2]({save.uri})" in await editor.hover(write, "gate")
    assert "needs grad" in await editor.hover(backward, "gate")

    await editor.apply((await editor.actions(write, squiggle.range))[0])
    assert write.text == "%time gate = gate + 1"
    assert await editor.squiggles(write) == []


async def test_the_finding_follows_cells_that_are_added_moved_and_deleted(editor, tmp_path):
    notebook = editor.open_notebook(tmp_path / "book.ipynb", *CELLS)
    setup, title, save, write, backward = notebook.cells
    await editor.squiggles(write, 1)

    editor.arrange(notebook, "import math\n\n\n", setup, title, save, write, backward)
    await editor.until(lambda: "cell 4 line 2" in editor.latest(write).diagnostics[0].message)
    editor.arrange(notebook, setup, save, backward, write)
    await editor.squiggles(write, 0)
    editor.arrange(notebook, setup, save, write, backward)
    await editor.squiggles(write, 1)
    editor.arrange(notebook, setup, save, "\ngate *= 2", backward)
    [squiggle] = await editor.squiggles(notebook.cells[2])
    assert notebook.cells[2].under(squiggle.range) == "gate *= 2"
    assert editor.latest(write).diagnostics == ()


async def test_a_half_typed_cell_keeps_its_last_code_and_stops_no_other(editor, tmp_path):
    _, _, save, write, _ = editor.open_notebook(tmp_path / "book.ipynb", *CELLS).cells
    await editor.squiggles(write, 1)
    editor.replace(save, "gate =", "print(\ngate =")
    editor.replace(write, "%time gate += 1", "gate *= 2")
    [squiggle] = await editor.squiggles(write)
    assert write.under(squiggle.range) == "gate *= 2"
    assert "cell 3 line 3" in squiggle.message


async def test_fix_all_serves_one_cell_or_the_whole_notebook(editor, tmp_path):
    second = "other = torch.tanh(weight)\nother *= 2\nother.sum().backward()"
    cells = editor.open_notebook(tmp_path / "book.ipynb", *CELLS, second).cells
    await editor.squiggles(cells[5], 1)
    for kind, edited in [("source.fixAll", [cells[5]]), ("notebook.source.fixAll", [cells[3], cells[5]])]:
        [action] = await editor.actions(cells[5], cells[5].range_of("other"), [kind])
        edit = (await editor.client.code_action_resolve_async(action)).edit
        assert [change.text_document.uri for change in edit.document_changes] == [cell.uri for cell in edited]
