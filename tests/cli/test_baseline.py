"""A team with old findings fails only on new ones."""

import json

import pytest

from tests.cli.support import BROKEN, BUG, FIXED, LEAF_BUG, notebook

SETTING = {"pyproject.toml": '[tool.gradguard]\nbaseline = "known.json"\n'}
MODEL = """\
from torch import nn


class Gate(nn.Module):
    def forward(self, x):
        gate = x.sigmoid()
        gate += x.mean(dim=0)
        return gate
"""
# As version 1 was first written. It must open for ever.
STORED = """\
{
  "version": 1,
  "findings": [
    {"path": "src/é.py", "definition": "Gate.forward", "rule": "saved-modified", "code": "gate += x.mean(dim=0)", \
"count": 1}
  ]
}
"""


def entries(folder, name="known.json"):
    return [(entry["path"], entry["rule"]) for entry in json.loads(folder.read(name))["findings"]]


@pytest.fixture
def accepted(folder):
    folder.write({**SETTING, "src/é.py": MODEL, "known.json": STORED})
    return folder


def test_the_file_is_written_from_any_folder_and_then_only_new_findings_fail(folder):
    folder.write({"pyproject.toml": "", "src/é.py": MODEL})
    done = folder.check("--baseline", "../known.json", "--update-baseline", cwd="src")
    assert (done.returncode, folder.read("known.json").decode()) == (0, STORED)
    assert "holds 1 finding: 1 added, 0 removed." in done.stderr
    done = folder.check("--baseline", "known.json")
    assert (done.returncode, done.stdout) == (0, "")
    assert "no new findings. Left out 1 finding that the baseline holds." in done.stderr
    folder.write({"new.py": BUG})
    assert folder.check("--baseline", "known.json").returncode == 1
    assert folder.paths("--baseline", "known.json") == ["new.py"]


def test_an_entry_survives_moved_lines_and_formatting(accepted):
    moved = "import os\n\n" + MODEL.replace("+= x.mean(dim=0)", "+=x.mean(  # why\n            dim = 0,\n        )")
    accepted.write({"src/é.py": moved.replace("\n", "\r\n")})
    assert accepted.paths() == []
    assert accepted.paths("--no-baseline") == ["src/é.py"]


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (MODEL.replace("dim=0", "dim=1"), [7]),
        (MODEL + MODEL.replace("Gate", "Copy"), [15]),
        (
            MODEL.replace("return gate", "gate = gate.tanh()\n        gate += x.mean(dim=0)\n        return gate"),
            [7, 9],
        ),
    ],
    ids=["other code", "another class", "once more"],
)
def test_a_like_finding_is_new(accepted, text, lines):
    accepted.write({"src/é.py": text})
    assert [finding["line"] for finding in accepted.findings()] == lines


def test_cells_may_move_and_files_that_do_not_parse_can_be_accepted(folder):
    folder.write({**SETTING, "book.ipynb": notebook(BUG, BROKEN), "old.py": "print 1\n", "binary.py": b"\0"})
    folder.check("--update-baseline")
    folder.write({"book.ipynb": notebook("import os", BROKEN, BUG), "old.py": "\nprint 1\n"})
    assert (len(entries(folder)), folder.paths()) == (4, [])


def test_a_note_that_becomes_an_error_is_new(folder):
    as_note = SETTING["pyproject.toml"] + 'severity = { saved-modified = "information" }\n'
    folder.write({"pyproject.toml": as_note, "a.py": BUG})
    folder.check("--update-baseline")
    folder.write(SETTING)
    assert folder.paths() == ["a.py"]


def test_an_update_removes_only_what_it_looked_for(folder):
    names = ["broken.py", "deleted.py", "fixed.py", "unnamed.py"]
    folder.write({**SETTING, **dict.fromkeys(names, BUG), "leaf.py": LEAF_BUG})
    folder.check("--update-baseline")
    folder.write({"broken.py": BROKEN, "fixed.py": FIXED, "unnamed.py": FIXED, "leaf.py": ""})
    (folder.path / "deleted.py").unlink()
    words = ["broken.py", "fixed.py", "leaf.py", "--select", "saved-modified"]
    done = folder.check(*words)
    assert (done.returncode, "holds 2 findings no longer seen" in done.stderr) == (0, True)
    folder.check(*words, "--update-baseline")
    assert [path for path, _ in entries(folder)] == ["broken.py", "leaf.py", "unnamed.py"]


def test_each_project_has_its_own(folder):
    folder.write({f"{name}/{file}": text for name in "ab" for file, text in {**SETTING, f"{name}.py": BUG}.items()})
    folder.write({"c/pyproject.toml": "", "c/c.py": BUG})
    assert folder.paths("--update-baseline") == ["c/c.py"]
    assert [entries(folder, f"{name}/known.json") for name in "ab"] == [[(f"{n}.py", "saved-modified")] for n in "ab"]


def test_accepted_findings_are_not_fixed(folder):
    folder.write({**SETTING, "old.py": BUG})
    folder.check("--update-baseline")
    folder.write({"new.py": BUG})
    assert folder.check("--fix").returncode == 0
    assert (folder.read("old.py").decode(), folder.read("new.py").decode()) == (BUG, FIXED)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("<<<<<<< HEAD\n" + STORED, "is not valid JSON"),
        ("[]", "is some other file"),
        ('{"version": 1}', "is some other file"),
        (STORED.replace('"version": 1', '"version": 2'), "has version 2"),
        (STORED.replace('"count": 1', '"count": "1"'), "is damaged: entry 1 needs"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_and_left_alone(accepted, text, cause):
    accepted.write({"known.json": text})
    done = accepted.check("--update-baseline")
    assert (done.returncode, accepted.read("known.json").decode()) == (2, text)
    assert f"known.json {cause}" in done.stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--baseline", "known.json"], "does not exist; `gradguard check --update-baseline` writes it"),
        (["--update-baseline"], "needs --baseline FILE"),
        (["--update-baseline", "--baseline", "known.json", "--fix"], "cannot go with"),
        (["--update-baseline", "--baseline", "gone/known.json"], "cannot be written"),
    ],
)
def test_wrong_use_is_named(folder, words, cause):
    folder.write({"a.py": BUG})
    done = folder.check(*words)
    assert (done.returncode, cause in done.stderr) == (2, True)
