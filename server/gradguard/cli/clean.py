"""`gradguard clean`."""

from __future__ import annotations

import argparse

from gradguard.analysis.cache.store import Store, cache_home
from gradguard.cli import CLEAN
from gradguard.cli.terminal import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def main(args: argparse.Namespace) -> int:
    store = Store(cache_home())
    count, size = store.clear()
    print(f"Removed {count:,} result{'s' * (count != 1)} ({size / 1e6:.1f} MB) from {printable(str(store.folder))}")
    return CLEAN
