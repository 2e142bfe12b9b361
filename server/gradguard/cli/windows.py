"""What a POSIX system or its shell does for a program, and Windows does not."""

from __future__ import annotations

import contextlib
import errno
import glob
import os
import sys
import threading
from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")

IS_WINDOWS = os.name == "nt"
# A main thread has 2 MiB there, which Python 3.10 overflows before its recursion limit.
_STACK_BYTES = 128 * 2**20
_SECONDS_TO_NOTICE_CTRL_C = 0.1


def expanded(paths: Iterable[str]) -> list[str]:
    """No name holds `*` or `?` there, but many hold brackets. A pattern that matches nothing stays, to be reported."""
    found = []
    for path in paths:
        is_pattern = IS_WINDOWS and ("*" in path or "?" in path)
        matches = sorted(glob.glob(path.replace("[", "[[]"), recursive=True)) if is_pattern else []
        found += matches or [path]
    return found


def output_encoding() -> str | None:
    """A pipe would get the legacy code page. None leaves the encoding as it is."""
    return "utf-8" if IS_WINDOWS and not os.environ.get("PYTHONIOENCODING") else None


def is_closed_pipe(error: OSError) -> bool:
    return isinstance(error, BrokenPipeError) or (IS_WINDOWS and error.errno == errno.EINVAL and not error.filename)


def on_a_deep_stack(work: Callable[[], T]) -> T:
    """After Ctrl-C the work goes on, so the caller must end the process."""
    if not IS_WINDOWS:
        return work()
    from concurrent.futures import Future

    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except BaseException as error:
            result.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    usual = threading.stack_size(_STACK_BYTES)
    thread.start()
    threading.stack_size(usual)
    while thread.is_alive():
        thread.join(_SECONDS_TO_NOTICE_CTRL_C)
    return result.result()


def abandon_work(status: int) -> None:
    """An ordinary exit would wait for the worker processes."""
    if IS_WINDOWS:
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        os._exit(status)
