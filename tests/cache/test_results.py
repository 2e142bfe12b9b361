"""A cached result is the one that a fresh run would give."""

import inspect
import os
from dataclasses import replace
from random import Random

import pytest
from gradguard.analysis import Workspace, outcomes
from gradguard.analysis.cache import facts, results
from gradguard.analysis.cache.plain import NotPlain, decoded, encoded
from gradguard.project.files import Files

from tests.cache.support import BLOCK, SITE, VERSIONS, checked, comparable, project_at, put

CHANGING = [name for name, versions in VERSIONS.items() if len(versions) > 1]
# What else must be there for a file to make a difference.
SHOWN_BY = {
    "lib/gates.py": {"train.py": VERSIONS["train.py"][1]},
    ".gitignore": {"second.py": VERSIONS["second.py"][1]},
    "configs/other.yaml": {"pyproject.toml": VERSIONS["pyproject.toml"][2]},
}


@pytest.mark.parametrize("seed", range(3))
def test_random_edits_give_the_same_results_with_and_without_the_cache(seed, root, store):
    """The command line and an editor that stays open fill one cache."""
    random, editor, different = Random(seed), None, []
    for _ in range(20):
        for name in random.sample(CHANGING, random.choice([0, 1, 2, 3, 4])):
            put(root, name, random.choice(VERSIONS[name]))
            if editor and name == "pyproject.toml":
                editor = None
            elif editor:
                editor.changed_on_disk(root / name)
        if random.random() < 0.4:
            editor = editor or project_at(root, store).open()
            editor.set_text(root / "layers.py", random.choice([None, *VERSIONS["layers.py"][:2]]))
            editor.check(root / "train.py")
        fresh = checked(root, None)
        assert checked(root, store) == fresh
        different += [fresh] * (fresh not in different)
    assert len(different) > 5


@pytest.mark.parametrize("name", CHANGING)
def test_each_change_of_one_file_is_seen(name, root, store):
    put(root, "layers.py", BLOCK.format(".tanh()"))
    for other, content in SHOWN_BY.get(name, {}).items():
        put(root, other, content)
    first, later = checked(root, store), []
    for content in VERSIONS[name][1:]:
        put(root, name, content)
        later.append(checked(root, store))
        assert later[-1] == checked(root, None)
    assert any(each != first for each in later)


def test_an_edit_that_keeps_the_size_and_the_time_is_seen(root, store):
    put(root, "layers.py", BLOCK.format(".tanh()"))
    before, stamp = checked(root, store), (root / "layers.py").stat()
    put(root, "layers.py", BLOCK.format(".mean()"))
    os.utime(root / "layers.py", ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert before != checked(root, store) == checked(root, None)


def test_an_unchanged_project_is_not_even_planned(root, store, monkeypatch):
    first = checked(root, store)
    put(root, "lib/log.txt", "No run reads this.")
    monkeypatch.setattr(Workspace, "check", None)
    assert checked(root, store) == first


def test_only_what_read_an_edited_file_runs_again(root, store, ran):
    checked(root, store)
    assert root / "train.py" in {entry.path for entry in ran}
    ran.clear()
    put(root, "transforms/losses.py", VERSIONS["transforms/losses.py"][0] + "# A comment.\n")
    checked(root, store)
    assert {entry.path for entry in ran} == {root / "transforms/losses.py"}


def test_the_editor_and_the_command_line_share_runs(root, store, ran):
    def opened():
        workspace = project_at(root, store).open()
        workspace.set_text(root / "train.py", (root / "train.py").read_text())
        return comparable(workspace.check(root / "train.py"))

    first = opened()
    assert ran
    ran.clear()
    assert comparable(project_at(root, store).open().check(root / "train.py")) == opened() == first
    assert ran == []


def test_unsaved_text_neither_gets_nor_replaces_the_files_results(root, store, ran):
    saved = project_at(root, store).open().check(root / "train.py")
    editor = project_at(root, store).open()
    editor.set_text(root / "layers.py", BLOCK.format(".tanh()"))
    assert len(editor.check(root / "train.py").findings) == len(saved.findings) + 1
    ran.clear()
    assert project_at(root, store).open().check(root / "train.py") == saved
    assert ran == []


def test_a_file_that_changes_during_a_check_leaves_nothing_wrong(root, store, monkeypatch):
    execute = outcomes.execute

    def then_edited(*arguments):
        done = execute(*arguments)
        put(root, "layers.py", BLOCK.format(".tanh()"))
        return done

    with monkeypatch.context() as patch:
        patch.setattr(outcomes, "execute", then_edited)
        checked(root, store)
    for text in (BLOCK.format(""), BLOCK.format(".tanh()")):
        put(root, "layers.py", text)
        assert checked(root, store) == checked(root, None)


def test_another_build_of_gradguard_shares_nothing(root, store, ran, monkeypatch):
    checked(root, store)
    first = list(ran)
    monkeypatch.setattr(results, "program_version", lambda: "another")
    checked(root, store)
    assert ran == first * 2


def test_another_version_of_torch_shares_nothing(root, store, ran):
    checked(root, store)
    first = list(ran)
    put(root, f"{SITE}/torch-2.1.0.dist-info/METADATA", "")
    checked(root, store)
    assert ran == first * 2


def test_an_internal_error_is_not_kept(root, store, monkeypatch):
    def failing(*arguments):
        raise MemoryError

    with monkeypatch.context() as patch:
        patch.setattr(outcomes, "_fill", failing)
        assert any(run.internal_error for report, *_ in checked(root, store) for run in report.runs)
    assert checked(root, store) == checked(root, None)


def test_every_outcome_is_plain_data(root):
    put(root, "layers.py", BLOCK.format(".tanh()"))
    project = project_at(root, None)
    files = Files(root, project.settings, project.environment)
    for is_cautious in (False, True):
        entry = outcomes.Entry(root / "train.py", "script", is_cautious=is_cautious)
        outcome = replace(outcomes.Outcomes(files, lambda: None).get(entry), reads={})
        assert outcome.stories
        assert decoded(encoded(outcome)) == outcome


@pytest.mark.parametrize(
    "data",
    [b"", b"{}", b"[1]", b'[["list",[5]]]', b'[["os:system","true"]]', b'[["gradguard.project.files:Files",1,2,3]]'],
)
def test_reading_builds_nothing_but_records(data):
    with pytest.raises(NotPlain):
        decoded(data)


def test_every_question_about_files_is_watched():
    """A new method of `Files` goes into one of the lists in `facts.py`."""
    methods = {name for name, _ in inspect.getmembers(Files, inspect.isfunction) if not name.startswith("_")}
    assert methods == facts.OF_ONE_TEXT | facts.ASKED_AGAIN | facts.NOT_OF_THE_DISK
