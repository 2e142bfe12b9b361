"""`gradguard server`."""

from __future__ import annotations

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--stdio", action="store_true", help="accepted for the editors that pass it; changes nothing")


def main(args: argparse.Namespace) -> int:
    from gradguard.lsp.server import serve

    return serve()
