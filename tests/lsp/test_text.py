import pytest
from gradguard.lsp.protocol import ExactDocument
from gradguard.lsp.text import Span, Text
from hypothesis import given, settings
from hypothesis import strategies as st
from lsprotocol import types
from pygls.workspace import PositionCodec

from tests.lsp.editor import CODECS, Buffer

PIECES = st.lists(st.sampled_from(["a", " ", "é", "😀", "\n", "\r\n", "\r", "\f", "\u2028", "\x85"])).map("".join)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.data(), st.sampled_from(sorted(CODECS)), PIECES)
def test_incremental_edits_give_the_editors_text(data, encoding, text):
    codec = PositionCodec(encoding)
    buffer, document = Buffer("", text, encoding), ExactDocument("untitled:1", text, position_codec=codec)
    for _ in range(4):
        offsets = [at for at in range(len(buffer.text) + 1) if buffer.text[max(at - 1, 0) : at + 1] != "\r\n" or not at]
        start, end = sorted(data.draw(st.sampled_from(offsets)) for _ in range(2))
        span, new = types.Range(buffer.position(start), buffer.position(end)), data.draw(PIECES)
        assert Span(document.text, start, end).range(codec) == span
        document.apply_change(types.TextDocumentContentChangePartial(span, new))
        buffer.text = buffer.text[:start] + new + buffer.text[end:]
        assert document.source == buffer.text


@pytest.mark.parametrize(("line", "column", "offset"), [(0, 99, 2), (0, 3, 2), (1, 99, 6), (7, 0, 6)])
def test_a_position_beyond_the_text_is_clamped(line, column, offset):
    assert Text("", 1, "ab\r\ncd").offset_at(types.Position(line, column), PositionCodec()) == offset


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        ("new(\nfirst\nx += y\nlast\n", "x += y"),
        ("first\nx += y\nlast(\n", "x += y"),
        ("(\nfirst\nx += y\nlast\n)\n", "x += y"),
        ("    first\n    x += y\n    last\n", "x += y"),
        ("first\nx += (y\nlast\n", "x += (y"),
        ("first\nx += y +\nlast\n", "x += y"),
        ("first\nx +=\nlast\n", "x +="),
        ("first\nlast(\n", None),
    ],
)
def test_a_span_follows_its_code(after, expected):
    moved = Span(Text("", 1, "first\nx += y\nlast\n"), 6, 12).moved_to(Text("", 2, after))
    assert (moved and after[moved.start : moved.end]) == expected
