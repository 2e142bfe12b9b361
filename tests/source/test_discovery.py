import pytest
from gradguard.source import discovery
from gradguard.source.discovery import import_root, project_root, python_files
from gradguard.source.settings import Settings


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setattr(discovery, "_home_and_temp", lambda: {tmp_path})
    return tmp_path


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize(
    ("others", "root"),
    [
        (["a/.git/HEAD"], "a"),
        (["a/.git/HEAD", "a/b/pyproject.toml"], "a/b"),
        (["a/setup.py", "a/b/c/setup.py", "a/b/c/__init__.py"], "a"),
        (["a/b/__init__.py", "a/b/c/__init__.py"], "a"),
        (["a/__init__.py", "a/b/__init__.py", "a/b/c/__init__.py"], "a"),
        ([".git/HEAD"], "a/b/c"),
    ],
)
def test_project_root(home, others, root):
    touch(home, "a/b/c/x.py", *others)
    assert project_root(home / "a/b/c/x.py") == home / root


def test_a_named_folder_without_a_project_above_is_its_own_root(home):
    touch(home, "a/.git/HEAD", "a/site-packages/torch/__init__.py", "a/site-packages/torch/nn/__init__.py")
    named = home / "a/site-packages/torch/nn"
    assert project_root(named) == project_root(named / "__init__.py", named) == named
    assert import_root(named / "__init__.py") == home / "a/site-packages"


def test_a_loose_script_does_not_bring_a_whole_home_into_view(home, monkeypatch):
    touch(home, "x.py", "y.py", "downloads/a.py", "downloads/b/c.py", "downloads/b/d/e.py")
    assert python_files(project_root(home / "x.py"), Settings()) == [home / "x.py", home / "y.py"]
    monkeypatch.setattr(discovery, "_UNMARKED_ENTRIES", 3)
    assert [path.name for path in python_files(home / "downloads", Settings())] == ["a.py", "c.py"]
    touch(home, "downloads/pyproject.toml")
    assert len(python_files(home / "downloads", Settings())) == 3
