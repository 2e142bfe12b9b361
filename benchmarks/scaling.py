"""Shows that time and memory grow in step with the code, by checking five shapes of project at two sizes.

    python -m benchmarks.scaling

Each figure is the larger project's cost over the smaller's, both less that of checking an empty file.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

GROWTH = 10
HEADER = "import torch\nfrom torch import nn\n\n"
BLOCK = """
class Block{n}(nn.Module):
    def __init__(self, inner=None):
        super().__init__()
        self.mix = nn.Linear(4, 4)

    def forward(self, x):
        out = self.mix(x).relu() * 2
        out += x
        return out
"""


def many_files(size: int) -> dict[str, str]:
    return {f"block{n}.py": HEADER + "".join(BLOCK.format(n=k) for k in range(5)) for n in range(size)}


def long_function(size: int) -> dict[str, str]:
    step = "    h = net(h).tanh() * 2\n    h += 1\n"
    body = f"def train(net, h):\n{step * size}    h.sum().backward()\n"
    return {"main.py": f"{HEADER}{body}\ntrain(nn.Linear(4, 4), torch.randn(4))\n"}


def writes_to_one_tensor(size: int) -> dict[str, str]:
    writes = "h += 1\n" * size
    return {"main.py": f"{HEADER}h = nn.Linear(4, 4)(torch.randn(4))\n{writes}h.sum().backward()\n"}


def chain_of_elifs(size: int) -> dict[str, str]:
    arms = "".join(f"elif k == {n}:\n    h += {n}\n" for n in range(size))
    start = "k, h = int(input()), nn.Linear(4, 4)(torch.randn(4))\nif k < 0:\n    pass\n"
    return {"main.py": f"{HEADER}{start}{arms}h.sum().backward()\n"}


def deep_nesting(size: int) -> dict[str, str]:
    """Python allows 20 nested loops and 100 levels of indentation, so one level in six is a loop."""
    lines = []
    for level in range(size):
        opener = f"for i{level} in range(100):" if level % 6 == 0 else f"if h.sum() > {level}:"
        lines += ["    " * (level + 1) + line for line in ("h = net(h) * 2", "h += 1", opener)]
    body = "\n".join(["def train(net, h):", *lines, "    " * (size + 1) + "h = h + 1", "    return h\n"])
    return {
        f"main{n}.py": f"{HEADER}{body}\ntrain(nn.Linear(4, 4), torch.randn(4)).sum().backward()\n" for n in range(20)
    }


def cost(files: dict[str, str]) -> tuple[float, int, str]:
    """CPU seconds, peak KiB, and the closing line."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text)
        command = [sys.executable, "-m", "gradguard", "check", "--no-cache", "--jobs", "1", folder]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
            assert process.stdout is not None
            closing = process.stdout.read().strip().splitlines()[-1]
            usage = os.wait4(process.pid, 0)[2]
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss, closing


def main() -> None:
    shapes: list[tuple[Callable[[int], dict[str, str]], int]] = [
        (many_files, 40),
        (long_function, 1000),
        (writes_to_one_tensor, 2000),
        (chain_of_elifs, 200),
        (deep_nesting, 9),
    ]
    idle_time, idle_memory, _ = min(cost({"empty.py": "import torch\n"}) for _ in range(3))
    for shape, size in shapes:
        (time, memory, _), (more_time, more_memory, closing) = cost(shape(size)), cost(shape(size * GROWTH))
        time_ratio = (more_time - idle_time) / (time - idle_time)
        memory_ratio = (more_memory - idle_memory) / max(memory - idle_memory, 1)
        print(
            f"{shape.__name__}, {GROWTH} times the size: time {time_ratio:.1f}x, memory {memory_ratio:.1f}x. {closing}"
        )


if __name__ == "__main__":
    main()
