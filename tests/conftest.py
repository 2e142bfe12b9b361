"""Marks for what a test needs of the system, and a cache that is not the user's."""

import os
import shutil

import pytest

NEEDS = {
    "links": ("symbolic links", os.name != "nt"),
    "posix": ("named pipes, signals, file modes, any file name or a POSIX shell", os.name != "nt"),
    "windows": ("Windows", os.name == "nt"),
    "git": ("git", os.name != "nt" or bool(shutil.which("git"))),
}


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADGUARD_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("GRADGUARD_NO_CACHE", raising=False)
        yield


def pytest_configure(config):
    for mark, (what, _) in NEEDS.items():
        config.addinivalue_line("markers", f"{mark}: needs {what}")


def pytest_runtest_setup(item):
    for mark, (what, is_there) in NEEDS.items():
        if item.get_closest_marker(mark) and not is_there:
            pytest.skip(f"needs {what}")
