"""Where in the user's code something happened."""

from __future__ import annotations

import os
import sys
import sysconfig
from functools import cache
from pathlib import PurePath
from types import CodeType, FrameType, FunctionType, TracebackType
from typing import Any, Literal

Owner = Literal["user", "package", "torch", "python", "gradguard"]

_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
_GRADGUARD = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LAUNCHER = os.path.join(os.path.dirname(__file__), "launch.py")
STAND_IN = "<gradguard>"

Line = tuple[str, int, str]  # path, number, function
Stack = tuple[Line, ...]  # innermost first; the user's lines and those of packages other than torch


@cache
def owner(path: str) -> Owner:
    if path.startswith(_GRADGUARD):
        return "gradguard"
    torch_file = getattr(sys.modules.get("torch"), "__file__", None)
    if torch_file and path.startswith(os.path.dirname(torch_file) + os.sep):
        return "torch"
    if {"site-packages", "dist-packages"}.intersection(PurePath(path).parts):
        return "package"
    return "python" if path.startswith((_STANDARD_LIBRARY, "<frozen ")) else "user"


def capture(frame: FrameType | None) -> Stack:
    lines = []
    while frame is not None:
        code = frame.f_code
        if owner(code.co_filename) in ("user", "package"):
            if code.co_name != STAND_IN:
                lines.append((code.co_filename, frame.f_lineno or 0, code.co_name))
        elif code.co_filename == _LAUNCHER and code.co_name == "run_program":
            break
        frame = frame.f_back
    return tuple(lines)


def _call(function: Any, args: Any, kwargs: Any) -> Any: return function(*args, **kwargs)  # fmt: skip


@cache
def _code_at(path: str, number: int) -> CodeType:
    return _call.__code__.replace(co_filename=path, co_firstlineno=number, co_name=STAND_IN)


def stand_in(frame: FrameType) -> FunctionType:
    """A `(function, args, kwargs)` caller that passes for `frame`.

    Warnings are shown at their caller's line, and filtered by its module, so that caller must not be gradguard.
    """
    return FunctionType(_code_at(frame.f_code.co_filename, frame.f_lineno or 0), frame.f_globals)


def hide_own_frames(error: BaseException | None, seen: frozenset[int] = frozenset()) -> None:
    """Leaves the traceback as it would be without gradguard."""
    if error is None or id(error) in seen:
        return
    seen |= {id(error)}
    kept: list[TracebackType] = []
    entry = error.__traceback__
    while entry is not None:
        code = entry.tb_frame.f_code
        if owner(code.co_filename) != "gradguard" and code.co_name != STAND_IN:
            kept.append(entry)
        elif len(kept) > 1 and kept[-1].tb_frame.f_code.co_name == "handle_torch_function":
            del kept[-2:]  # torch handed the call to the watcher, which then made it again
        entry = entry.tb_next
    for entry, following in zip(kept, [*kept[1:], None], strict=False):
        entry.tb_next = following
    error.__traceback__ = kept[0] if kept else None
    for earlier in {id(each): each for each in (error.__cause__, error.__context__)}.values():
        hide_own_frames(earlier, seen)
