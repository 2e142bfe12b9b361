from __future__ import annotations

from dataclasses import dataclass

from torch import Tensor, nn


@dataclass
class Boxes:
    corners: Tensor
    margin: float = 0.02

    def __post_init__(self) -> None:
        self.corners = self.corners.clamp(self.margin, 1 - self.margin)

    @property
    def area(self) -> Tensor:
        return (self.corners[..., 2:] - self.corners[..., :2]).abs().prod(-1)


class BoxHead(nn.Module):
    def __init__(self, width: int = 8) -> None:
        super().__init__()
        self.regress = nn.Linear(width, 4)

    def forward(self, queries: Tensor) -> Boxes:
        return Boxes(self.regress(queries).sigmoid())
