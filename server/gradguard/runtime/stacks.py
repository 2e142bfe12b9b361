"""Where in the user's code something happened."""

from __future__ import annotations

import os
import sys
import sysconfig
from functools import cache
from pathlib import PurePath
from types import CodeType, FrameType, FunctionType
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
