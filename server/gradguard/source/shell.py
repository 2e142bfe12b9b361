"""The commands in a shell script, a Makefile or a page of documentation. Only plain variables are worked out."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from gradguard.limits import LIMITS

_SUBSTITUTION = r"\$\((?:[^()\n]|\((?:[^()\n]|\([^()\n]*\))*\))*\)|`[^`\n]*`"
_PLACEHOLDER = r"<[\w/][^<>\n]*>"
_WORD = rf"""(?:{_SUBSTITUTION}|\$\{{[^}}\n]*\}}|{_PLACEHOLDER}|"(?:\\.|[^"\\])*"|'[^']*'|\\.|[^\s;|&<>()"'])+"""
_TOKEN = re.compile(rf"(?P<skip>#.*|\d?(?:>>?|<(?![\w/][^<>\n]*>))&?\s*[^\s;|&]*)|(?P<word>{_WORD})|(?P<end>[;|&\n])")
_EXPANSION = re.compile(
    rf"""(?P<quoted>(?<![^\s=])'[^']*')|(?P<command>{_SUBSTITUTION})|(?P<blank>{_PLACEHOLDER})"""
    r"|\$(?P<bare>[A-Za-z_]\w*|[\d@*])|\$\{(?P<name>\w+|[@*])(?::?[-=](?P<default>[^}]*)|(?P<edit>[^}]*))\}"
)
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_ARRAY = re.compile(r"^([ \t]*\w+)=\(([^()]*)\)", re.MULTILINE)
_KEYWORDS = frozenset({"do", "then", "else", "{", "export", "local", "readonly", "time", "exec", "nohup"})
_SPECIAL = frozenset("$`<\"'\\")
UNKNOWN = "<unknown>"


class Command(NamedTuple):
    words: list[str]
    line: int


def commands(text: str, arguments: list[str] | None = None) -> Iterator[Command]:
    """`arguments` are `$0`, `$1` and so on. A command in a `for` loop comes once for each of its values."""
    variables = {str(number): word for number, word in enumerate(arguments or ())}
    variables["PWD"] = "."
    loops: dict[str, list[str]] = {}
    for raw, line in _raw_commands(_ARRAY.sub(_array_as_text, text)):
        while raw and raw[0] in _KEYWORDS:
            raw.pop(0)
        while raw and (assignment := _ASSIGNMENT.fullmatch(raw[0])):
            variables[assignment[1]] = " ".join(_expand(assignment[2], variables))[: LIMITS.text]
            raw.pop(0)
        if len(raw) > 3 and raw[0] == "for" and raw[2] == "in":
            loops[raw[1]] = [word for part in raw[3:] for word in _expand(part, variables)] or [UNKNOWN]
            variables[raw[1]] = loops[raw[1]][0]
        elif raw == ["done"] and loops:
            loops.popitem()
        elif raw:
            others = [{name: value} for name, values in loops.items() for value in values[1 : LIMITS.repeats]]
            for changed in ({}, *others):
                yield Command([word for part in raw for word in _expand(part, variables | changed)], line)


def _array_as_text(array: re.Match[str]) -> str:
    items = re.sub(r"(?<!\S)#.*|[\"']", "", array[2])
    return f'{array[1]}="{items}"'


def _raw_commands(text: str) -> Iterator[tuple[list[str], int]]:
    words: list[str] = []
    line = first = 1
    # A form feed stands for a joined line, so that lines are still counted.
    text, position = re.sub(r"\\[ \t]*\n", "\f", text) + "\n", 0
    for token in _TOKEN.finditer(text):
        line += text.count("\n", position, token.start()) + text.count("\f", position, token.start())
        position = token.start()
        if token["word"]:
            first = first if words else line
            words.append(token["word"].replace("\f", " "))
        elif token["end"] and words:
            yield words, first
            words = []


def _expand(word: str, variables: dict[str, str]) -> list[str]:
    def value(found: re.Match[str]) -> str:
        if found["quoted"] or found["blank"]:
            return found["quoted"] or re.sub(r"[\s'\"]+", "_", found["blank"])
        if command := found["command"]:
            is_own_folder = "dirname" in command and ("$0" in command or "BASH_SOURCE" in command)
            folder = variables.get("0", "").rpartition("/")[0] or "."
            return folder if is_own_folder else "." if command.strip("$()`") == "pwd" else UNKNOWN
        name = found["bare"] or found["name"]
        if name in ("@", "*"):
            start = int(found["edit"][1:]) if re.fullmatch(r":\d", found["edit"] or "") else 1
            return " ".join(word for key, word in variables.items() if key.isdigit() and int(key) >= start)
        if found["edit"] in (None, "", "[@]", "[*]") and name in variables:
            return variables[name]
        return f"<{name}>" if found["default"] is None else _EXPANSION.sub(value, found["default"])

    if _SPECIAL.isdisjoint(word):
        return word.split()
    # A quoted list still gives several words.
    word = word[1:-1] if re.fullmatch(r'"\$(@|\{@[^}]*\}|\{\w+\[@\]\})"', word) else word
    expanded = _EXPANSION.sub(value, word)
    if not any(mark in expanded for mark in "\"'\\"):
        return expanded.split()
    try:
        return shlex.split(expanded)
    except ValueError:
        return [UNKNOWN]


def makefile_as_shell(text: str) -> str:
    text = re.sub(r"\$\((\w+)\)", r"${\1}", text).replace("$$", "$")
    text = re.sub(r"^(\w+)[ \t]*[:?]?=[ \t]*((?:\\\n|[^\n\"#])*)$", r'\1="\2"', text, flags=re.MULTILINE)
    return re.sub(r"^\t[@+-]+", "\t", text, flags=re.MULTILINE)


def page_as_shell(text: str) -> str:
    """Keeps the lines, and the code spans, that could be commands. Lines stay where they are."""
    kept, continues = [], False
    for line in text.split("\n"):
        if not continues:
            line = "; ".join(re.findall(r"`+([^`]+)`+", line)) or line
            line = re.sub(r"^[\s>]*(\$ |[!%] ?)?", "", line)
        # `[--flag]` is optional, and `[path to data]` is a blank.
        line = re.sub(r"(?<!\S)\[-[^\]]*\]", "", line)
        line = re.sub(r"(?<!\S)\[([A-Za-z][^\],]*)\]", r"<\1>", line)
        is_prose = not continues and not re.match(r"\w+=|(export|cd|for|done)\b|.*(\.py|\.sh|-m |\\\s*$)", line)
        is_balanced = line.count("'") % 2 == 0 and line.count('"') % 2 == 0
        kept.append("" if is_prose or not is_balanced else line)
        continues = kept[-1].rstrip().endswith("\\")
    return "\n".join(kept)
