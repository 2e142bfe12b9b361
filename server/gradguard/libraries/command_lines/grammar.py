"""What every parser of command lines does: match words to the parameters that a script declares."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from gradguard.interpreter.machine import Machine
from gradguard.interpreter.sequences import Sequence
from gradguard.interpreter.values import NONE, Const, Option, Value, constant
from gradguard.libraries import priors
from gradguard.libraries.invocation import Alternative, Spelling, invocation_of
from gradguard.libraries.python.blanks import Blank
from gradguard.libraries.python.constants import text_of
from gradguard.libraries.python.files import offer_files
from gradguard.libraries.python.process import argv, is_placeholder

Convert = Callable[[Machine, Value], Value]
_NEGATIVE_NUMBER = re.compile(r"-\.?\d")


@dataclass(eq=False)
class Parameter:
    name: str
    flags: tuple[str, ...] = ()  # none for a positional argument
    count: int | str | None = None  # of its values, as argparse's `nargs`; "..." takes the rest
    default: Value = NONE
    required: bool = False
    choices: list[Value] = field(default_factory=list)
    convert: Convert | None = None
    switches: dict[str, Value] = field(default_factory=dict)  # what each of its flags gives without a value
    repeats: bool = False  # each use adds to a list
    is_command: bool = False  # a subcommand, which takes the rest of the line

    @property
    def label(self) -> str:
        return max(self.flags, key=len) if self.flags else self.name

    @property
    def is_list(self) -> bool:
        return self.count not in (None, "?", 0)


class Use(NamedTuple):
    parameter: Parameter
    flag: str
    words: list[str]


class Match(NamedTuple):
    uses: list[Use]
    unknown: list[str]


def command_line(m: Machine) -> list[str]:
    return words_of(argv(m))[1:]


def words_of(listed: Value) -> list[str]:
    items = listed.items if isinstance(listed, Sequence) else []
    return [word if (word := text_of(item)) is not None else "<unknown>" for item in items]


def is_flag(word: str) -> bool:
    return word.startswith("-") and len(word) > 1 and not _NEGATIVE_NUMBER.match(word) and " " not in word.split("=")[0]


def match(m: Machine, parameters: list[Parameter], words: list[str], abbreviates: bool = False) -> Match:
    by_flag = {flag: parameter for parameter in parameters for flag in parameter.flags}
    positional = [parameter for parameter in parameters if not parameter.flags]
    command = next((parameter for parameter in positional if parameter.is_command), None)
    takes_rest = any(parameter.count == "..." for parameter in positional)
    found, loose, pending = Match([], []), list[str](), list(words)
    while pending:
        word = pending.pop(0)
        if word == "--":
            loose, pending = loose + pending, []
        elif not is_flag(word):
            if command and len(loose) >= positional.index(command):
                found.uses.append(Use(command, "", [word, *pending]))
                break
            loose.append(word)
        elif named := _flag_in(word, by_flag, abbreviates):
            flag, joined = named
            if joined and not word.startswith("--") and by_flag[flag].count == 0:
                pending.insert(0, f"-{joined}")  # `-xy` is `-x -y`
                joined = None
            found.uses.append(Use(by_flag[flag], flag, _take(m, by_flag[flag], joined, pending)))
        else:
            (loose if takes_rest and loose else found.unknown).append(word)
            while pending and not is_flag(pending[0]) and not positional:
                found.unknown.append(pending.pop(0))
    _share(found, [parameter for parameter in positional if not parameter.is_command], loose)
    return found


def _flag_in(word: str, by_flag: dict[str, Parameter], abbreviates: bool) -> tuple[str, str | None] | None:
    name, equals, value = word.partition("=")
    longer = [flag for flag in by_flag if abbreviates and name.startswith("--") and flag.startswith(name)]
    if name in by_flag or len({by_flag[flag] for flag in longer}) == 1:
        return name if name in by_flag else longer[0], value if equals else None
    return (word[:2], word[2:]) if word[:2] in by_flag and word[1] != "-" else None


def _bounds(parameter: Parameter, available: int) -> tuple[int, int]:
    count = parameter.count
    if isinstance(count, str):
        return int(count == "+"), 1 if count == "?" else available
    return (1, 1) if count is None else (count, count)


def _take(m: Machine, parameter: Parameter, joined: str | None, pending: list[str]) -> list[str]:
    if joined is not None:
        return [joined]
    least, most = _bounds(parameter, len(pending))
    taken: list[str] = []
    while pending and len(taken) < most and (parameter.count == "..." or not is_flag(pending[0])):
        taken.append(pending.pop(0))
    if len(taken) < least:
        invocation_of(m).complain(f"`{parameter.label}` needs {'a value' if least == 1 else f'{least} values'}")
    return taken + [f"<{parameter.name}>"] * (least - len(taken))


def _share(found: Match, positional: list[Parameter], words: list[str]) -> None:
    for number, parameter in enumerate(positional):
        least, most = _bounds(parameter, len(words))
        spare = len(words) - sum(_bounds(later, 0)[0] for later in positional[number + 1 :])
        taken = max(least, min(most, spare))
        if 0 < taken <= len(words):
            found.uses.append(Use(parameter, "", words[:taken]))
            words = words[taken:]
    found.unknown.extend(words)


def as_option(value: Value, name: str) -> Value:
    return Option(value.value, name) if isinstance(value, Const) else value


def converted(m: Machine, parameter: Parameter, value: Value) -> Value:
    return as_option(parameter.convert(m, value).now(m) if parameter.convert else value, parameter.name)


def value_of(m: Machine, use: Use) -> Value:
    parameter = use.parameter
    if not use.words and use.flag in parameter.switches:
        return as_option(parameter.switches[use.flag], parameter.name)
    values = [_word_value(m, parameter, word) for word in use.words]
    return Sequence(m, values) if parameter.is_list else values[-1] if values else NONE


def _word_value(m: Machine, parameter: Parameter, word: str) -> Value:
    if is_placeholder(word):
        return _blank(m, parameter, Spelling(parameter.name, (parameter.label,)) if parameter.flags else None)
    value = converted(m, parameter, Option(word, parameter.name))
    allowed = [choice.value for choice in parameter.choices if isinstance(choice, Const)]
    if isinstance(value, Const) and allowed and len(allowed) == len(parameter.choices) and value.value not in allowed:
        listed = ", ".join(map(str, allowed))
        invocation_of(m).complain(f"`{word}` is not a choice of `{parameter.label}`; choose from {listed}")
    return value


def _blank(m: Machine, parameter: Parameter, spelling: Spelling | None) -> Value:
    if spelling is None:
        return m.plain()
    return converted(m, parameter, Blank(spelling))


def read(m: Machine, parameters: list[Parameter], found: Match) -> dict[str, Value]:
    """Each parameter's value. Notes what is missing, and what else each could have been."""
    values: dict[str, Value] = {}
    for use in found.uses:
        if not use.parameter.is_command:
            value, old = value_of(m, use), values.get(use.parameter.name)
            if use.parameter.repeats:
                value = Sequence(m, [*(old.parts() if old else ()), value])
            values[use.parameter.name] = value
    given = {use.parameter: use for use in found.uses}
    skipped: tuple[str, ...] = ()
    for parameter in parameters:
        # A positional argument can only be added to a command line that leaves it out.
        before = (parameter.label,) if parameter.flags else None if parameter in given else skipped
        spelling = None if before is None else Spelling(parameter.name, before)
        if parameter not in given and parameter.required:
            invocation_of(m).complain(f"`{parameter.label}` is required")
            blank = _blank(m, parameter, spelling)
            values.setdefault(parameter.name, Sequence(m, [blank]) if parameter.is_list else blank)
        values.setdefault(parameter.name, as_option(parameter.default, parameter.name))
        if spelling is not None:
            _offer(m, parameter, spelling, values[parameter.name], given.get(parameter))
            skipped += () if parameter.flags else (f"<{parameter.name}>",)
    return values


def _offer(m: Machine, parameter: Parameter, spelling: Spelling, value: Value, use: Use | None) -> None:
    invocation, current = invocation_of(m), constant(value, ...)
    longest = {parameter.switches[flag]: flag for flag in sorted(parameter.switches, key=len)}
    for switched, flag in longest.items():
        if constant(switched, flag) != current:
            invocation.offer(Alternative(parameter.name, (flag,)))
    if parameter.count == 0 or parameter.count == "...":
        return
    for choice in parameter.choices:
        if isinstance(choice, Const) and choice.value not in (current, None):
            invocation.offer(spelling.selecting(choice.value)._replace(is_needed=parameter.required and not use))
    if parameter.choices:
        return
    invocation.spellings[parameter.name] = spelling
    if written := use.words[-1] if use and use.words else text_of(parameter.default):
        invocation.texts[parameter.name] = written
    if isinstance(current, bool):
        if all(constant(switched) is current for switched in parameter.switches.values()):
            _offer_opposite(m, parameter, spelling, current)
    elif current in (None, "") and not parameter.is_list and priors.names_configuration_file(parameter.name):
        offer_files(m, spelling, "", "", (".yaml", ".yml", ".json", ".toml", ".py"))


def _offer_opposite(m: Machine, parameter: Parameter, spelling: Spelling, current: bool) -> None:
    """With `type=bool`, only an empty word is false."""
    for word in (str(not current), "") if current else ("True",):
        if constant(m.isolated(partial(converted, m, parameter, Const(word)))) is (not current):
            invocation_of(m).offer(spelling.selecting(word))
            return


def refuse_unknown(m: Machine, words: list[str]) -> None:
    for word in [word for word in words if is_flag(word)] or words:
        if not is_placeholder(word.partition("=")[0]):
            invocation_of(m).complain(f"`{word.partition('=')[0]}` is not one of its arguments")
