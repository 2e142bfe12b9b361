"""PyTorch's own samples of its operations and layers give the same results under the watch.

A seeded few run here. `GRADGUARD_ALL_SAMPLES=1` runs them all.
"""

import os
import random
import warnings
from contextlib import nullcontext

import gradguard
import pytest
import torch
from gradguard.runtime.graph import SHOWS_SAVED_TENSORS

from tools.probe import databases
from tools.probe.calls import tensors_in

# Their results hold whatever was in memory.
UNINITIALISED = ("empty", "resize")


def some(names, count):
    names = sorted(name for name in names if not any(part in name for part in UNINITIALISED))
    return names if os.environ.get("GRADGUARD_ALL_SAMPLES") else random.Random(0).sample(names, count)


def outcome(function_of, sample, watch):
    """The results, the gradients and the state of the random generator; or else the error."""
    call = sample.call.map(lambda it: it.detach().clone().requires_grad_(it.is_floating_point()))
    torch.default_generator.manual_seed(0)
    with warnings.catch_warnings(), watch:
        warnings.simplefilter("ignore")
        try:
            returned = function_of(sample)(*call.args, **call.kwargs)
            outputs = [it for it in tensors_in(returned) if it.requires_grad]
            torch.autograd.backward(outputs, [torch.ones_like(it) for it in outputs])
        except Exception as error:
            return type(error), str(error)
    return repr((returned, [it.grad for it in call.tensors()])), torch.rand(1).item()


def assert_unchanged(function_of, samples, capsys):
    for sample in samples[:2]:
        watched = outcome(function_of, sample, gradguard.watch(silent_writes=SHOWS_SAVED_TENSORS))
        assert watched == outcome(function_of, sample, nullcontext())
    assert "internal error" not in capsys.readouterr().err


@pytest.mark.parametrize("name", some(databases.operation_entries(), 40))
def test_operation(name, capsys):
    entry = databases.operation_entries()[name][0]
    assert_unchanged(lambda sample: entry, databases.operation_samples(name), capsys)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("name", some(databases.layer_entries(), 10))
def test_layer(name, training, capsys):
    def built(sample):
        return getattr(torch.nn, name)(*sample.constructor.args, **sample.constructor.kwargs).train(training)

    assert_unchanged(built, databases.layer_samples(name), capsys)
