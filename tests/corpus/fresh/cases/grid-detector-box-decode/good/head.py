import torch
import torch.nn as nn


class Detect(nn.Module):
    strides = (8, 16)

    def __init__(self, classes, channels):
        super().__init__()
        self.fields = classes + 5
        self.convs = nn.ModuleList(nn.Conv2d(c, self.fields, 1) for c in channels)

    @staticmethod
    def cells(rows, columns):
        ys, xs = torch.meshgrid(torch.arange(rows), torch.arange(columns), indexing="ij")
        return torch.stack((xs, ys), 2).float()

    def forward(self, levels):
        found = []
        for i, conv in enumerate(self.convs):
            levels[i] = conv(levels[i]).permute(0, 2, 3, 1).contiguous()
            batch, rows, columns, _ = levels[i].shape
            y = levels[i].sigmoid()
            centre, rest = y.tensor_split([2], dim=-1)
            y = torch.cat(((centre + self.cells(rows, columns)) * self.strides[i], rest), -1)
            found.append(y.view(batch, -1, self.fields))
        return torch.cat(found, 1)
