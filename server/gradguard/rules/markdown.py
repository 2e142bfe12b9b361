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
_NAME = re.compile(r"`([^`]+)`(?!`)")
_WRITTEN = re.compile(
    r"\\(?P<escaped>.)|(?P<fence>`+)(?P<code>.+?)(?<!`)(?P=fence)(?!`)|\]\((?P<target>[^\s()]*)\)|&#96;|\*\*|\["
)


def plain_text(markdown: str) -> str:
    """The Markdown that is written here, for a place that shows none: code is quoted, and a link is its label."""

    def plain(match: re.Match[str]) -> str:
        if code := match["code"]:
            return f"“{code[1:-1] if '`' in code else code}”"
        return match["escaped"] or ("`" if match[0] == "&#96;" else "")

    return _WRITTEN.sub(plain, markdown)


def quoted(prose: str) -> str:
    """With the names that stand between backticks in quotation marks."""
    return _NAME.sub(r"“\1”", prose)


def hyperlink(label: str, uri: str) -> str:
    return f"[{escape(label)}]({quote(uri, safe='/:#%,=?&@+;')})"


def escape(text: str) -> str:
    # An entity, because renderers disagree on an escaped backtick next to a code span.
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.splitlines())).replace("`", "&#96;")


class MarkdownWords(Words):
    def __init__(self, link: Link) -> None:
        super().__init__(lambda place: hyperlink(*link(place)))

    def code(self, text: str) -> str:
        text = " ".join(shorten(text).splitlines()) or " "
        fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
        return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"

    def prose(self, text: str) -> str:
        pieces = _NAME.split(text)
        return "".join(self.code(piece) if index % 2 else escape(piece) for index, piece in enumerate(pieces))
