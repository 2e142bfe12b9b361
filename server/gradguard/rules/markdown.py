"""Words in Markdown, where nothing from the user's program can become a link, an image or a command."""

from __future__ import annotations

import re
from collections.abc import Callable
from urllib.parse import quote

from gradguard.rules.words import Words, shorten
from gradguard.source.text import Place

Link = Callable[[Place], tuple[str, str]]  # a place's label and URI
# The last three stop bare addresses from being linked.
_MARKUP = re.compile(r"[\\*_\[\]<>&|~$#!@]|:(?=\S)|(?<=www)\.", re.IGNORECASE)


def escape(text: str) -> str:
    # An entity, because renderers disagree on an escaped backtick next to a code span.
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.splitlines())).replace("`", "&#96;")


class MarkdownWords(Words):
    def __init__(self, link: Link) -> None:
        def where(place: Place) -> str:
            label, uri = link(place)
            return f"[{escape(label)}]({quote(uri, safe='/:#%,=?&@+;')})"

        super().__init__(where)

    def code(self, text: str) -> str:
        text = " ".join(shorten(text).splitlines()) or " "
        fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
        return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"

    def prose(self, text: str) -> str:
        pieces = re.split(r"`([^`]+)`(?!`)", text)
        return "".join(self.code(piece) if index % 2 else escape(piece) for index, piece in enumerate(pieces))
