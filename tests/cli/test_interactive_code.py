"""Scripts in cells, and code that was pasted into a notebook."""

import pytest

from tests.cli.support import BUG, notebook

SCRIPT = """\
# %%
%matplotlib inline
import torch
listing = !ls
x = torch.ones(3, requires_grad=True)
# %% Set up
%%bash
echo (
#%%
%%time
y = x.sigmoid()
%time y += 1
# In[4]:
y.sum().backward()
"""


def test_a_script_in_cells_is_checked_shown_and_fixed_as_it_was_typed(folder):
    folder.write({"cells.py": SCRIPT})
    [finding] = folder.findings()
    assert (finding["rule"], finding["cell"], finding["line"], finding["column"]) == ("saved-modified", None, 12, 7)
    assert "%time y += 1" in folder.check().stdout
    assert folder.check("--fix").returncode == 0
    assert folder.read("cells.py").decode() == SCRIPT.replace("y += 1", "y = y + 1")


def test_a_magic_in_an_ordinary_script_is_still_a_mistake(folder):
    folder.write({"plain.py": "%matplotlib inline\n" + BUG})
    assert [finding["rule"] for finding in folder.findings()] == ["invalid-syntax"]


@pytest.mark.parametrize(
    ("cell", "place"),
    [
        ("".join(f">>> {line}\n" for line in BUG.splitlines()), (5, 5)),
        ("    def forward(self, x):\n        y = torch.sigmoid(self.fc(x))\n        y += x\n        return y", (3, 9)),
    ],
    ids=["session", "method"],
)
def test_pasted_code_is_checked_in_a_notebook(folder, cell, place):
    folder.write({"book.ipynb": notebook("import torch", cell)})
    [finding] = folder.findings()
    assert (finding["rule"], finding["cell"], finding["line"], finding["column"]) == ("saved-modified", 2, *place)
