"""How much the client can show, and where it finds a rule's page."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from gradguard.rules import RULES


@dataclass
class Style:
    markdown: bool = False
    links_codes: bool = False  # a diagnostic's code can be a link
    compact: bool = False
    rule_link: str | None = None

    def page(self, rule: str) -> str | None:
        """A URI that needs no network: the client's own, or that of a file that lasts as long as the server."""
        if self.rule_link:
            return self.rule_link.replace("{rule}", rule)
        try:
            path = Path(self._folder.name, f"{rule}.md")
            if not path.exists():
                path.write_text(RULES[rule].markdown, "utf-8")
        except OSError:
            return None
        return path.as_uri()

    @cached_property
    def _folder(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(prefix="gradguard-rules-")
