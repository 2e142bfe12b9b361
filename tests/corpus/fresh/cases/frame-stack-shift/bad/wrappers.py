import numpy as np
import torch


class Stacked:
    def __init__(self, workers, frames):
        self.workers = workers
        self.frames = torch.zeros(workers, frames, 4)

    def observe(self):
        return self.frames

    def step(self, action):
        frame = np.random.randn(self.workers, 4) + action.numpy()[:, None]
        self.frames[:, :-1] = self.frames[:, 1:].clone()
        self.frames[:, -1] = torch.from_numpy(frame).float()
        return self.observe(), -action.abs()
