import torch
from torch import nn
from torch.nn.utils import weight_norm


class Conditioner(nn.Module):
    def __init__(self, channels, channels_last=False):
        super().__init__()
        self.conv = weight_norm(nn.Conv1d(channels, channels, 3, padding=2, dilation=2))
        self.channels_last = channels_last

    def forward(self, x, mask):
        log_scale = torch.tanh(self.conv(x * mask))
        if self.channels_last:
            log_scale = log_scale.transpose(1, 2)
        inverse = log_scale.contiguous().to(x.dtype).neg_()
        return inverse.exp_()
