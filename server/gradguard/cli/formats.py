"""Findings for programs: JSON, SARIF and GitHub annotations."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

from gradguard import __version__
from gradguard.cli.sources import Position, Sources
from gradguard.cli.terminal import printable
from gradguard.rules import RULES
from gradguard.rules.finding import Finding

_SARIF_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"


def as_json(findings: Sequence[Finding], sources: Sources) -> str:
    entries = [
        {
            "rule": finding.rule,
            "severity": finding.severity,
            "message": finding.message,
            **({"launch": finding.launch} if finding.launch else {}),
            **asdict(sources.position(finding.place)),
            "related": [
                {"role": related.role, "message": related.message, **asdict(sources.position(related.place))}
                for related in finding.related
            ],
        }
        for finding in findings
    ]
    return json.dumps(entries, indent=2) + "\n"


def as_github(findings: Sequence[Finding], sources: Sources) -> str:
    return "".join(_annotation(finding, sources) for finding in findings)


def _annotation(finding: Finding, sources: Sources) -> str:
    position = sources.position(finding.place)
    properties: dict[str, object] = {"title": f"gradguard ({finding.rule})", "file": position.path}
    # A cell's lines are not the file's, and GitHub takes columns only within one line.
    if position.cell is None:
        properties |= {"line": position.line, "endLine": position.end_line}
        if position.line == position.end_line:
            properties |= {"col": position.column, "endColumn": position.end_column}
    listed = ",".join(
        f"{name}={_github_text(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in properties.items()
    )
    lines = [f"{position}: {finding.message}"]
    lines += [f"{sources.position(related.place)}: {related.message}" for related in finding.related]
    level = "notice" if finding.severity == "information" else finding.severity
    return f"::{level} {listed}::{_github_text(chr(10).join(map(printable, lines)))}\n"


def _github_text(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def as_sarif(findings: Sequence[Finding], sources: Sources) -> str:
    rules = [_sarif_rule(name) for name in sorted({finding.rule for finding in findings})]
    run = {
        "tool": {"driver": {"name": "gradguard", "version": __version__, "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "results": [_sarif_result(finding, sources) for finding in findings],
    }
    return json.dumps({"$schema": _SARIF_SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _sarif_rule(name: str) -> dict[str, Any]:
    rule = RULES[name]
    return {
        "id": name,
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": rule.summary},
        "help": {"text": rule.explanation, "markdown": rule.explanation},
    }


def _sarif_result(finding: Finding, sources: Sources) -> dict[str, Any]:
    position = sources.position(finding.place)
    return {
        "ruleId": finding.rule,
        "level": "note" if finding.severity == "information" else finding.severity,
        "message": _sarif_message(finding.message, position),
        "locations": [_sarif_location(position)],
        "relatedLocations": [
            {
                "id": number,
                "message": _sarif_message(related.message, where := sources.position(related.place)),
                **_sarif_location(where),
            }
            for number, related in enumerate(finding.related)
        ],
    }


def _sarif_message(text: str, position: Position) -> dict[str, str]:
    """In SARIF's plain text, braces make placeholders and `[text](target)` makes a link."""
    if position.cell is not None:
        text = f"Cell {position.cell}, line {position.line}: {text}"
    if "](" in text:
        text = text.replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")
    return {"text": text.replace("{", "{{").replace("}", "}}")}


def _sarif_location(position: Position) -> dict[str, Any]:
    path = Path(position.path)
    uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(position.path))
    region = {
        "startLine": position.line,
        "startColumn": position.column,
        "endLine": position.end_line,
        "endColumn": position.end_column,
    }
    # A cell's lines are not the file's, so the message names them.
    region = region if position.cell is None else {"startLine": 1}
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}
