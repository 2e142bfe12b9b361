import random
from typing import NamedTuple

import torch


class Memory(NamedTuple):
    example: torch.Tensor
    logits: torch.Tensor


class Reservoir:
    def __init__(self, capacity):
        self.capacity, self.seen, self._items = capacity, 0, []

    def __len__(self):
        return len(self._items)

    def offer(self, item):
        self.seen += 1
        if len(self) < self.capacity:
            self._items.append(item)
        elif (slot := random.randrange(self.seen)) < self.capacity:
            self._items[slot] = item

    def draw(self, count):
        picked = random.choices(self._items, k=count)
        return Memory(*map(torch.stack, zip(*picked)))
