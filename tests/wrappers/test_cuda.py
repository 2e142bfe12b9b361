"""Programs for a GPU. Where PyTorch is a CUDA build, fake tensors confirm them; no GPU is needed."""

import pytest
import torch
from gradguard.analysis import Workspace
from gradguard.source.environment import Environment
from gradguard.source.settings import Settings

from tests.wrappers.harness import assert_confirmed, assert_marks, program, write
from tools.probe.cuda import pretending

START = """
    import torch.nn.functional as F
    layer = nn.Linear(8, 8).to("cuda:0")
    x = layer(torch.randn(2, 5, 8, device="cuda:0"))
"""
PROGRAMS = {
    "cuDNN saves its output": """
        out, _ = nn.GRU(8, 8, batch_first=True).cuda()(x)
        out += x  # error: saved-modified
        out.sum().backward()
    """,
    "cuDNN saves its input": """
        x += nn.RNN(8, 8, batch_first=True).cuda()(x)[0]  # error: saved-modified
        x.sum().backward()
    """,
    "cuDNN does not save the last state": """
        out, state = nn.GRU(8, 8).cuda()(x)
        state *= 2
        (out.sum() + state.sum()).backward()
    """,
    "a fused LSTM cell saves its new memory": """
        hidden, memory = nn.LSTMCell(8, 8).cuda()(x.sum(0))
        memory *= 0.5  # error: saved-modified
        hidden.sum().backward()
    """,
    "a fused GRU cell saves the state, though its weights are frozen": """
        state = x.sum(0)
        state += nn.GRUCell(8, 8).cuda().requires_grad_(False)(x.mean(0), state)  # error: saved-modified
        state.sum().backward()
    """,
    "attention with dropout saves its output": """
        heads = x.unsqueeze(1)
        out = F.scaled_dot_product_attention(heads, heads, heads, dropout_p=0.1)
        out += heads  # error: saved-modified
        out.sum().backward()
    """,
    "a move to the CPU copies": """
        gates = x.sigmoid()
        gates.detach().cpu().clamp_(0, 1)
        gates.sum().backward()
    """,
    "a move to the same GPU does not": """
        gates = x.sigmoid()
        gates.detach().to(layer.weight.device).clamp_(0, 1)  # error: saved-modified
        gates.sum().backward()
    """,
    "under autocast a norm copies its half-precision input": """
        with torch.autocast("cuda"):
            hidden = layer(x)
            hidden += F.layer_norm(hidden, (8,))
        hidden.sum().backward()
    """,
    "under autocast a softmax gives float32": """
        with torch.autocast("cuda"):
            weights = layer(x).softmax(-1)
        weights.float().mul_(2)  # error: saved-modified
        weights.sum().backward()
    """,
    "under autocast a sigmoid does not": """
        with torch.cuda.amp.autocast():
            gates = layer(x).sigmoid()
        gates.float().mul_(2)
        gates.sum().backward()
    """,
    "under autocast a mix of dtypes is widened": """
        with torch.autocast("cuda"):
            hidden = layer(x)
            out = torch.addcmul(x, hidden, x)
        hidden += 1
        out.sum().backward()
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_on_a_gpu(name, tmp_path):
    text = program(START, PROGRAMS[name])
    if torch.version.cuda:
        with pretending():
            assert_confirmed(text)
    assert_marks(tmp_path, text)


ASKS = """
    device = "cuda" if torch.cuda.is_available() else "cpu"
    gru, x = nn.GRU(8, 8).to(device), torch.randn(2, 5, 8).to(device)
"""
RESIDUAL = """
    out, _ = gru(x)
    out += x
    out.sum().backward()
"""
PREVIEW = """
    gates = gru(x)[0].sigmoid()
    gates.detach().cpu().clamp_(0, 1)
    gates.sum().backward()
"""
ALONE = """
    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.gru = nn.GRU(8, 8)

        def forward(self, x):
            out, _ = self.gru(x)
            out += x
            return out
"""


def findings(root, text, device=None):
    write(root, {"main.py": text})
    return Workspace(root, Settings(device=device), Environment()).check(root / "main.py").findings


@pytest.mark.parametrize(
    ("parts", "device", "severities"),
    [
        ((ASKS, RESIDUAL), None, ["warning"]),
        ((ASKS, RESIDUAL), "cuda", ["error"]),
        ((ASKS, RESIDUAL), "cpu", []),
        ((ASKS, PREVIEW), None, []),
        ((ASKS, PREVIEW), "cpu", ["error"]),
        ((ALONE,), None, ["warning"]),
        ((ALONE,), "cpu", []),
    ],
)
def test_the_setting_decides_where_the_code_leaves_it_open(parts, device, severities, tmp_path):
    assert [finding.severity for finding in findings(tmp_path, program(*parts), device)] == severities


@pytest.mark.parametrize("parts", [(ASKS, RESIDUAL), (ALONE,)])
def test_a_finding_on_one_device_says_which(parts, tmp_path):
    (finding,) = findings(tmp_path, program(*parts))
    assert "on CUDA, though not on the CPU" in finding.message
    assert "the code runs on a CUDA GPU" in [assumption.text for assumption in finding.story.assumptions]


def test_what_both_devices_save_assumes_neither(tmp_path):
    (finding,) = findings(tmp_path, program(ALONE.replace("GRU", "LSTM")))
    assert "CUDA" not in finding.message
    assert "CPU" not in finding.message
