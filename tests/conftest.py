"""Marks for what a test needs of the system."""

import os
import shutil

import pytest

NEEDS = {
    "links": ("symbolic links", os.name != "nt"),
    "posix": ("named pipes, signals, file modes, any file name or a POSIX shell", os.name != "nt"),
    "windows": ("Windows", os.name == "nt"),
    "git": ("git", os.name != "nt" or bool(shutil.which("git"))),
}


def pytest_configure(config):
    for mark, (what, _) in NEEDS.items():
        config.addinivalue_line("markers", f"{mark}: needs {what}")


def pytest_runtest_setup(item):
    for mark, (what, is_there) in NEEDS.items():
        if item.get_closest_marker(mark) and not is_there:
            pytest.skip(f"needs {what}")
