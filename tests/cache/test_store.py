"""The folder on disk, when things go wrong with it."""

import os
import subprocess
import sys
from random import Random

import pytest
from gradguard.analysis.cache.store import Store, cache_home

from tests.cache.support import checked
from tests.cli.support import BUG, COMMAND, Folder, environment

WRITER = """\
import itertools, pathlib, random, sys
from gradguard.analysis.cache.store import Store

store = Store(pathlib.Path(sys.argv[1]), most_bytes=2_000_000)
for count in itertools.count():
    store.put(str(count % 5), str(count % 5).encode() + random.randbytes(100_000) * 2)
    if count == 5:
        print(flush=True)
"""


def entries(store):
    return sorted(path for path in store.folder.iterdir() if len(path.name) >= 64)


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped", "swapped", "foreign", "folder"])
def test_a_damaged_entry_is_only_missing(damage, root, store, ran):
    expected, first = checked(root, store), list(ran)
    stored = {path: path.read_bytes() for path in entries(store)}
    for (path, data), other in zip(stored.items(), [*list(stored.values())[1:], b""], strict=True):
        flipped = data[:-9] + bytes([data[-9] ^ 1]) + data[-8:]
        path.write_bytes({"empty": b"", "cut": data[:-1], "flipped": flipped, "swapped": other}.get(damage, b"[]"))
        if damage == "folder":
            path.unlink()
            path.mkdir()
    assert checked(root, store) == expected
    assert ran == first * 2
    assert len(entries(store)) == len(stored)


def test_a_cache_that_cannot_be_written_is_done_without(root, tmp_path):
    (tmp_path / "file").write_text("mine")
    assert checked(root, Store(tmp_path / "file")) == checked(root, None)
    assert (tmp_path / "file").read_text() == "mine"


def test_a_read_only_cache_is_still_used(root, store, ran, monkeypatch):
    def refused(*arguments, **keywords):
        raise OSError(30, "Read-only file system")

    expected = checked(root, store)
    ran.clear()
    # Not by modes, which do not bind a superuser.
    for name in ("utime", "open", "replace", "mkdir", "unlink"):
        monkeypatch.setattr(os, name, refused)
    store.put("new", b"data")
    assert (checked(root, store), ran, store.get("new")) == (expected, [], None)


def test_the_entries_that_were_used_last_stay_within_the_bound(tmp_path):
    store, random = Store(tmp_path, most_bytes=200_000), Random(0)
    store.put("favourite", b"data")
    for number in range(100):
        for path in entries(store):
            os.utime(path, (path.stat().st_mtime - 10,) * 2)
        assert store.get("favourite") == b"data"
        store.put(str(number), random.randbytes(10_000))
        assert sum(path.stat().st_size for path in entries(store)) <= 200_000
    assert (store.get("0"), len(store.get("99"))) == (None, 10_000)


def test_writers_that_race_and_are_killed_leave_only_whole_entries(tmp_path):
    command, store = [sys.executable, "-c", WRITER, str(tmp_path)], Store(tmp_path)
    writers = [subprocess.Popen(command, stdout=subprocess.PIPE, env=environment()) for _ in range(3)]
    try:
        assert all(writer.stdout.readline() for writer in writers)
        read = [(key, store.get(key)) for key in "01234" * 40]
        assert all(writer.poll() is None for writer in writers)
    finally:
        for writer in writers:
            writer.kill()
            writer.communicate()
    last = [(key, store.get(key)) for key in "01234"]
    # Windows may refuse to open a file while it is being replaced.
    for key, data in [*(pair for pair in read if pair[1]), *last]:
        assert data == key.encode() + data[1:100_001] * 2
    store.clear()
    assert entries(store) == []


def test_where_it_lies(monkeypatch, tmp_path):
    monkeypatch.delenv("GRADGUARD_CACHE_DIR")
    monkeypatch.setenv("LOCALAPPDATA" if os.name == "nt" else "XDG_CACHE_HOME", str(tmp_path))
    assert cache_home() == tmp_path


def test_the_commands(tmp_path):
    folder, store = Folder(tmp_path.resolve() / "project"), Store(tmp_path / "cache")
    folder.write({"a.py": BUG})
    own = {"GRADGUARD_CACHE_DIR": str(tmp_path / "cache")}
    assert folder.run("clean", env=own).stdout.startswith("Removed 0 results")
    fresh = folder.check("--statistics", "--no-cache", env=own)
    folder.check(env=own | {"GRADGUARD_NO_CACHE": "1"})
    assert not (tmp_path / "cache").exists()
    for _ in range(2):
        done = folder.check("--statistics", env=own)
        assert (done.returncode, done.stdout, done.stderr) == (1, fresh.stdout, fresh.stderr)
    assert folder.check("--ignore", "saved-modified", env=own).returncode == 0
    (store.folder / "notes.txt").write_text("mine")
    assert folder.run("clean", env=own).stdout.startswith("Removed 1 result ")
    assert (entries(store), (store.folder / "notes.txt").read_text()) == ([], "mine")


def test_commands_that_run_at_once_with_several_processes_each(tmp_path):
    folder = Folder(tmp_path.resolve())
    folder.write({f"a{number}.py": BUG for number in range(32)})
    command = [*COMMAND, "check", "--jobs", "2"]
    both = [subprocess.Popen(command, cwd=folder.path, stdout=subprocess.PIPE, env=environment()) for _ in range(2)]
    assert {each.communicate()[0] for each in both} == {folder.check().bytes}
    folder.write({"a31.py": ""})
    assert len(folder.findings()) == 31
