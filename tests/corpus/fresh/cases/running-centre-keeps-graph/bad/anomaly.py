import torch


class Compactness(torch.nn.Module):
    def __init__(self, width, momentum=0.9):
        super().__init__()
        self.momentum = momentum
        self.register_buffer("centre", torch.zeros(width))

    def forward(self, z):
        self.centre = self.momentum * self.centre + (1 - self.momentum) * z.mean(0)
        loss = torch.nn.functional.pairwise_distance(z, self.centre).mean()
        return loss
