"""Turns an IPython cell into Python, with all of its Python on the same lines and columns."""

from __future__ import annotations

import re

from gradguard.source.text import parses

_CELL_MAGIC = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]*%%(\w+).*")
_RUNS_ITS_BODY = frozenset({"time", "timeit", "capture", "prun", "debug", "memit", "wandb"})
_PROMPT = re.compile(r"[ \t]*(?:>>>|In \[\d+\]:)(?: |$)")
_SESSION = re.compile(rf"(?:[ \t]*(?:#.*)?\n)*{_PROMPT.pattern}")
_CONTINUATION = re.compile(r"[ \t]*\.{3,}:?(?: |$)")
# IPython's `%lsmagic` and its shell aliases, then the magics of common extensions. Each works without its `%`.
_AUTOMAGICS = (
    "alias|alias_magic|autoawait|autocall|automagic|bookmark|cat|cd|code_wrap|colors|conda|config|cp|debug|dhist|dirs"
    "|doctest_mode|ed|edit|env|gui|hist|history|killbgscripts|ldir|less|lf|lk|ll|load|load_ext|loadpy|logoff|logon"
    "|logstart|logstate|logstop|ls|lsmagic|lx|macro|magic|mamba|man|matplotlib|micromamba|mkdir|more|mv|notebook|page"
    "|pastebin|pdb|pdef|pdoc|pfile|pinfo|pinfo2|pip|popd|pprint|precision|prun|psearch|psource|pushd|pwd|pycat|pylab"
    "|quickref|recall|rehashx|reload_ext|rep|rerun|reset|reset_selective|rm|rmdir|run|save|sc|set_env|sx|system|tb"
    "|time|timeit|unalias|unload_ext|uv|who|who_ls|whos|xdel|xmode"
    "|aimport|autoreload|store|tensorboard"
)
_MAGIC = re.compile(
    rf"""[ \t]*
    (?: (?P<timer>%time[ \t]+) | [%!?] | [\w.*]+\?\??[ \t]*$
      | (?P<auto>{_AUTOMAGICS})[ \t]+(?!(?:if|in|is|and|or|not)\b|[-/]+=)(?=[\w/~.$"'%-])(?!%[ =])
    ) (?P<rest>(?:.*\\\n)*.*)""",
    re.MULTILINE | re.VERBOSE,
)
_ASSIGNED_MAGIC = re.compile(r"[ \t]*[%!]")
_TOKEN = re.compile(
    r"""\#.* | \\\n | [()\[\]{}\n] | [-+*/%&|^@<>=!:]?=
    | '''(?s:\\.|[^\\])*?(?:'''|\Z) | \"\"\"(?s:\\.|[^\\])*?(?:\"\"\"|\Z)
    | '(?s:\\.|[^\\'\n])*'? | "(?s:\\.|[^\\"\n])*"?""",
    re.VERBOSE,
)


def without_magics(cell: str) -> str:
    if magic := _CELL_MAGIC.match(cell):
        if magic[1] not in _RUNS_ITS_BODY:
            return blank(cell)
        cell = blank(magic[0]) + cell[magic.end() :]
    if _SESSION.match(cell):
        cell = _without_prompts(cell)
    pieces, start = [], 0
    while start < len(cell):
        end, is_assigned = (start, False) if _MAGIC.match(cell, start) else _python_part(cell, start)
        if (is_assigned or end == start) and (magic := _MAGIC.match(cell, end)):
            pieces.append(_stand_in(cell[start:end], magic))
            start = magic.end()
        else:
            pieces.append(cell[start:end])
            start = end
    return "".join(pieces)


def blank(text: str) -> str:
    return "\n" * text.count("\n")


def _without_prompts(session: str) -> str:
    """A pasted session. Its prompts become indentation. The lines without one are output, unless they are Python."""
    lines = [(_PROMPT.match(line) or _CONTINUATION.match(line), line) for line in session.split("\n")]
    code = [" " * prompt.end() + line[prompt.end() :] if prompt else line for prompt, line in lines]
    if parses("\n".join(["if True:", *code])):
        return "\n".join(code)
    return "\n".join(line if prompt else "" for line, (prompt, _) in zip(code, lines, strict=True))


def _python_part(text: str, start: int) -> tuple[int, bool]:
    """Where a statement ends, or else where the magic starts whose result it assigns.

    A `%` or `!` inside brackets or a string is not a magic.
    """
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if depth <= 0 and token[0] == "\n":
            return token.end(), False
        if depth <= 0 and token[0] == "=" and _ASSIGNED_MAGIC.match(text, token.end()):
            return token.end(), True
    return len(text), False


def _stand_in(assignment: str, magic: re.Match[str]) -> str:
    start = assignment + magic[0][: len(magic[0]) - len(magic[0].lstrip())]
    if magic["timer"] or magic["auto"] == "time":
        timed = (start if assignment else f"{start}0;").ljust(len(assignment) + magic.start("rest") - magic.start())
        if parses((timed + magic["rest"]).lstrip()):
            return timed + magic["rest"]
    return start + ("get_ipython()" if assignment else "pass") + blank(magic[0])
