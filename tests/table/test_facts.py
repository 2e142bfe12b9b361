"""What the table says of well-known calls, judged by really writing a tensor and calling backward."""

import contextlib

import pytest
import torch
import torch.nn.functional as F
from gradguard.autograd.lineage import FLAT, OVERWRITES
from gradguard.libraries import table
from torch import nn

from tools.probe.calls import Call, call
from tools.probe.tensors import BATCH, IMAGE, MATRIX, VECTOR, index, mask, real

FUNCTIONAL = "torch.nn.functional."
SQUARE = real(4, 4)
KERNEL = real(4, 4, 3, 3)


def behaviour(name, given):
    operation = table.operation(name)
    return operation.behaviour(given.features(operation.signature).get)


def layer_behaviour(name, constructor, training=True):
    layer = table.layer(name)
    features = {f"self.{slot}": it for slot, it in constructor.features(layer.constructor).items()}
    return layer.forward.behaviour((features | {"self.training": repr(training)}).get)


def surely_saved(does, needing_grad, present):
    saves = [it for it in does.saves if not it.if_grad or needing_grad in it.if_grad]
    assert all(it.sure for it in saves)
    return {it.what for it in saves if isinstance(it.what, int) or it.what in present}


def run(name, given, needing_grad):
    """The call's tensors by slot and its results by index, with one slot computed from a leaf."""
    signature = table.operation(name).signature
    given = given.map(torch.clone)
    source = given.bind(signature)[needing_grad].requires_grad_()
    given = given.with_slot(signature, needing_grad, source.clone())
    namespace, _, short = name.rpartition(".")
    owner = {"torch": torch, "Tensor": torch.Tensor, "torch.nn.functional": F}[namespace]
    returned = getattr(owner, short)(*given.args, **given.kwargs)
    tensors = {slot: it for slot, it in given.bind(signature).items() if isinstance(it, torch.Tensor)}
    return tensors | dict(enumerate(returned if isinstance(returned, tuple) else [returned]))


def fails_after_writing(tensor, loss):
    with torch.no_grad():
        tensor.copy_(tensor.clone())
    try:
        loss.backward()
    except RuntimeError as error:
        assert "modified by an inplace operation" in str(error)
        return True
    return False


SAVES = [
    *((f"torch.{name}", call(MATRIX), "input", {0}) for name in ("relu", "sigmoid", "tanh", "exp")),
    ("Tensor.softmax", call(MATRIX, dim=-1), "input", {0}),
    *((FUNCTIONAL + name, call(MATRIX), "input", {0}) for name in ("leaky_relu_", "elu_")),
    *((FUNCTIONAL + name, call(MATRIX), "input", {"input"}) for name in ("gelu", "silu", "leaky_relu", "elu")),
    ("torch.clip", call(MATRIX, min=0.5), "input", {"input"}),
    ("Tensor.__pow__", call(MATRIX, 2), "input", {"input"}),
    (FUNCTIONAL + "layer_norm", call(MATRIX, (4,)), "input", {"input"}),
    (FUNCTIONAL + "avg_pool2d", call(IMAGE, 2), "input", {"input"}),
    ("torch.gather", call(MATRIX, 1, index(3, 2)), "input", {"input", "index"}),
    *((f"Tensor.{name}", call(MATRIX), "input", {"input", 0}) for name in ("norm", "std", "max")),
    ("Tensor.__rpow__", call(MATRIX, 2), "input", {"input", 0}),
    ("Tensor.max", call(MATRIX, axis=1), "input", {1}),
    ("torch.max", call(MATRIX, VECTOR), "input", {"input", "other"}),
    ("torch.add", call(MATRIX, MATRIX), "input", set()),
    ("Tensor.mean", call(MATRIX), "input", set()),
    (FUNCTIONAL + "dropout", call(MATRIX), "input", set()),
    ("Tensor.__mul__", call(MATRIX, 2), "input", set()),
    ("Tensor.__rtruediv__", call(MATRIX, 2), "input", set()),
    (FUNCTIONAL + "silu", call(MATRIX, inplace=True), "input", set()),
    ("Tensor.pow_", call(MATRIX, 2), "input", set()),
    (FUNCTIONAL + "interpolate", call(IMAGE, 3, mode="area"), "input", {"input"}),
    (FUNCTIONAL + "interpolate", call(IMAGE, 3, mode="bilinear"), "input", set()),
    (FUNCTIONAL + "pad", call(IMAGE, (1, 1)), "input", set()),
    (FUNCTIONAL + "pad", call(IMAGE, (1, 1, 1, 1), mode="reflect"), "input", {"input"}),
    (FUNCTIONAL + "adaptive_avg_pool2d", call(IMAGE, (1, 1)), "input", set()),
    (FUNCTIONAL + "adaptive_avg_pool2d", call(IMAGE, 3), "input", {"input"}),
    *(
        (name, call(BATCH, other), "input", {"other"})
        for name, other in (("torch.mul", BATCH), ("torch.matmul", SQUARE))
    ),
    *(
        (name, call(BATCH, other), "other", {"input"})
        for name, other in (("torch.mul", BATCH), ("torch.matmul", SQUARE))
    ),
    (FUNCTIONAL + "linear", call(BATCH, SQUARE, VECTOR), "input", {"weight"}),
    (FUNCTIONAL + "linear", call(BATCH, SQUARE, VECTOR), "weight", {"input"}),
    (FUNCTIONAL + "linear", call(BATCH, SQUARE, VECTOR), "bias", set()),
    *((FUNCTIONAL + "conv2d", call(IMAGE, KERNEL), slot, {"input", "weight"}) for slot in ("input", "weight")),
    ("Tensor.masked_fill", call(MATRIX, mask(3, 4), 0.0), "input", {"mask"}),
    ("torch.where", call(mask(3, 4), MATRIX, 0.0), "input", {"condition"}),
    (FUNCTIONAL + "embedding", call(index(5), MATRIX), "weight", {"input"}),
    (FUNCTIONAL + "cross_entropy", call(MATRIX, index(3)), "input", {"target"}),
    (FUNCTIONAL + "scaled_dot_product_attention", call(IMAGE, IMAGE, IMAGE), "query", {"query", "key", "value", 0}),
]


@pytest.mark.parametrize(("name", "given", "needing_grad", "expected"), SAVES)
def test_saves(name, given, needing_grad, expected):
    does = behaviour(name, given)
    # A written argument is the result under another name.
    candidates = [what for what in run(name, given, needing_grad) if what not in does.writes]
    failing = set()
    for what in candidates:
        tensors = run(name, given, needing_grad)
        if fails_after_writing(tensors[what], tensors[0].sum()):
            failing.add(what)
    assert surely_saved(does, needing_grad, candidates) == failing == expected


@pytest.mark.parametrize(
    ("name", "given", "frees"),
    [
        ("torch.mul", call(MATRIX, 2), True),
        (FUNCTIONAL + "dropout", call(MATRIX), True),
        ("torch.add", call(MATRIX, 2), False),
        ("torch.mean", call(MATRIX), False),
    ],
)
def test_second_backward(name, given, frees):
    assert behaviour(name, given).frees == frees
    loss = run(name, given, "input")[0].sum()
    loss.backward()
    if frees:
        with pytest.raises(RuntimeError, match="a second time"):
            loss.backward()
    else:
        loss.backward()


@pytest.mark.parametrize(
    ("name", "given", "alias", "written"),
    [
        (FUNCTIONAL + "dropout", call(MATRIX, training=False, inplace=True), "same", False),
        (FUNCTIONAL + "dropout", call(MATRIX, inplace=True), "same", True),
        (FUNCTIONAL + "relu", call(MATRIX, True), "same", True),
        (FUNCTIONAL + "relu", call(MATRIX), None, False),
        (FUNCTIONAL + "pad", call(MATRIX, (0, 0)), None, False),
        ("Tensor.unsqueeze_", call(MATRIX, 0), "same", True),
        ("Tensor.__iadd__", call(MATRIX, 1), "same", True),
        ("Tensor.view", call(MATRIX, 4, 3), "view", False),
        ("Tensor.chunk", call(MATRIX, 2), "multi-view", False),
        ("Tensor.expand", call(MATRIX, 2, 3, 4), "expand", False),
        ("Tensor.detach", call(MATRIX), "detach", False),
        ("Tensor.repeat", call(MATRIX, 1, 1), None, False),
        ("Tensor.sum", call(MATRIX, 0), None, False),
    ],
)
def test_aliases_and_writes(name, given, alias, written):
    does = behaviour(name, given)
    assert (does.results[0].alias, does.results[0].alias_sure) == (alias, True)
    assert does.writes == (("input",) if written else ())
    tensors = run(name, given, "input")
    assert (tensors["input"]._version > 0) == written
    assert (tensors[0] is tensors["input"]) == (alias == "same")
    assert (tensors[0].data_ptr() == tensors["input"].data_ptr()) == (alias is not None)


def test_a_write_spoils_the_operand_that_it_saved():
    assert surely_saved(behaviour("Tensor.__imul__", call(MATRIX, MATRIX)), "input", {"other"}) == {"other"}
    x = MATRIX.clone().requires_grad_() + 1
    x *= x
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        x.sum().backward()


def test_linear_saves_a_copy_of_a_permuted_input():
    assert next(it for it in behaviour(FUNCTIONAL + "linear", Call()).saves if it.what == "input").copies_strided
    x = real(3, 2, 4).transpose(0, 1)
    assert not fails_after_writing(x, nn.Linear(4, 4)(x).sum())


def test_writes_to_an_expanded_tensor():
    add, zero = behaviour("Tensor.add_", call(MATRIX, 1)), behaviour("Tensor.zero_", call(MATRIX))
    assert (add.refuses_overlap, add.overlap_needs_backward) == (True, False)
    assert (zero.refuses_overlap, zero.overlap_needs_backward) == (True, True)
    expanded = (VECTOR.clone().requires_grad_() + 1).expand(3, 4)
    with pytest.raises(RuntimeError, match="single memory location"):
        expanded.add_(1)
    loss = expanded.zero_().sum()
    with pytest.raises(RuntimeError, match="single memory location"):
        loss.backward()


@pytest.mark.parametrize(
    ("name", "constructor", "given", "expected"),
    [
        ("Linear", call(4, 4), BATCH, {"input"}),
        ("Conv2d", call(4, 4, 3, padding=1), IMAGE, {"input", "weight"}),
        ("Conv2d", call(4, 4, 3, padding=1, padding_mode="circular"), IMAGE, {"weight"}),
        ("LayerNorm", call(4), BATCH, {"input", "weight", "bias"}),
        ("BatchNorm2d", call(4), IMAGE, {"input", "weight", "running_mean", "running_var"}),
        ("Embedding", call(3, 4), index(5), {"input"}),
    ],
)
def test_layers_whose_input_needs_no_grad(name, constructor, given, expected):
    candidates = ["input", *(state.name for state in table.layer(name).state)]
    failing = set()
    for what in candidates:
        module, x = getattr(nn, name)(*constructor.args, **constructor.kwargs), given.clone()
        if fails_after_writing(x if what == "input" else getattr(module, what), module(x).sum()):
            failing.add(what)
    assert surely_saved(layer_behaviour(name, constructor), "weight", candidates) == failing == expected


@pytest.mark.parametrize(
    ("name", "constructor"), [("BatchNorm2d", call(4)), ("InstanceNorm2d", call(4, track_running_stats=True))]
)
def test_running_statistics_survive_a_second_forward(name, constructor):
    does = layer_behaviour(name, constructor)
    assert does.writes
    assert not set(does.writes) & {it.what for it in does.saves}
    module, x = getattr(nn, name)(*constructor.args, **constructor.kwargs), IMAGE.clone().requires_grad_()
    (module(x) + module(x)).sum().backward()


def test_max_norm_writes_the_weight_off_the_graph():
    assert layer_behaviour("Embedding", call(3, 4)).writes == ()
    does = layer_behaviour("Embedding", call(3, 4, max_norm=1.0))
    assert does.writes == does.unrecorded == ("weight",)
    module = nn.Embedding(3, 4, max_norm=1.0)
    loss = module.weight.square().sum()
    module(index(2))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("written", [0, 1])
@pytest.mark.parametrize("trained", [0, 1])
def test_spmm_saves_a_sparse_matrix_as_its_dense_sample(trained, written):
    operands = [torch.eye(3).to_sparse(), torch.ones(3, 2)]
    operands[trained] = operands[trained].requires_grad_().clone()
    total = torch.spmm(*operands).sum()
    torch.autograd.graph.increment_version(operands[written])
    with pytest.raises(RuntimeError, match="inplace") if written != trained else contextlib.nullcontext():
        total.backward()


@pytest.mark.parametrize("name", sorted(FLAT | OVERWRITES))
def test_operations_that_send_back_zeros(name):
    leaf = torch.rand(4, requires_grad=True)
    arguments = {"fill_": [1.0], "copy_": [torch.ones(4)], "bernoulli_": [0.5]}.get(name, [])
    (getattr(torch.Tensor, name, None) or getattr(torch, name))(leaf * 1, *arguments).sum().backward()
    assert not leaf.grad.any()
