"""Lightning and Accelerate are not needed. Where one is installed, it confirms its programs too."""

import importlib.util

import pytest

from tests.wrappers.harness import assert_confirmed, assert_marks


@pytest.fixture
def judge(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def check(text, package="torch"):
        if importlib.util.find_spec(package):
            assert_confirmed(text)
        assert_marks(tmp_path, text)

    return check
