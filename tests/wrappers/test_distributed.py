"""DistributedDataParallel, whose broadcast of buffers counted as a write up to torch 2.11, and spawned workers."""

import inspect

import pytest
import torch
from gradguard.analysis import Workspace
from gradguard.libraries.pytorch.collectives import SLOTS
from gradguard.source.environment import Environment
from gradguard.source.settings import Settings

from tests.wrappers.harness import assert_marks, program, write

WORKER = """
import torch.distributed as dist
import torch.multiprocessing as mp
from torch.nn.parallel import DistributedDataParallel as DDP

def work(rank, size, store):
    dist.init_process_group("gloo", init_method=store, rank=rank, world_size=size)
    net = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3))
    {}

if __name__ == "__main__":
    mp.spawn(work, args=(2, "file://store"), nprocs=2)
"""
TWICE = """net = DDP(net{})
    first = net(torch.randn(4, 3))
    second = {}(torch.randn(4, 3)){}
    (first + second).sum().backward()"""


@pytest.mark.parametrize(
    ("version", "options", "called", "mark"),
    [
        ((2, 11), "", "net", "  # error: saved-modified"),
        ((2, 12), "", "net", ""),
        ((2, 11), ", broadcast_buffers=False", "net", ""),
        ((2, 11), "", "net.module", ""),
    ],
)
def test_two_forwards_before_a_backward(version, options, called, mark, tmp_path):
    text = program(WORKER.format(TWICE.format(options, called, mark)))
    assert_marks(tmp_path, text, environment=Environment(torch_version=version))


def test_one_forward_for_each_backward(tmp_path):
    body = """net = DDP(net)
    for x in torch.randn(8, 4, 3):
        with net.no_sync():
            net(x).sum().backward()
        net(x).sum().backward()"""
    assert_marks(tmp_path, program(WORKER.format(body)), environment=Environment(torch_version=(2, 11)))


def test_a_fault_in_a_worker(tmp_path):
    body = """net = DDP(nn.SyncBatchNorm.convert_sync_batchnorm(net))
    y = net(torch.randn(4, 3)).exp()
    y /= size  # error: saved-modified
    y.sum().backward()"""
    assert_marks(tmp_path, program(WORKER.format(body)), environment=Environment(torch_version=(2, 13)))


def test_no_sync_skips_the_broadcast(tmp_path):
    body = """net = DDP(net)
    with net.no_sync():
        (net(torch.randn(4, 3)) + net(torch.randn(4, 3))).sum().backward()"""
    assert_marks(tmp_path, program(WORKER.format(body)), environment=Environment(torch_version=(2, 11)))


def test_a_synchronised_norm_saves_no_running_statistics(tmp_path):
    body = "net = nn.SyncBatchNorm.convert_sync_batchnorm(net)\n    " + TWICE.format("", "net", "")
    assert_marks(tmp_path, program(WORKER.format(body)), environment=Environment(torch_version=(2, 11)))


def test_the_message_names_the_buffer(tmp_path):
    write(tmp_path, {"main.py": program(WORKER.format(TWICE.format("", "net", "")))})
    workspace = Workspace(tmp_path, Settings(), Environment(torch_version=(2, 11)))
    (finding,) = workspace.check(tmp_path / "main.py").findings
    assert "the buffer `running_mean` of `nn.BatchNorm1d(3)`" in finding.message


GROUP = """
import os, sys, tempfile
import torch.distributed as dist
os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
folder = tempfile.TemporaryDirectory()
dist.init_process_group("gloo", store=dist.FileStore(f"{folder.name}/store", 1), rank=0, world_size=1)
net = nn.Linear(3, 3)
"""


@pytest.fixture
def leaves_the_group():
    yield
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


@pytest.mark.parametrize("name", SLOTS)
def test_a_collective_leaves_what_it_sends_alone_and_gives_no_graph(name, leaves_the_group):
    exec(program(GROUP), variables := {})
    sent, filled = torch.ones(4, requires_grad=True).exp(), torch.zeros(4)
    given = {
        slot[1]: [tensor] if slot[1].endswith("list") else tensor
        for slot, tensor in zip(SLOTS[name], (filled, sent), strict=True)
        if slot
    }
    collective = getattr(torch.distributed, name)
    positions = list(inspect.signature(collective).parameters)
    assert all(positions[slot[0]] == slot[1] for slot in SLOTS[name] if slot)
    collective(**given, **{root: 0 for root in ("src", "dst") if root in positions})
    assert (sent._version, filled.requires_grad) == (0, False)
    assert len(given) == 1 or torch.equal(filled, sent)
    variables["folder"].cleanup()


GATHERS = """
features = net(torch.randn(4, 3))
gathered = [torch.zeros_like(features) for _ in range(dist.get_world_size())]
dist.all_gather(gathered, features){}
torch.cat(gathered).sum().backward()
"""


def test_gathered_features_have_no_graph(tmp_path, leaves_the_group):
    text = program(GROUP, GATHERS.format("  # error: cut-graph"))
    assert_marks(tmp_path, text)
    with pytest.raises(RuntimeError, match="does not require grad"):
        exec(text, {})


def test_a_process_puts_its_own_features_back(tmp_path, leaves_the_group):
    text = program(GROUP, GATHERS.format("\ngathered[dist.get_rank()] = features"))
    assert_marks(tmp_path, text)
    exec(text, {})
