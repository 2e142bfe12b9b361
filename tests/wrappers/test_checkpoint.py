"""Both kinds of checkpoint, against PyTorch."""

import pytest

from tests.wrappers.harness import disagreements, program

HEAD = """
from torch.utils.checkpoint import checkpoint, checkpoint_sequential
net = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3), nn.Sigmoid())
x = torch.randn(2, 3, requires_grad=True).clone()
"""
PROGRAMS = {
    "a write to its input": "y = checkpoint(net, x, REENTRANT)\nx += 1\ny.sum().backward()",
    "a write to an output that is not saved": "y = checkpoint(net[0], x, REENTRANT)\ny += 1\ny.sum().backward()",
    "a write to an output that would be saved": "y = checkpoint(net, x, REENTRANT)\ny += 1\ny.sum().backward()",
    "a fault inside": "y = checkpoint(lambda x: net(x).add_(1), x, REENTRANT)\ny.sum().backward()",
    "a fault deeper inside": "y = checkpoint(lambda x: net(x).add_(1).sin(), x, REENTRANT)\ny.sum().backward()",
    "a second backward": "y = checkpoint(net, x, REENTRANT)\ny.sum().backward()\ny.sum().backward()",
    "a retained graph": "y = checkpoint(net, x, REENTRANT)\ny.sum().backward(retain_graph=True)\ny.sum().backward()",
    "segments": "y = checkpoint_sequential(net, 2, x, REENTRANT)\ny += 1\ny.sum().backward()",
    "a write to the segments' input": "y = checkpoint_sequential(net, 2, x, REENTRANT)\nx += 1\ny.sum().backward()",
    "an input that needs no grad": "y = checkpoint(net, x.detach(), REENTRANT)\n"
    "for _ in range(2):\n    (y + x).sum().backward()",
}


@pytest.mark.parametrize("reentrant", [True, False])
def test_the_analysis_agrees_with_pytorch(reentrant, tmp_path):
    programs = {
        name: program(HEAD, text.replace("REENTRANT", f"use_reentrant={reentrant}")) for name, text in PROGRAMS.items()
    }
    assert disagreements(tmp_path, programs) == {}


def test_a_write_to_its_input_inside(judge):
    body = """
        y = checkpoint(lambda x: net(x.mul_(2)), x, use_reentrant=False)  # error: saved-modified
        y.sum().backward()
    """
    judge(program(HEAD, body))
