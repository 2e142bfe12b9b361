"""The CPU time of one training step of a small transformer under each watcher, as a ratio to a plain step."""

from __future__ import annotations

import statistics
import time
import warnings
from contextlib import nullcontext

import gradguard
import torch
from torch import nn

ROUNDS, STEPS = 9, 4
WATCHERS = {
    "plain": nullcontext,
    "gradguard run": gradguard.watch,
    "gradguard run --silent-writes": lambda: gradguard.watch(silent_writes=True),
    "detect_anomaly": torch.autograd.detect_anomaly,
}
SIZES = {"small": (128, 16, 32), "tiny": (32, 4, 16)}  # width, batch, length


def measure(width: int, batch: int, length: int) -> dict[str, list[float]]:
    layer = nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True)
    model = nn.Sequential(nn.Embedding(256, width), nn.TransformerEncoder(layer, 2), nn.Linear(width, 256))
    optimizer = torch.optim.AdamW(model.parameters())
    tokens = torch.randint(256, (batch, length + 1))

    def step() -> None:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten()).backward()
        optimizer.step()

    seconds: dict[str, list[float]] = {name: [] for name in WATCHERS}
    for _ in range(ROUNDS):  # in turns, so that a busy moment slows them all
        for name, watcher in WATCHERS.items():
            with watcher():
                step()
                start = time.process_time()
                for _ in range(STEPS):
                    step()
                seconds[name].append((time.process_time() - start) / STEPS)
    return seconds


def main() -> None:
    warnings.filterwarnings("ignore", "Anomaly Detection")
    torch.manual_seed(0)
    torch.set_num_threads(1)
    for size, (width, batch, length) in SIZES.items():
        seconds = measure(width, batch, length)
        plain = seconds.pop("plain")
        print(f"{size}: 2 layers, width {width}, {batch} x {length} tokens, {statistics.median(plain) * 1e3:.0f} ms")
        for name, times in seconds.items():
            print(f"  {name}: {statistics.median(a / b for a, b in zip(times, plain, strict=True)):.2f}x")


if __name__ == "__main__":
    main()
