"""The findings that a team has accepted for now. Users keep the file, so its format changes only with its version."""

from __future__ import annotations

import ast
import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from gradguard.rules.finding import Finding
from gradguard.source.rewriting import replace_file
from gradguard.source.text import Source, SourceError, parse_python

VERSION = 1
_TEXTS = ("path", "definition", "rule", "code")
SourceOf = Callable[[Path], Source]


class BaselineError(Exception):
    """The message is complete: it names the file and the cause."""


class Known(NamedTuple):
    """What stays of a finding when lines move or the code is formatted."""

    path: Path
    definition: str  # such as "Net.forward"; empty at the top level
    rule: str
    code: str


@dataclass(frozen=True)
class Baseline:
    file: Path
    counts: Counter[Known] = field(default_factory=Counter)
    stored: bytes | None = None  # None: there is no such file yet

    @classmethod
    def read(cls, file: Path, *, may_be_missing: bool = False) -> Baseline:
        """Raises BaselineError."""
        try:
            stored = file.read_bytes()
            return cls(file, _counts_in(json.loads(stored), file.parent), stored)
        except FileNotFoundError:
            if may_be_missing:
                return cls(file)
            cause = "does not exist; `gradguard check --update-baseline` writes it"
        except OSError as error:
            cause = f"cannot be read: {error.strerror}"
        except (ValueError, RecursionError) as error:
            cause = f"is not valid JSON: {error}"
        except BaselineError as error:
            cause = str(error)
        raise BaselineError(f"the baseline {file} {cause}")

    def new_among(self, findings: Sequence[Finding], source: SourceOf) -> list[Finding]:
        """Where there are more of a kind than were accepted, any of them may be the new one, so all are given."""
        kinds = [_known(finding, source) for finding in findings]
        found = Counter(kinds)
        return [it for it, kind in zip(findings, kinds, strict=True) if not kind or found[kind] > self.counts[kind]]

    def gone(self, found: Counter[Known], was_sought: Callable[[Known], bool]) -> Counter[Known]:
        """The accepted findings that a check would have met, if they were still there."""
        missing = (self.counts - found).items()
        return Counter({kind: count for kind, count in missing if was_sought(kind) or not os.path.exists(kind.path)})

    def replaced(self, counts: Counter[Known]) -> Baseline:
        """Writes the file, with a line for each entry so that changes merge. Raises BaselineError."""
        rows = sorted((_relative(kind.path, self.file.parent), *kind[1:], count) for kind, count in counts.items())
        entries = (json.dumps(dict(zip((*_TEXTS, "count"), row, strict=True)), ensure_ascii=False) for row in rows)
        listed = ",".join(f"\n    {entry}" for entry in entries)
        stored = f'{{\n  "version": {VERSION},\n  "findings": [{listed}\n  ]\n}}\n'.encode(errors="backslashreplace")
        try:
            if self.stored is None:
                self.file.write_bytes(stored)
            elif counts != self.counts:
                replace_file(self.file, self.stored, stored)
        except (OSError, SourceError) as error:
            cause = error.message if isinstance(error, SourceError) else error.strerror
            raise BaselineError(f"the baseline {self.file} cannot be written: {cause}") from None
        return Baseline(self.file, counts, stored)


def tally(findings: Iterable[Finding], source: SourceOf) -> Counter[Known]:
    return Counter(filter(None, (_known(finding, source) for finding in findings)))


def _known(finding: Finding, source: SourceOf) -> Known | None:
    """A note fails nothing. If it were accepted, so would be the error that it may become."""
    if finding.severity == "information":
        return None
    place, definition, code = finding.place, "", ""
    with suppress(SourceError):
        text = source(place.path)
        definition = ".".join(_definitions_around(text.parse(), place.line))
        code = "" if finding.rule == "invalid-syntax" else _formatted(text.code(place))
    return Known(Path(os.path.realpath(place.path)), definition, finding.rule, code)


def _definitions_around(tree: ast.Module, line: int) -> list[str]:
    names, pending = [], list[ast.AST](tree.body)
    while pending:
        node = pending.pop()
        if not isinstance(node, ast.stmt) or node.lineno <= line <= (node.end_lineno or 0):
            names += [node.name] if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef) else []
            pending += (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))
    return names


def _formatted(code: str) -> str:
    # An expression that spans lines may owe its brackets to what is around it.
    for candidate in (code, f"({code}\n)"):
        with suppress(SourceError, RecursionError):
            if (tree := parse_python(candidate)).body:
                return ast.unparse(tree)
    return " ".join(code.split())


def _counts_in(document: Any, folder: Path) -> Counter[Known]:
    if not isinstance(document, dict) or "version" not in document:
        raise BaselineError("is some other file: it has no `version`")
    if document["version"] != VERSION:
        raise BaselineError(f"has version {document['version']!r}, and this gradguard reads only {VERSION}; upgrade it")
    if not isinstance(document.get("findings"), list):
        raise BaselineError("is some other file: it has no list of `findings`")
    counts = Counter[Known]()
    for number, entry in enumerate(document["findings"], 1):
        match entry:
            case {
                "path": str(path),
                "definition": str(definition),
                "rule": str(rule),
                "code": str(code),
                "count": int(count),
            } if count > 0 and "\0" not in path:
                # Formatted again, since another Python may have written it.
                formatted = code and _formatted(code)
                counts[Known(Path(os.path.realpath(folder / path)), definition, rule, formatted)] += count
            case _:
                needs = f"the texts {', '.join(f'`{key}`' for key in _TEXTS)} and a `count` of 1 or more"
                raise BaselineError(f"is damaged: entry {number} needs {needs}")
    return counts


def _relative(path: Path, folder: Path) -> str:
    folder = Path(os.path.realpath(folder))
    return Path(os.path.relpath(path, folder) if path.anchor == folder.anchor else path).as_posix()
