import json
import os
import sys

import pytest

from tests.cli.support import BROKEN, BUG, FIXED, notebook

SQUASH = "import torch\n\ndef squash(x):\n    return x.sigmoid()\n"
USES_SQUASH = BUG.replace("import torch\n", "import torch; from helpers import squash\n").replace(
    "x.sigmoid()", "squash(x)"
)


def test_no_argument_means_the_current_folder(folder):
    folder.write({"a.py": BUG, "deep/er/b.ipynb": notebook(BUG), "c.txt": BUG, "d.pyi": BROKEN})
    assert folder.paths() == ["a.py", "deep/er/b.ipynb"]


def test_ignored_excluded_hidden_and_installed_files_are_left_out(folder):
    left_out = [
        "out/a.py",
        "gen_a.py",
        "src/local.py",
        "private.py",
        "vendor/a.py",
        "env/lib/a.py",
        "conda/lib/a.py",
        "lib/site-packages/a.py",
        ".ipynb_checkpoints/a.py",
        "._a.py",
        "sub/old/a.py",
    ]
    kept = ["gen_keep.py", "local.py", "src/gen_again.py", "src/out/a.py", "sub/a.py"]
    folder.write(dict.fromkeys(left_out + kept, BROKEN))
    folder.write(
        {
            ".gitignore": "\ufeff/out/\r\ngen_*.py\r\n!gen_keep.py\r\n!\r\nbad\\\r\n",
            "src/.gitignore": "local.py\n!gen_again.py\n",
            ".git/info/exclude": "private.py\n",
            "pyproject.toml": '[tool.gradguard]\nexclude = ["./vendor"]\n',
            "sub/pyproject.toml": '[tool.gradguard]\nexclude = ["old"]\n',
            "env/pyvenv.cfg": "",
            "conda/conda-meta/history": "",
        }
    )
    assert folder.paths() == kept
    assert folder.paths("--exclude", "sub/a.py,src", "--exclude", "a.py") == ["gen_keep.py", "local.py"]


def test_a_subfolder_inherits_the_repositorys_ignores(folder):
    folder.write({".git/HEAD": "", ".gitignore": "gen_*.py\n", "src/gen_a.py": BROKEN, "src/a.py": BROKEN})
    assert folder.paths(cwd="src") == ["a.py"]


def test_what_is_named_is_checked_unless_exclusion_is_forced(folder):
    settings = '[tool.gradguard]\nexclude = ["vendor"]\n'
    folder.write({"pyproject.toml": settings, ".gitignore": "out\n"})
    folder.write(dict.fromkeys(["vendor/a.py", "out/a.py", "train"], BROKEN))
    assert folder.paths("vendor", "out", "train") == ["out/a.py", "train", "vendor/a.py"]
    assert folder.paths("vendor/a.py", "--force-exclude", "vendor", "train") == ["train"]


def test_flags_may_stand_between_paths_and_a_path_may_start_with_a_dash(folder):
    folder.write(dict.fromkeys(["-a.py", "b.py", "c.py"], BROKEN))
    assert folder.paths("b.py", "--exit-zero", "c.py") == ["b.py", "c.py"]
    assert folder.paths("--", "-a.py", "b.py") == ["-a.py", "b.py"]


@pytest.mark.links
def test_links_pipes_and_repeats_give_each_file_once(folder):
    folder.write({"src/real.py": BUG})
    (folder.path / "src/loop").symlink_to(folder.path)
    (folder.path / "alias.py").symlink_to("src/real.py")
    (folder.path / "self.py").symlink_to("self.py")
    (folder.path / "dangling.py").symlink_to("nowhere.py")
    os.mkfifo(folder.path / "pipe.py")
    done = folder.check("--format", "json", ".", "src", "src/../src/real.py")
    assert [finding["path"] for finding in json.loads(done.stdout)] == ["src/real.py"]
    assert done.stderr.startswith("Checked 1 file ")


def test_standard_input_stands_for_a_file_of_the_project(folder):
    folder.write({"src/helpers.py": SQUASH, "src/train.py": FIXED})
    [finding] = folder.findings("--stdin-filename", "src/train.py", "-", stdin=USES_SQUASH.encode())
    assert (finding["path"], finding["line"]) == ("src/train.py", 5)
    assert "src/helpers.py" in [related["path"] for related in finding["related"]]


def test_standard_input_without_a_name_or_as_a_notebook(folder):
    assert "5 | y += 1" in folder.check("-", stdin=BUG.encode()).stdout
    [finding] = folder.findings("--stdin-filename", "new.ipynb", stdin=notebook("1", BUG).encode())
    assert (finding["cell"], finding["line"]) == (2, 5)
    assert "null bytes" in folder.findings("-", stdin=b"\0")[0]["message"]
    assert folder.check("-", ".").returncode == 2


def test_each_script_imports_from_its_own_folder(folder):
    folder.write({"a/main.py": USES_SQUASH, "a/helpers.py": SQUASH})
    folder.write({"b/main.py": USES_SQUASH, "b/helpers.py": SQUASH.replace(".sigmoid()", " + 2")})
    assert folder.paths() == ["a/main.py"]


def test_packages_come_from_the_named_the_active_or_the_projects_environment(folder):
    folder.write({"project/train.py": USES_SQUASH, "project/pyproject.toml": ""})
    for name, helpers in {"project/.venv": SQUASH, "other": SQUASH.replace(".sigmoid()", " + 2")}.items():
        folder.write({f"{name}/pyvenv.cfg": "", f"{name}/lib/python3.12/site-packages/helpers.py": helpers})
    active = {"VIRTUAL_ENV": str(folder.path / "other")}
    assert folder.paths("project") == ["project/train.py"]
    assert folder.paths("project", env=active) == []
    assert folder.paths("project", "--python", "project/.venv", env=active) == ["project/train.py"]


def test_a_wrong_interpreter_is_named(folder):
    folder.write({"a.py": FIXED, "notes.txt": ""})
    for name in ("missing/python", "notes.txt"):
        done = folder.check("--python", name)
        assert done.returncode == 2
        assert "--python" in done.stderr
        assert name in done.stderr
    assert folder.check("--python", sys.executable).returncode == 0
