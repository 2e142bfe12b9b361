"""Changes cells' sources inside a notebook's JSON. Writing the document anew would change its layout and escapes."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Iterator

_GAP = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


def with_cell_sources(data: bytes, cells: Collection[int], change: Callable[[int, str], str]) -> bytes:
    """`data` is a valid notebook. `change` takes the index and the source of each of these cells."""
    encoding = json.detect_encoding(data)
    raw = data.decode(encoding, "surrogatepass")
    pieces, done = [], 0
    cells_start, _ = _member(raw, raw.index("{"), "cells")
    for cell, (cell_start, _) in enumerate(_spans(raw, cells_start)):
        if cell in cells:
            start, end = _member(raw, cell_start, "source")
            source = change(cell, "".join(json.loads(raw[start:end])))
            pieces += [raw[done:start], _spelled_like(raw[start:end], source, raw.isascii())]
            done = end
    return "".join([*pieces, raw[done:]]).encode(encoding, "surrogatepass")


def _spans(raw: str, opening: int) -> Iterator[tuple[int, int]]:
    """Where the items of an array lie, or the keys and values of an object."""
    end = opening + 1
    while (gap := _GAP.match(raw, end)) and raw[gap.end()] not in "]}":
        _, end = _DECODER.raw_decode(raw, gap.end())
        yield gap.end(), end


def _member(raw: str, opening: int, key: str) -> tuple[int, int]:
    spans = list(_spans(raw, opening))
    return dict(zip((json.loads(raw[start:end]) for start, end in spans[::2]), spans[1::2], strict=True))[key]


def _spelled_like(old: str, source: str, ensure_ascii: bool) -> str:
    """As one string or as a list of lines, like the old value. Lines that stay keep their spelling."""
    if not old.startswith("[") or not (spans := list(_spans(old, 0))):
        return json.dumps(source, ensure_ascii=ensure_ascii)
    spellings = {json.loads(old[start:end]): old[start:end] for start, end in spans}
    opening, closing = old[: spans[0][0]], old[spans[-1][1] :]
    separator = old[spans[0][1] : spans[1][0]] if len(spans) > 1 else "," + opening[1:]
    lines = re.findall(r".*\n|.+", source)
    spelled = (spellings.get(line) or json.dumps(line, ensure_ascii=ensure_ascii) for line in lines)
    return opening + separator.join(spelled) + closing
