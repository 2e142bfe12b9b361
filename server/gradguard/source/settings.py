"""The `[tool.gradguard]` table."""

from __future__ import annotations

import difflib
import re
import sys
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from gradguard.source.launch import SETTING, Launch, parse_launch

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

KEYS = (
    "select",
    "extend-select",
    "ignore",
    "severity",
    "per-file-ignores",
    "exclude",
    "source-roots",
    "torch-version",
    "device",
    SETTING,
    "baseline",
)
DEVICES = ("cpu", "cuda")
SEVERITIES = ("error", "warning", "information")


class SettingsError(Exception):
    """The message is complete: it names the file, the key and the value."""


@dataclass(frozen=True)
class Settings:
    source_roots: tuple[Path, ...] = ()
    torch_version: tuple[int, int] | None = None
    select: frozenset[str] | None = None  # None: every rule
    extend_select: frozenset[str] = frozenset()
    ignore: frozenset[str] = frozenset()
    severity: tuple[tuple[str, Literal["error", "warning", "information"]], ...] = ()
    per_file_ignores: tuple[tuple[str, frozenset[str]], ...] = ()
    exclude: tuple[str, ...] = ()
    folder: Path | None = None  # what the patterns are relative to
    device: str | None = None  # where the code runs, if it leaves that to the machine
    launches: tuple[Launch, ...] = ()
    baseline: Path | None = None  # the file of accepted findings

    def reports(self, rule: str, path: Path) -> bool:
        if rule in self.ignore or (self.select is not None and rule not in self.select | self.extend_select):
            return False
        return not any(rule in rules and self._matches((pattern,), path) for pattern, rules in self.per_file_ignores)

    def excludes(self, path: Path, *, is_folder: bool = False) -> bool:
        return bool(self.exclude) and self._matches(self.exclude, path, "/" * is_folder)

    def _matches(self, patterns: tuple[str, ...], path: Path, suffix: str = "") -> bool:
        if self.folder is None or self.folder not in path.parents:
            return False
        return compile_patterns(patterns).match_file(path.relative_to(self.folder).as_posix() + suffix)


@cache
def compile_patterns(patterns: tuple[str, ...]) -> GitIgnoreSpec:
    """Raises ValueError."""
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(patterns)


def load_settings(folder: Path, rules: Collection[str]) -> Settings:
    """From the nearest pyproject.toml, in or above the folder, that has our table. Raises SettingsError."""
    for parent in (folder, *folder.parents):
        path = parent / "pyproject.toml"
        try:
            if (table := _read_table(path)) is not None:
                return parse_settings(table, rules, Settings(folder=parent))
        except SettingsError as error:
            raise SettingsError(f"{path}: {error}") from None
    return Settings(folder=folder)


def _read_table(path: Path) -> Any:
    try:
        # Another tool's file, such as a template, need not be valid. Without its nulls, UTF-16 shows the name too.
        if not path.is_file() or b"gradguard" not in path.read_bytes().replace(b"\0", b""):
            return None
        if sys.version_info >= (3, 11):
            import tomllib
        else:
            import tomli as tomllib
        tools = tomllib.loads(path.read_text("utf-8-sig")).get("tool")
    except OSError as error:
        raise SettingsError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError("not valid UTF-8, the only encoding that TOML allows; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"not valid TOML: {error}") from None
    return tools.get("gradguard") if isinstance(tools, dict) else None


def parse_settings(table: object, rules: Collection[str], base: Settings) -> Settings:
    """`base`, with the keys that the table gives replaced. Raises SettingsError."""
    changes: dict[str, Any] = {}
    for key, value in _table("tool.gradguard", table).items():
        _choice("tool.gradguard", "setting", key, KEYS)
        changes[key.replace("-", "_")] = _value(key, value, rules, base.folder or Path.cwd())
    return replace(base, **changes)


def _value(key: str, value: object, rules: Collection[str], folder: Path) -> object:
    match key:
        case "select" | "extend-select" | "ignore":
            return _rules(key, value, rules)
        case "severity":
            return tuple(
                (_choice(key, "rule", rule, rules), _choice(f"{key}.{rule}", "severity", level, SEVERITIES))
                for rule, level in _table(key, value).items()
            )
        case "per-file-ignores":
            return tuple(
                (_pattern(key, pattern), _rules(f'{key}."{pattern}"', names, rules))
                for pattern, names in _table(key, value).items()
            )
        case "exclude":
            return tuple(_pattern(key, pattern) for pattern in _strings(key, value))
        case "source-roots":
            return tuple(_folder(key, folder, name) for name in _strings(key, value))
        case "launches":
            return parse_launches(_strings(key, value), folder, SETTING)
        case "baseline":
            if not isinstance(value, str) or not value or "\0" in value:
                raise SettingsError(f"`{key}` must be the name of a file, not {value!r}")
            return (folder / value).resolve()
        case "device":
            return _choice(key, "device", value, DEVICES)
        case _:
            # Unquoted, 2.10 would be read as the number 2.1.
            if not isinstance(value, str) or not (version := parse_version(value)):
                raise SettingsError(f'`{key}` must be a version in quotes, such as "2.10", not {value!r}')
            return version


def parse_launches(texts: Iterable[str], folder: Path, source: str) -> tuple[Launch, ...]:
    """Raises SettingsError."""
    launches = []
    for text in texts:
        try:
            launches.append(parse_launch(text, folder, source))
        except ValueError as error:
            raise SettingsError(f"`{text}` in `{source}` {error}") from None
    return tuple(launches)


def parse_version(text: str) -> tuple[int, int] | None:
    match = re.match(r"(\d{1,4})\.(\d{1,4})", text)
    return (int(match[1]), int(match[2])) if match else None


def _table(key: str, value: object) -> Mapping[str, object]:
    if not isinstance(value, Mapping):
        raise SettingsError(f"`{key}` must be a table, not {value!r}")
    return value


def _strings(key: str, value: object) -> Iterable[str]:
    if not isinstance(value, list | tuple) or not all(isinstance(item, str) for item in value):
        raise SettingsError(f"`{key}` must be a list of strings, not {value!r}")
    return value


def _rules(key: str, value: object, rules: Collection[str]) -> frozenset[str]:
    return frozenset(_choice(key, "rule", name, rules) for name in _strings(key, value))


def _choice(key: str, kind: str, value: object, choices: Collection[str]) -> str:
    if isinstance(value, str) and value in choices:
        return value
    close = difflib.get_close_matches(str(value).lower(), list(choices), 1)
    advice = f"did you mean `{close[0]}`?" if close else f"choose from {', '.join(choices)}"
    raise SettingsError(f"unknown {kind} `{value}` in `{key}`; {advice}")


def _pattern(key: str, pattern: str) -> str:
    anchored = pattern[1:] if pattern.startswith("./") else pattern
    if re.search(r"\\[\w*]", pattern):
        raise SettingsError(f"`{pattern}` in `{key}` has a backslash; separate folders with `/` on every system")
    try:
        compile_patterns((anchored,))
    except (ValueError, re.error):
        raise SettingsError(f"`{pattern}` in `{key}` is not a valid pattern") from None
    return anchored


def _folder(key: str, base: Path, name: str) -> Path:
    if not (base / name).is_dir():
        raise SettingsError(f"`{name}` in `{key}` is not a folder")
    return (base / name).resolve()
