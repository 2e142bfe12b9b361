"""A launch: a script, its arguments, and the folder that it starts in."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

SETTING, FLAG = "launches", "--launch"
# Programs that start a script, whatever flags of their own come first.
_RUNNER = re.compile(r"<?i?python[\w.]*>?|py|torchrun|accelerate|deepspeed|fabric|colossalai|uv", re.IGNORECASE)
_RUNS_A_SCRIPT = ("torch.distributed.", "accelerate.", "deepspeed.", "debugpy", "pdb", "ipdb", "cProfile")


class Launch(NamedTuple):
    script: Path
    arguments: tuple[str, ...]
    folder: Path
    source: str  # SETTING, FLAG, or where it is written: "scripts/train.sh:12"

    @property
    def is_users(self) -> bool:
        return self.source in (SETTING, FLAG)

    @property
    def text(self) -> str:
        return command_text(self.script, self.arguments, self.folder)


def command_text(script: Path, arguments: Iterable[str], folder: Path) -> str:
    """As a user would type it. A blank, such as `<data>`, is left bare."""
    words = [Path(os.path.relpath(script, folder)).as_posix(), *arguments]
    return " ".join(word if re.fullmatch(r"[\w@%+=:,./<>~-]+", word) else shlex.quote(word) for word in words)


class Target(NamedTuple):
    names: tuple[str, ...]  # the files that it could be, from the working directory
    arguments: tuple[str, ...]

    def launch_in(self, folders: Iterable[Path], source: str) -> Launch | None:
        for folder in folders:
            for name in self.names:
                if os.path.isfile(script := Path(os.path.normpath(folder / name))):
                    return Launch(script, self.arguments, folder, source)
        return None


def target_of(words: list[str]) -> Target | None:
    """What a command runs, behind `python`, `torchrun`, `accelerate launch` and their kin."""
    has_runner = False
    for position, word in enumerate(words):
        if word.endswith(".py") and not word.startswith("-") and (has_runner or position == 0):
            return Target((word,), tuple(words[position + 1 :]))
        follows_module_flag = position > 0 and words[position - 1] in ("-m", "--module")
        if follows_module_flag and (has_runner or position == 1) and not word.startswith(_RUNS_A_SCRIPT):
            stem = word.replace(".", "/")
            names = (f"{top}{stem}{end}" for top in ("", "src/") for end in (".py", "/__main__.py"))
            return Target(tuple(names), tuple(words[position + 1 :]))
        has_runner = has_runner or bool(_RUNNER.fullmatch(word.rpartition("/")[2].removesuffix(".exe")))
    return None


def parse_launch(text: str, folder: Path, source: str) -> Launch:
    """The user's own. Raises ValueError, whose message says what is wrong with it."""
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""  # a backslash separates folders on Windows
    try:
        words = list(lexer)
    except ValueError:
        raise ValueError("has a quote that is not closed") from None
    if words[:1] == ["cd"] and words[2:3] == ["&&"]:
        if not os.path.isdir(folder := Path(os.path.normpath(folder / words[1]))):
            raise ValueError(f"changes to `{words[1]}`, which is not a folder")
        words = words[3:]
    while words and re.match(r"\w+=", words[0]):
        words.pop(0)
    target = target_of(words)
    if target is None:
        raise ValueError('names no script; write it as "train.py --flag value" or "python -m package.train"')
    launch = target.launch_in([folder], source)
    if launch is None:
        raise ValueError(f"names `{target.names[0]}`, which is not a file in {folder}")
    return launch
