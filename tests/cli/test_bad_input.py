import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.support import BROKEN, BUG, COMMAND, FIXED, environment, notebook, when_it_reads


def cap_memory():
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))


capped = {"preexec_fn": cap_memory} if sys.platform == "linux" else {}


def test_a_file_that_does_not_parse_is_one_finding_that_names_the_cause(folder):
    causes = {
        "binary.py": (b"\x7fELF\0\0\xff", "binary"),
        "cell.ipynb": ('{"cells": [{"cell_type": "code", "source": [1]}]}', "cell 1 is not text"),
        "codec.py": ("# coding: klingon\n", "klingon"),
        "conflict.ipynb": (notebook(BUG).replace(' "metadata"', '<<<<<<< HEAD\n "metadata"'), "not valid JSON"),
        "deep.ipynb": ("[" * 200_000, "not valid JSON"),
        "kind.ipynb": (notebook(BUG).replace('"code"', '"Code"'), "`cell_type` of cell 1"),
        "latin.py": ("x = 1\n\n# é\n".encode("latin-1"), "UTF-8"),
        "list.ipynb": ("[]", "no list of `cells`"),
        "python2.py": ('print "hello"\n', "Python 2"),
        "surrogate.ipynb": (notebook("x = '\ud800'", ensure_ascii=True), "Unicode"),
        "typo.py": (BROKEN, "syntax"),
        "utf16.py": (BUG.encode("utf-16"), "UTF-16"),
    }
    folder.write({name: content for name, (content, _) in causes.items()} | {"z.py": BUG})
    done = folder.check("--format", "concise")
    *lines, last = done.stdout.splitlines()
    for line, (name, (_, cause)) in zip(lines, causes.items(), strict=True):
        assert line.startswith(f"{name}:")
        assert cause in line.partition("error[invalid-syntax]")[2]
    assert last.startswith("z.py:5:1: error[saved-modified]")
    assert done.returncode == 1
    assert "11 files skipped, 1 cell skipped" in done.stderr
    assert folder.check().returncode == 1


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="this Python reads template strings")
def test_newer_syntax_is_named(folder):
    folder.write({"a.py": 'greeting = t"hello {name}"\n'})
    assert "needs Python 3.14, which is newer than" in folder.check().stdout


@pytest.mark.links
def test_a_missing_path_is_one_line_and_the_others_are_checked(folder):
    folder.write({"a.py": BUG})
    (folder.path / "loop.py").symlink_to("loop.py")
    done = folder.check("missing.py", "a.py", "loop.py")
    loop, missing, closing = done.stderr.splitlines()
    assert loop.startswith("gradguard: loop.py: cannot be read")
    assert missing == "gradguard: missing.py: cannot be read: No such file or directory"
    assert closing.endswith("1 error. Followed 1 of 1 backward call. 2 files skipped.")
    assert done.returncode == 2


@pytest.mark.posix
def test_an_unreadable_file_or_folder_is_one_line(folder):
    folder.write({"a.py": BUG, "secret.py": BUG, "private/b.py": BUG})
    for name in ("secret.py", "private"):
        (folder.path / name).chmod(0)
    # Root reads everything, unless it gives up that right.
    without_root = ["setpriv", "--bounding-set", "-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    try:
        done = subprocess.run([*without_root, *COMMAND, "check"], cwd=folder.path, capture_output=True, text=True)
    except FileNotFoundError:
        pytest.skip("running as root, without setpriv")
    finally:
        (folder.path / "private").chmod(0o700)
    if done.stderr.startswith("setpriv"):
        pytest.skip(done.stderr)
    assert done.stderr.splitlines()[:-1] == [
        "gradguard: private: cannot be read: Permission denied",
        "gradguard: secret.py: cannot be read: Permission denied",
    ]
    assert (done.returncode, done.stdout.count("error[saved-modified]")) == (2, 1)


def test_past_the_limits_a_file_is_refused_under_a_memory_cap(folder):
    with_output = json.loads(notebook(BUG))
    with_output["cells"][0]["outputs"] = [{"output_type": "stream", "name": "stdout", "text": "x" * 20_000_000}]
    folder.write(
        {
            "huge.py": "x = 1\n" * 8_400_000,
            "sum.py": "x = " + " + ".join(["1"] * 200_000),
            "unary.py": "x = " + "-" * 200_000 + "1",
            "outputs.ipynb": json.dumps(with_output),
        }
    )
    done = folder.check("--format", "concise", **capped)
    assert done.stderr.splitlines()[:-1] == [
        "gradguard: huge.py: more than 5 MB of code, which is gradguard's limit",
        "gradguard: sum.py: nested too deeply, or too large, for Python's parser",
        "gradguard: unary.py: nested too deeply, or too large, for Python's parser",
    ]
    assert done.stdout.startswith("outputs.ipynb:cell 1:5:1: error[saved-modified]")
    assert done.returncode == 2


def test_huge_constants_are_not_computed(folder):
    constants = (
        "a = 2 ** 10 ** 10\nb = [0] * 10 ** 10\nc = 'x' * 10 ** 10\nd = 1 << 10 ** 11\ne = list(range(10 ** 10))\n"
    )
    folder.write({"a.py": constants + BUG})
    assert [finding["line"] for finding in folder.findings(**capped)] == [10]


def test_deep_code_within_the_limits_spoils_nothing(folder):
    folder.write({"a.py": BUG + "z = " + " + ".join(["x"] * 900), "b.py": BUG + "z = " + "[" * 90 + "]" * 90})
    assert folder.paths(**capped) == ["a.py", "b.py"]


@pytest.mark.posix
def test_checking_and_fixing_run_none_of_the_projects_code(folder):
    marker = folder.path / "ran"
    trap = f"open({str(marker)!r}, 'w').close()\n"
    site = ".venv/lib/python3.11/site-packages"
    shadows = ["setup", "conftest", "sitecustomize", "json", "jedi", "libcst", "helpers", "pkg/__init__"]
    folder.write({f"project/{name}.py": trap for name in [*shadows, f"{site}/torch/__init__", f"{site}/extra"]})
    folder.write(
        {
            "project/train.py": f"import helpers, pkg, extra\n{trap}exec({trap!r})\n{BUG}",
            "project/shell.ipynb": notebook(f"!touch {marker}", trap),
            "project/.venv/pyvenv.cfg": "",
            "project/.venv/bin/python": f"#!/bin/sh\ntouch {marker}\n",
            f"project/{site}/hook.pth": f"import os; {trap}",
        }
    )
    (folder.path / "project/.venv/bin/python").chmod(0o755)
    script = Path(sys.executable).with_name("gradguard")
    for command in ([script], COMMAND):
        done = subprocess.run(
            [*command, "check", "--diff"], cwd=folder.path / "project", env=environment(), capture_output=True
        )
        assert b"+y = y + 1" in done.stdout
    assert not marker.exists()


def test_a_closed_pipe_ends_quietly(folder):
    folder.write({"a.py": BROKEN})
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "check"], cwd=folder.path, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_is_one_line(folder):
    folder.write({"a.py": BROKEN})
    with open("/dev/full", "w") as full:
        done = subprocess.run([*COMMAND, "check"], cwd=folder.path, stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (2, b"gradguard: [Errno 28] No space left on device\n")


@pytest.mark.parametrize("jobs", ["1", "2"])
@pytest.mark.posix
def test_ctrl_c_ends_quietly_and_leaves_no_process(folder, jobs):
    folder.write({f"m{number}.py": FIXED for number in range(40)})
    os.mkfifo(folder.path / "slow.py")
    process = subprocess.Popen(
        [*COMMAND, "check", "--jobs", jobs, ".", "slow.py"],
        cwd=folder.path,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        with when_it_reads(process, folder.path / "slow.py"):
            os.killpg(process.pid, signal.SIGINT)
            # A worker that was left would keep standard error open.
            assert process.communicate(timeout=60)[1] == b""
        assert process.returncode == 130
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
