"""The command line. Each command is a module with `add_arguments` and `main`, imported only when it is asked for."""

from __future__ import annotations

import argparse
import importlib
import io
import os
import sys
import traceback
from collections.abc import Sequence

from gradguard import __version__
from gradguard.cli import windows

_COMMANDS = {
    "check": "find in-place writes that break the backward pass, without running the code",
    "why": "say whether the write, step or backward on one line fails, is safe, or is not known to be either",
    "coverage": "list the backward calls, and whether a launch was followed to each",
    "explain": "explain a rule, or an error that PyTorch raised",
    "run": "run a script and name the write behind its error",
    "clean": "remove the results that are kept on disk",
    "server": "speak the Language Server Protocol on standard input and output",
}
CLEAN, FINDINGS, COULD_NOT_RUN = 0, 1, 2
_INTERRUPTED, _PIPE_CLOSED = 130, 141  # what a shell reports for SIGINT and SIGPIPE


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    name = _overview().parse_args(words[:1]).command
    if name == "run":
        # The user's script owns the streams and the signals.
        return _run(name, words[1:])
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=windows.output_encoding(), errors="backslashreplace")
    try:
        status = windows.on_a_deep_stack(lambda: _run(name, words[1:]))
        if not sys.stdout.closed:
            sys.stdout.flush()
    except KeyboardInterrupt:
        windows.abandon_work(_INTERRUPTED)
        return _INTERRUPTED
    except OSError as error:
        _discard_output()
        if windows.is_closed_pipe(error):
            return _PIPE_CLOSED
        print(f"gradguard: {error}", file=sys.stderr)
        return COULD_NOT_RUN
    except Exception:
        # Python's own status, 1, would read as "there are findings".
        traceback.print_exc()
        return COULD_NOT_RUN
    return status


def _discard_output() -> None:
    """Else Python complains when it flushes the stream again on exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _run(name: str, words: list[str]) -> int:
    command = importlib.import_module(f"gradguard.cli.{name}")
    summary = _COMMANDS[name]
    description = f"{summary[0].upper()}{summary[1:]}."
    parser = argparse.ArgumentParser(f"gradguard {name}", description=description, allow_abbrev=False)
    command.add_arguments(parser)
    # Intermixed parsing lets flags stand between paths, but loses a `--`.
    parse = parser.parse_intermixed_args if name in ("check", "coverage") and "--" not in words else parser.parse_args
    args = parse(words)
    if "paths" in args:
        args.paths = windows.expanded(args.paths)
    return int(command.main(args))


def _overview() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "gradguard",
        description="Finds the in-place writes that break PyTorch's backward pass.",
        epilog="`gradguard COMMAND --help` lists a command's options.",
        allow_abbrev=False,
    )
    parser.add_argument("-V", "--version", action="version", version=f"gradguard {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="{" + ",".join(_COMMANDS) + "}")
    for name, summary in _COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser
