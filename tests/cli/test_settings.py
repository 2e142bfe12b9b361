import pytest

from tests.cli.support import BUG, LEAF_BUG
from tests.cli.test_finding_files import SQUASH, USES_SQUASH


def configure(folder, text):
    folder.write({"saved.py": BUG, "tests/leaf.py": LEAF_BUG, "pyproject.toml": f"[tool.gradguard]\n{text}\n"})


@pytest.mark.parametrize(
    ("text", "flags", "paths"),
    [
        ("", [], ["saved.py", "tests/leaf.py"]),
        ('select = ["leaf-write"]', [], ["tests/leaf.py"]),
        ('ignore = ["leaf-write"]', [], ["saved.py"]),
        ('per-file-ignores = {"tests" = ["leaf-write", "saved-modified"]}', [], ["saved.py"]),
        ('ignore = ["leaf-write"]', ["--select", "leaf-write"], ["tests/leaf.py"]),
        ('ignore = ["leaf-write"]', ["--ignore", "saved-modified"], []),
        ('select = ["leaf-write"]\nextend-select = ["saved-modified"]', [], ["saved.py", "tests/leaf.py"]),
        ('select = ["leaf-write"]', ["--extend-select", "saved-modified"], ["saved.py", "tests/leaf.py"]),
        ('ignore = ["leaf-write"]', ["--extend-select", "leaf-write"], ["saved.py", "tests/leaf.py"]),
        ('extend-select = ["saved-modified"]', ["--select", "leaf-write"], ["tests/leaf.py"]),
    ],
)
def test_rules_are_chosen(folder, text, flags, paths):
    configure(folder, text)
    assert folder.paths(*flags) == paths


def test_severity_decides_the_exit_code(folder):
    configure(folder, 'severity = {saved-modified = "information", leaf-write = "warning"}')
    assert [finding["severity"] for finding in folder.findings()] == ["information", "warning"]
    assert folder.check("saved.py").returncode == 0
    assert folder.check("leaf.py", cwd="tests").returncode == 1
    assert folder.check("--exit-zero").returncode == 0


def test_source_roots_are_searched_for_imports(folder):
    folder.write({"run/train.py": USES_SQUASH, "code/lib/helpers.py": SQUASH, "pyproject.toml": ""})
    assert folder.paths() == []
    folder.write({"pyproject.toml": '[tool.gradguard]\nsource-roots = ["code/lib"]\n'})
    assert folder.paths() == ["run/train.py"]


TWO_FORWARDS = """\
import torch
from torch import nn

model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3)))
x = torch.randn(4, 3)
first = model(x)
second = model(x)
(first + second).sum().backward()
"""


def test_the_torch_version_decides_what_fails(folder):
    for version, paths in [("2.10", ["a.py"]), ("2.12", [])]:
        folder.write({"a.py": TWO_FORWARDS, "pyproject.toml": f'[tool.gradguard]\ntorch-version = "{version}"\n'})
        assert folder.paths() == paths


def test_the_nearest_table_applies_and_other_tools_files_are_passed_over(folder):
    configure(folder, 'ignore = ["saved-modified"]')
    folder.write({"own/a.py": BUG, "own/pyproject.toml": "[tool.gradguard]\n"})
    folder.write({"template/a.py": BUG, "template/pyproject.toml": "name = {{ name }}\n"})
    assert folder.paths() == ["own/a.py", "tests/leaf.py"]


def test_settings_as_windows_editors_save_them(folder):
    configure(folder, "")
    folder.write({"pyproject.toml": '\ufeff[tool.gradguard]\r\n# 试验\r\nexclude = ["tests"]'})
    assert folder.paths() == ["saved.py"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[tool.gradguard]\nper_file_ignores = {}", "`per_file_ignores` in `tool.gradguard`; did you mean `per-file-"),
        ('[tool.gradguard]\nignore = ["leaf-writes"]', "unknown rule `leaf-writes` in `ignore`"),
        ("[tool.gradguard]\nignore = [", "not valid TOML"),
        ("[tool.gradguard]\n".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_wrong_settings_stop_the_run_with_one_line(folder, content, message):
    folder.write({"a.py": BUG, "pyproject.toml": content})
    done = folder.check()
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "pyproject.toml: " in done.stderr
    assert message in done.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--select", "nope"], "`nope`"), (["--jobs", "0"], "1 or more"), (["--unsafe-fixes"], "needs --fix")],
)
def test_wrong_flags_are_named(folder, flags, message):
    done = folder.check(*flags)
    assert done.returncode == 2
    assert message in done.stderr
