import textwrap

import pytest

from tests.runtime.harness import run_folder

PRELUDE = (
    "import torch; from torch import nn; import torch.nn.functional as F; w = torch.rand(4, 4, requires_grad=True)\n"
)


@pytest.fixture
def run(tmp_path):
    """Runs a program that starts with torch imported and a leaf `w`."""

    def run(program, **options):
        (tmp_path / "main.py").write_text(PRELUDE + textwrap.dedent(program))
        return run_folder(tmp_path, **options)

    return run


@pytest.fixture
def marked(tmp_path):
    """The places of the lines whose comment holds a word."""

    def marked(word):
        lines = (tmp_path / "main.py").read_text().splitlines()
        return [("main.py", number) for number, line in enumerate(lines, 1) if word in line.partition("  # ")[2]]

    return marked
