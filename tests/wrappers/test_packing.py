"""Packed sequences, against PyTorch."""

import pytest

from tests.wrappers.harness import disagreements, program

HEAD = """
from torch.nn.utils import rnn
x = torch.randn(3, 2, 4, requires_grad=True).clone()
lengths = torch.tensor([3, 2])
"""
CALLS = [
    "rnn.pack_padded_sequence(x, lengths).data",
    "rnn.pack_padded_sequence(x, lengths, enforce_sorted=False)[0]",
    "rnn.pack_padded_sequence(x, lengths).to('cpu').data",
    "rnn.pack_sequence([x[:, 0], x[:2, 1]]).data",
    "rnn.pad_sequence([x[:, 0], x[:2, 1]], batch_first=True)",
    "rnn.pad_packed_sequence(rnn.pack_padded_sequence(x, lengths))[0]",
    "rnn.PackedSequence(x.exp(), lengths).data",
    "rnn.unpack_sequence(rnn.pack_padded_sequence(x, lengths))[0]",
]
ENDINGS = ["x += 1", "lengths += 1", "result += 1", "loss.backward()"]


@pytest.mark.parametrize("call", CALLS)
def test_the_analysis_agrees_with_pytorch(call, tmp_path):
    programs = {
        ending: program(HEAD, f"result = {call}\nloss = result.sum()\n{ending}\nloss.backward()\n")
        for ending in ENDINGS
    }
    assert disagreements(tmp_path, programs) == {}


PROGRAMS = {
    "a step between two losses": """
        layer = nn.GRU(4, 4)
        optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
        packed, last = layer(rnn.pack_padded_sequence(x, lengths))
        last.sum().backward(retain_graph=True)
        optimizer.step()  # error: stale-graph
        rnn.pad_packed_sequence(packed)[0].sum().backward()
    """,
    "a write upstream of the packing": """
        embedded = x.tanh()
        _, (last, _) = nn.LSTM(4, 4)(rnn.pack_padded_sequence(embedded, lengths))
        embedded[0] = 0  # error: saved-modified
        last.sum().backward()
    """,
    "a write to the padded output": """
        packed, _ = nn.LSTM(4, 4)(rnn.pack_padded_sequence(x, lengths))
        padded, _ = rnn.pad_packed_sequence(packed)
        padded += x
        padded.sum().backward()
    """,
    "a write to the packed input": """
        packed = rnn.pack_padded_sequence(x, lengths)
        _, last = nn.GRU(4, 4)(packed)
        packed.data.mul_(2)  # error: saved-modified
        last.sum().backward()
    """,
    "the output's data keeps its graph": """
        packed, _ = nn.LSTM(4, 4)(rnn.pack_padded_sequence(x, lengths))
        scores = packed.data.sigmoid()
        scores *= 2  # error: saved-modified
        scores.sum().backward()
    """,
    "a state that is saved": """
        state = torch.zeros(1, 2, 4)
        _, last = nn.GRU(4, 4)(rnn.pack_padded_sequence(x, lengths), state)
        state.copy_(last.detach())  # error: saved-modified
        last.sum().backward()
    """,
    "a state that is sorted first": """
        state = torch.zeros(1, 2, 4)
        _, last = nn.GRU(4, 4)(rnn.pack_padded_sequence(x, lengths, enforce_sorted=False), state)
        state.copy_(last.detach())
        last.sum().backward()
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(name, judge):
    judge(program(HEAD, PROGRAMS[name]))
