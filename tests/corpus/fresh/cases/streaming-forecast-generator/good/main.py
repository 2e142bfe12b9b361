from collections.abc import Iterator

import numpy as np
import torch
from torch import nn


class Forecaster(nn.Module):
    def __init__(self, width: int = 12) -> None:
        super().__init__()
        self.cell = nn.GRUCell(1, width)
        self.readout = nn.Linear(width, 1)

    def forward(self, reading, state):
        state = self.cell(reading, state)
        return self.readout(state), state


def meter_readings(count: int) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    series = np.sin(np.arange(count + 1) / 3).astype(np.float32)
    for now, following in zip(series, series[1:]):
        yield torch.tensor([[now]]), torch.tensor([[following]])


def online_losses(model, stream):
    state = None
    for reading, target in stream:
        guess, state = model(reading, state)
        yield (guess - target).abs().mean()
        state = state.detach()


def main() -> None:
    model = Forecaster()
    optimizer = torch.optim.RMSprop(model.parameters(), lr=1e-2)
    for tick, loss in enumerate(online_losses(model, meter_readings(12))):
        optimizer.zero_grad()
        loss.backward(retain_graph=True)
        optimizer.step()
        if tick % 4 == 0:
            print(f"{tick:3d} {loss.item():.4f}")


if __name__ == "__main__":
    main()
