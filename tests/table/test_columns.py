"""The columns beside the main tables agree with the installed PyTorch."""

import random
import re
from pathlib import Path

import pytest
import torch
from gradguard.analysis import Workspace
from gradguard.libraries import table
from gradguard.source.environment import Environment
from gradguard.source.settings import Settings

from tools.probe import catalogue, columns

SLOW = ("Transformer", "LSTM", "GRU", "RNN", "Multihead", "multi_head")
NAMES = sorted(name for name in table.operation_names() | table.layer_names() if not any(it in name for it in SLOW))


@pytest.fixture(scope="module")
def keys():
    torch.set_num_threads(1)
    return catalogue.operation_keys()


@pytest.mark.parametrize("column", ["autocast", "second_order"])
@pytest.mark.parametrize("name", ["Linear", "MSELoss", "torch.tanh", *random.Random(0).sample(NAMES, 25)])
def test_a_row_is_what_probing_gives(column, name, keys):
    assert (columns.row(column, name, keys) or {}) == table.column_row(column, name)


@pytest.mark.parametrize(
    ("macro", "gives"), [("LOWER_PRECISION_FP", "lower"), ("FP32", "float32"), ("FP32_SET_OPT_DTYPE", "float32")]
)
def test_the_cuda_column_has_autocasts_own_lists(macro, gives):
    header = (Path(torch.__file__).parent / "include/ATen/autocast_mode.h").read_text("utf-8")
    listed = re.findall(r"_\((\w+)", re.search(rf"#define AT_FORALL_{macro}\(_\)(.*?)\n\n", header, re.DOTALL)[1])
    public = [f"{space}.{name}" for name in listed for space in ("torch", "torch.nn.functional")]
    found = {name: table.casting(name, "cuda") for name in public if table.operation(name)}
    assert len(found) >= 5
    assert [name for name, casting in found.items() if not casting or casting.gives != gives] == []


def test_each_cuda_row_gives_its_evidence():
    rows = [row for name in table.operation_names() | table.layer_names() if (row := table.column_row("cuda", name))]
    assert rows
    assert all(row["evidence"] for row in rows)


@pytest.mark.parametrize(("version", "rules"), [((2, 1), ["saved-modified"]), ((2, 4), [])])
def test_only_in_one_release_does_a_mean_save_its_input(version, rules, tmp_path):
    text = "import torch\nx = torch.randn(4, 4, requires_grad=True) * 2\nx -= x.mean(1)\nx.sum().backward()\n"
    (tmp_path / "main.py").write_text(text, encoding="utf-8")
    workspace = Workspace(tmp_path, Settings(), Environment(torch_version=version))
    assert [finding.rule for finding in workspace.check(tmp_path / "main.py").findings] == rules


def test_a_sparse_product_has_no_row_and_so_no_write_after_it_is_safe(tmp_path):
    lines = ["import torch", "x = torch.randn(4, 4, requires_grad=True) * 2"]
    lines += ["y = torch.sparse.mm(x.exp().to_sparse(), x)", "x += 1", "y.sum().backward()"]
    (tmp_path / "main.py").write_text("\n".join(lines), encoding="utf-8")
    assert Workspace(tmp_path, Settings(), Environment()).why(tmp_path / "main.py", 4).verdict == "unknown"
