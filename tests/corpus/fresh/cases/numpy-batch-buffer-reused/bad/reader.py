import numpy as np
import torch


class Reader:
    def __init__(self, rows, columns):
        self.block = np.empty((rows, columns), dtype=np.float32)
        self.rng = np.random.default_rng(0)

    def read(self):
        self.block[:] = self.rng.normal(size=self.block.shape)
        return torch.from_numpy(self.block)
