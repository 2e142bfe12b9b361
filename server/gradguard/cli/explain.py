"""`gradguard explain`: a rule's page of the manual, or the meaning and the suspects of a pasted error."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import sys
import textwrap
from pathlib import Path

from gradguard.cli.terminal import complain, printable
from gradguard.rules import RULES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "rule",
        nargs="?",
        metavar="RULE",
        help="a rule's name; without it, reads an error from standard input and searches this project for its cause",
    )


def main(args: argparse.Namespace) -> int:
    if args.rule in (None, "-"):
        return _explain_pasted()
    if args.rule not in RULES:
        complain(f"there is no rule named {args.rule!r}; the rules are {', '.join(RULES)}")
        return 2
    print(RULES[args.rule].markdown, end="")
    return 0


def _explain_pasted() -> int:
    from gradguard.cli.projects import ProjectFinder
    from gradguard.explain import explain_error, read_error
    from gradguard.source.settings import SettingsError, load_settings

    if sys.stdin.isatty():
        end = "Ctrl-Z and Enter" if os.name == "nt" else "Ctrl-D"
        print(f"Paste PyTorch's error with its traceback, then press {end} on an empty line.", file=sys.stderr)
    data = sys.stdin.buffer.read()
    # PowerShell redirects to UTF-16.
    text = data.decode(json.detect_encoding(data), errors="replace")
    if read_error(text) is None:
        complain(
            "standard input holds none of PyTorch's errors about in-place writes, freed graphs or missing gradients"
        )
        return 2
    finder = ProjectFinder(lambda root: load_settings(root, RULES), None, force_exclude=False)
    try:
        project = finder.project_of(Path.cwd())
    except SettingsError as error:
        complain(str(error))
        return 2
    for line in explain_error(project.open(), text, markdown=False).rstrip("\n").split("\n"):
        print(_wrapped(printable(line)) if sys.stdout.isatty() else printable(line))
    return 0


def _wrapped(line: str) -> str:
    indent = {"- ": "  ", "  ": "   "}.get(line[:2], "")
    width = min(shutil.get_terminal_size().columns, 100)
    return textwrap.fill(line, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
