from torch import nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.dense, self.act = nn.Linear(4, 4), nn.Tanh()

    def forward(self, h):
        return h + self.act(self.dense(h))


class Tiny(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.out = nn.Embedding(7, 4), nn.Linear(4, 7)
        self.blocks = nn.Sequential(Block(), Block())

    def forward(self, ids):
        return self.out(self.blocks(self.embed(ids)))
