"""Reads the annotated programs in programs/*.md. Their format is described in README.md."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from markdown_it import MarkdownIt

FOLDER = Path(__file__).parent / "programs"
SEVERITIES = ("error", "warning", "information")
ROLES = ("saved", "alias", "carried", "write", "backward", "freed", "cause", "use")
_MARKS = re.compile(rf"  # ((?:{'|'.join((*SEVERITIES, *ROLES, 'twin'))})\b.*)")


@dataclass(frozen=True)
class Mark:
    file: str
    line: int
    severity: str
    rule: str
    assumes: tuple[str, ...] = ()


@dataclass
class Program:
    name: str
    files: dict[str, str] = field(default_factory=dict)
    driver: str = ""
    notes: dict[str, str] = field(default_factory=dict)

    def comments(self):
        """(file, line, {key: value}) for each line that has marks."""
        for file, text in self.files.items():
            for number, line in enumerate(text.splitlines(), 1):
                if match := _MARKS.search(line):
                    parts = (part.partition(": ") for part in match[1].split("; "))
                    yield file, number, {key: value for key, _, value in parts}

    @property
    def marks(self):
        return [
            Mark(file, line, severity, said[severity], tuple(filter(None, said.get("assumes", "").split(", "))))
            for file, line, said in self.comments()
            for severity in SEVERITIES
            if severity in said
        ]

    @property
    def related(self):
        return {(role, file, line) for file, line, said in self.comments() for role in ROLES if role in said}

    def twin(self):
        lines = {file: [_MARKS.sub("", line) for line in text.splitlines()] for file, text in self.files.items()}
        changes = [(file, line, said["twin"]) for file, line, said in self.comments() if "twin" in said]
        for file, number, code in changes:
            old = lines[file][number - 1]
            lines[file][number - 1] = old.removesuffix(old.lstrip()) + code
        files = {file: "\n".join(text) + "\n" for file, text in lines.items()}
        notes = {**self.notes, "Known failure": self.notes.get("Known failure of the twin")}
        return replace(self, name=f"{self.name} (twin)", files=files, notes=notes) if changes else None


def read(path):
    programs, prelude = [], ""
    tokens = MarkdownIt().parse(path.read_text("utf-8"))
    for before, token in zip([None, *tokens], tokens, strict=False):
        if token.type == "inline" and before.tag == "h2":
            programs.append(Program(f"{path.stem}: {token.content}"))
        elif token.type == "inline" and programs:
            key, _, value = token.content.partition(": ")
            programs[-1].notes[key] = value
        elif token.type == "fence" and not programs:
            prelude = token.content
        elif token.type == "fence":
            name = token.info.removeprefix("python").strip()
            if name == "driver":
                programs[-1].driver = token.content
            else:
                assert (name or "main.py") not in programs[-1].files, programs[-1].name
                programs[-1].files[name or "main.py"] = token.content if name else prelude + token.content
    return programs


def every_program():
    return [program for path in sorted(FOLDER.glob("*.md")) for program in read(path)]
