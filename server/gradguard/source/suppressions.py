"""`# gradguard: ignore[rule]` and `# gradguard: ignore-file[rule]` comments."""

from __future__ import annotations

import contextlib
import io
import re
import tokenize
from dataclasses import dataclass
from functools import lru_cache

from gradguard.source.text import Place, Source

_COMMENT = re.compile(r"#\s*gradguard:\s*ignore(?P<file>-file)?(?:\s*\[(?P<rules>[^\]]*)\]|(?![\w-]|\s*[\[(=:]))")


@dataclass(frozen=True)
class Suppression:
    """A comment that names several rules gives one of these for each."""

    place: Place  # the comment
    rule: str | None  # None: every rule
    lines: range | None  # None: the whole file

    def covers(self, rule: str, place: Place) -> bool:
        if self.rule not in (None, rule):
            return False
        return self.lines is None or (place.line < self.lines.stop and self.lines.start <= place.end_line)


def suppressions(source: Source) -> tuple[Suppression, ...]:
    return _read(source) if "gradguard:" in source.text else ()


@lru_cache(maxsize=32)
def _read(source: Source) -> tuple[Suppression, ...]:
    found = []
    # A line that ends in a backslash or inside a string can hold no comment, so the next one speaks for it.
    first = 1
    with contextlib.suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(source.text).readline):
            line, column = token.start
            if token.type in (tokenize.NL, tokenize.NEWLINE):
                first = line + 1
            elif token.type == tokenize.COMMENT:
                for match in _COMMENT.finditer(token.string):
                    place = Place(source.path, line, column + match.start() + 1, line, column + match.end() + 1)
                    rules = [None] if match["rules"] is None else re.findall(r"[^\s,]+", match["rules"])
                    lines = None if match["file"] else range(first, line + 1)
                    found += [Suppression(place, rule, lines) for rule in rules]
    return tuple(found)
