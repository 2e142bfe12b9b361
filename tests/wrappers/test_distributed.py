"""DistributedDataParallel, whose broadcast of buffers counted as a write up to torch 2.11, and spawned workers."""

import pytest
from gradguard.analysis import Workspace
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
