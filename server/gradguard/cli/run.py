"""`gradguard run`: runs a program, and names the write if its backward fails."""

from __future__ import annotations

import argparse
import os
import sys


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] [--silent-writes] (SCRIPT | -m MODULE) [ARG ...]"
    parser.add_argument(
        "--silent-writes",
        action="store_true",
        help="also report writes that PyTorch does not notice (.data, NumPy, fused optimizers); slower",
    )
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module, as `python -m` does")
    parser.add_argument(
        "program", nargs=argparse.REMAINDER, metavar="SCRIPT", help="the script or module, then its own arguments"
    )


def main(args: argparse.Namespace) -> int:
    from gradguard.runtime.launch import run_program

    words = args.program[1:] if args.program[:1] == ["--"] else args.program
    if not words:
        print("gradguard run: name a script, or a module after -m", file=sys.stderr)
        return 2
    target, *arguments = words
    if not args.is_module and not os.access(target, os.R_OK):
        print(f"gradguard run: cannot open {target}: no such file, or it is not readable", file=sys.stderr)
        return 2
    return run_program(target, arguments, is_module=args.is_module, silent_writes=args.silent_writes)
