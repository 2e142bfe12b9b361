import random

import pytest
from lsprotocol import types

from tests.lsp.editor import CODECS
from tests.lsp.samples import GATE

TYPED = ["😀", "é", "\r\n", "\n", "\f", "\u2028", "(", "'", "def f(", "x +=", "    ", "# 𝒳\n", ""]
START = GATE.replace("gate += x", "'😀é'; gate += x")


def random_edit(chance, text):
    # No editor puts the cursor between a CR and its LF.
    offsets = [at for at in range(len(text) + 1) if text[max(at - 1, 0) : at + 1] != "\r\n" or not at]
    first = chance.randrange(len(offsets))
    last = min(first + chance.choice([0, 0, 0, 1, 12]), len(offsets) - 1)
    return offsets[first], offsets[last], chance.choice(TYPED)


def parses(text):
    try:
        compile(text, "", "exec")
    except SyntaxError:
        return False
    return True


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@pytest.mark.parametrize("encoding", CODECS)
async def test_random_edits_end_as_a_fresh_open_does(start, tmp_path, encoding):
    editor, chance = await start(tmp_path, encoding=encoding), random.Random(encoding)
    assert editor.offered.position_encoding == types.PositionEncodingKind(encoding)
    with_findings = 0
    for round_number in range(20):
        path = tmp_path / f"gate{round_number}.py"
        buffer = editor.open(path, START.replace("\n", chance.choice(["\n", "\r\n"])))
        for _ in range(8):
            undo, before = [], buffer.text
            for _ in range(chance.randint(1, 3)):
                begin, end, text = random_edit(chance, buffer.text)
                undo.append((begin, begin + len(text), buffer.text[begin:end]))
                editor.splice(buffer, (begin, end, text))
                if chance.random() < 0.3:
                    await editor.squiggles(buffer)
            if not parses(buffer.text):
                editor.splice(buffer, *reversed(undo))
                assert buffer.text == before
        edited = await editor.squiggles(buffer)
        editor.close(buffer)
        editor.published.clear()
        fresh = editor.open(path, buffer.text)
        assert await editor.squiggles(fresh) == edited
        assert all("+=" in fresh.under(each.range) for each in edited)
        with_findings += bool(edited)
        editor.close(fresh)
    assert with_findings >= 5
