"""What differs on Windows. `make test-windows` runs these there."""

import json

import pytest

from tests.cli.support import BROKEN, BUG


@pytest.mark.windows
def test_piped_output_is_utf_8_whatever_the_code_page(folder):
    folder.write({"试验é.py": BUG})
    assert "file=试验é.py,".encode() in folder.check("--format", "github", env={"PYTHONUTF8": "0"}).bytes


@pytest.mark.windows
def test_patterns_are_expanded(folder):
    folder.write(dict.fromkeys(["src [1]/a.py", "src [1]/b.py", "src [1]/deep/c.py", "d.py"], BROKEN))
    assert folder.paths(r"Src [1]\*.py") == ["src [1]/a.py", "src [1]/b.py"]
    assert folder.paths(r"**\c.p?") == ["src [1]/deep/c.py"]
    done = folder.check("*.ipynb")
    assert (done.returncode, "*.ipynb" in done.stderr) == (2, True)


@pytest.mark.parametrize("jobs", [1, 2])
def test_long_expressions_do_not_overflow_the_stack(folder, jobs):
    sums = {f"sum{terms}.py": BUG + "z = " + "+".join(["x"] * terms) for terms in (2400, 9000)}
    folder.write(sums | {f"m{number}.py": "" for number in range(40)})
    done = folder.check("--format", "json", "--jobs", jobs)
    assert "sum2400.py" in [finding["path"] for finding in json.loads(done.stdout)]


def test_a_repository_that_ignores_case_does_so_in_its_gitignore(folder):
    folder.write({".git/config": "[core]\n\tbare = false\n\tignorecase = true\n", ".gitignore": "Build/\n"})
    folder.write({"build/a.py": BROKEN, "b.py": BROKEN})
    assert folder.paths() == ["b.py"]
