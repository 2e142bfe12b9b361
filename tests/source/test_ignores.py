"""Git is the judge of what a `.gitignore` hides."""

import os
import random
import subprocess

import pytest
from gradguard.source.discovery import walk
from gradguard.source.settings import Settings

pytestmark = pytest.mark.git

FOLDERS = ["", "a/", "b/", "Out/", "a/a/", "a/b/", "a/b/b/", "b/a.py/", "b/a b/"]
FILES = [folder + name for folder in FOLDERS for name in ("x.py", "y.ipynb")]
NAMES = ["*", "**", "a", "b", "out", "*.py", "x.*", "?", "[ab]", "[!a]", "a\\ b", "a*"]


def git(folder, *words, **options):
    settings = {"GIT_CONFIG_GLOBAL": os.devnull, "XDG_CONFIG_HOME": str(folder), "PATH": os.environ["PATH"]}
    return subprocess.run(["git", *words], cwd=folder, env=settings, capture_output=True, text=True, **options).stdout


def fill(folder):
    for name in FILES:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


@pytest.fixture
def repository(tmp_path):
    git(tmp_path, "init", "repository", check=True)
    return fill(tmp_path / "repository")


def agreed(folder):
    kept = {path.relative_to(folder).as_posix() for path in walk(folder, Settings())}
    hidden = git(folder, "check-ignore", "--stdin", input="\n".join(FILES)).splitlines()
    assert kept == set(FILES) - set(hidden), [path.read_text() for path in folder.glob("**/.gitignore")]
    return kept


def test_ignoring_all_but_python(repository):
    (repository / ".gitignore").write_text("*\n!*/\n!*.py\n")
    assert agreed(repository) == {name for name in FILES if name.endswith(".py")}


@pytest.mark.parametrize("any_case", [False, True])
def test_case_counts_as_the_repository_says(repository, any_case):
    git(repository, "config", "core.ignoreCase", str(any_case).lower(), check=True)
    (repository / ".gitignore").write_text("# a comment\r\nout/  \r\n")
    assert ("Out/x.py" in agreed(repository)) != any_case


def test_a_work_tree_has_its_repositorys_rules(repository, tmp_path):
    git(repository, "-c", "user.name=a", "-c", "user.email=a@b", "commit", "--allow-empty", "-m", "a", check=True)
    git(repository, "worktree", "add", "../tree", check=True)
    (repository / ".git/info").mkdir(exist_ok=True)
    (repository / ".git/info/exclude").write_text("/a\n")
    assert "a/x.py" not in agreed(fill(tmp_path / "tree"))


def test_random_rules(repository):
    chance = random.Random(0)

    def rule():
        names = "/".join(chance.choices(NAMES, k=chance.choice([1, 1, 2, 3])))
        return chance.choice(["", "!"]) + chance.choice(["", "", "/"]) + names + chance.choice(["", "", "/"])

    for _ in range(200):
        for folder, most in (("", 5), ("a", 2)):
            (repository / folder / ".gitignore").write_text("\n".join(rule() for _ in range(chance.randint(0, most))))
        agreed(repository)
