"""The committed rows are what probing the installed PyTorch gives."""

import random

import pytest
import torch
from gradguard.libraries import table

from tools.probe import catalogue, databases, rows

# These take seconds each to probe.
SLOW = ("Transformer", "LSTM", "GRU", "RNN", "Multihead", "multi_head")
# Entries of op_db that are no public call on dense tensors; docs/operations.md lists them.
LEFT_OUT = ("_", "torch.", "jiterator_", "native_", "sparse.", "slice", "max_pool2d_with_indices_backward")


def seeded_sample(names, count):
    return random.Random(0).sample(sorted(name for name in names if not any(it in name for it in SLOW)), count)


@pytest.fixture(scope="module")
def keys():
    torch.set_num_threads(1)
    return catalogue.operation_keys()


@pytest.mark.parametrize("name", seeded_sample(table.operation_names(), 100))
def test_operation(name, keys):
    assert rows.operation_row(name, keys[name]) == table.row("operations", name)


@pytest.mark.parametrize("name", seeded_sample(table.layer_names(), 15))
def test_layer(name):
    assert rows.layer_row(name) == table.row("layers", name)


def test_covers_op_db():
    def covered(name):
        spellings = (name.replace("F.", "torch.nn.functional."), f"torch.{name}", f"Tensor.{name}", f"Tensor.{name}_")
        return any(table.operation(it) for it in spellings)

    assert [name for name in databases.operation_entries() if not covered(name) and not name.startswith(LEFT_OUT)] == []


def test_covers_module_db():
    assert databases.layer_entries().keys() <= table.layer_names()
