"""Turns an IPython cell into Python, with all of its Python on the same lines and columns."""

from __future__ import annotations

import re

from gradguard.source.text import SourceError, parse_python

_CELL_MAGIC = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]*%%(\w+).*")
_RUNS_ITS_BODY = frozenset({"time", "timeit", "capture", "prun", "debug", "memit", "wandb"})
_AUTOMAGIC = "pip|conda|uv|cd|ls|cat|cp|mv|rm|mkdir|run|env|load_ext|autoreload|matplotlib|tensorboard"
_MAGIC = re.compile(
    rf"""(?P<indent>[ \t]*)
    (?: (?P<targets>[\w(\[][\w.,()\[\] ]*=[ \t]*)? (?P<timer>%time[ \t]+)? (?(timer)|[%!])
      | \? | [\w.*]+\?\??[ \t]*$ | (?:{_AUTOMAGIC})[ \t]+(?!(?:if|in|is|and|or|not)\b|[-/]+=)[\w/~.$"'-]
    ) (?P<rest>(?:.*\\\n)*.*)""",
    re.MULTILINE | re.VERBOSE,
)
_TOKEN = re.compile(
    r"""\#.* | \\\n | [()\[\]{}\n]
    | '''(?s:\\.|[^\\])*?(?:'''|\Z) | \"\"\"(?s:\\.|[^\\])*?(?:\"\"\"|\Z)
    | '(?s:\\.|[^\\'\n])*'? | "(?s:\\.|[^\\"\n])*"?""",
    re.VERBOSE,
)


def without_magics(cell: str) -> str:
    if magic := _CELL_MAGIC.match(cell):
        if magic[1] not in _RUNS_ITS_BODY:
            return blank(cell)
        cell = blank(magic[0]) + cell[magic.end() :]
    pieces, start = [], 0
    while start < len(cell):
        if magic := _MAGIC.match(cell, start):
            end = magic.end()
            pieces.append(_stand_in(magic))
        else:
            end = _end_of_statement(cell, start)
            pieces.append(cell[start:end])
        start = end
    return "".join(pieces)


def blank(text: str) -> str:
    return "\n" * text.count("\n")


def _end_of_statement(text: str, start: int) -> int:
    """A `%` or `!` that starts a line inside brackets or a string is not a magic."""
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if token[0] == "\n" and depth <= 0:
            return token.end()
    return len(text)


def _stand_in(magic: re.Match[str]) -> str:
    indent, targets = magic["indent"], magic["targets"] or ""
    if magic["timer"]:
        timed = (targets or "0;").ljust(len(targets) + len(magic["timer"])) + magic["rest"]
        try:
            parse_python(timed)
        except SourceError:
            pass
        else:
            return indent + timed
    return indent + (f"{targets}get_ipython()" if targets else "pass") + blank(magic[0])
