import torch
import torch.nn.functional as F
from torch import nn

field = nn.Sequential(nn.Linear(3, 8), nn.ReLU(True), nn.Linear(8, 4))


def render(origins, directions):
    directions /= directions.norm(dim=-1, keepdim=True)
    depths = torch.linspace(0.1, 1, 6).expand(len(origins), 6).contiguous()
    depths += torch.rand_like(depths) * 0.05
    points = origins[:, None] + directions[:, None] * depths[..., None]
    inside = points.abs().amax(-1) < 1.5
    raw = points.new_zeros(*inside.shape, 4)
    raw[inside] = field(points[inside])
    alpha = 1 - torch.exp(-F.softplus(raw[..., 3]) * 0.15)
    alpha[:, -1] = 1
    through = torch.cumprod(1 - alpha + 1e-10, -1).roll(1, -1)
    through[:, 0] = 1
    weights = alpha * through
    colour = (weights[..., None] * raw[..., :3].sigmoid()).sum(1)
    colour += 1 - weights.sum(1, keepdim=True)
    return colour.clamp_(0, 1)


F.mse_loss(render(torch.zeros(5, 3), torch.randn(5, 3)), torch.rand(5, 3)).backward()
