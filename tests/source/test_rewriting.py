import io
import json
import os
from pathlib import Path

import pytest
from gradguard.source.files import read_stream
from gradguard.source.rewriting import NotReplaced, replace_file, replace_files, rewritten
from gradguard.source.text import Place, SourceError
from hypothesis import given, settings
from hypothesis import strategies as st

SCRIPT, NOTEBOOK = Path("a.py"), Path("a.ipynb")


def read(path, data):
    return read_stream(path, io.BytesIO(data))


def place_in(text, start, end, path):
    def position(offset):
        return text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)

    return Place(path, *position(start), *position(end))


texts = st.text("aé试😀 \t\f\u2028\n", max_size=12)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    parts=st.tuples(texts, texts, texts, texts),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "gb18030"]),
)
def test_an_edit_of_the_text_is_the_same_edit_of_the_bytes(parts, line_end, encoding):
    def saved(text):
        return text.replace("\n", line_end).encode(encoding)

    head, old, new, tail = parts
    head = ("# coding: gb18030\n" if encoding == "gb18030" else "\n") + head
    text = head + old + tail
    edit = place_in(text, len(head), len(head + old), SCRIPT), new
    assert rewritten(saved(text), read(SCRIPT, saved(text)), [edit]) == saved(head + new + tail)


@pytest.mark.parametrize("layout", [{"indent": 1, "ensure_ascii": False}, {"indent": "\t"}, {"separators": ",:"}])
@pytest.mark.parametrize("spell", [str, lambda text: text.splitlines(True)], ids=["string", "lines"])
def test_only_the_edited_cell_of_a_notebook_changes(layout, spell):
    def saved(second):
        decoy = {"source": "a = 'é'", "cells": []}
        cells = [{"metadata": decoy, "cell_type": "code", "source": spell(text)} for text in ("a = 'é'", second)]
        return json.dumps({"metadata": decoy, "cells": cells}, **layout).encode()

    before = saved("a = 'é'")
    edits = [(Place(NOTEBOOK, 2, 1, 2, 1), "if b:\n    "), (Place(NOTEBOOK, 2, 8, 2, 8), " * 2")]
    assert rewritten(before, read(NOTEBOOK, before), edits) == saved("if b:\n    a = 'é' * 2")


def test_a_file_that_changed_meanwhile_is_left_alone(tmp_path):
    path = tmp_path / "a.py"
    path.write_bytes(b"newer")
    with pytest.raises(SourceError, match="changed"):
        rewritten(b"newer", read(path, b"older"), [(Place(path, 1, 1, 1, 2), "x")])
    with pytest.raises(SourceError, match="changed"):
        replace_file(path, b"older", b"fixed")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"newer"]


def test_bytes_that_would_not_survive_are_not_rewritten():
    data = b"# coding: cp932\nx = '\x87\x90'\n"
    with pytest.raises(SourceError, match="exactly in cp932"):
        rewritten(data, read(SCRIPT, data), [(Place(SCRIPT, 2, 1, 2, 2), "y")])


@pytest.mark.parametrize("fault", ["read-only", "changed", "no room"])
def test_several_files_are_replaced_all_or_none(tmp_path, monkeypatch, fault):
    first, second = tmp_path / "a.py", tmp_path / "b.py"
    first.write_bytes(b"old")
    second.write_bytes(there := b"edited" if fault == "changed" else b"old")
    if fault == "read-only":
        second.chmod(0o444)
    elif fault == "no room":
        replace = os.replace

        def failing(source, target):
            if target.name == "b.py":
                raise OSError(28, "No space left on device")
            replace(source, target)

        monkeypatch.setattr(os, "replace", failing)
    with pytest.raises(NotReplaced) as refusal:
        replace_files(dict.fromkeys([first, second], (b"old", b"new")))
    assert refusal.value.path == second
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a.py": b"old", "b.py": there}
