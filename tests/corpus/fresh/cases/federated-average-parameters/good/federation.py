import copy

import torch


class Client:
    def __init__(self, x, y):
        self.x, self.y = x, y

    def train(self, shared):
        local = copy.deepcopy(shared)
        optimizer = torch.optim.SGD(local.parameters(), 0.05)
        for _ in range(2):
            optimizer.zero_grad()
            torch.nn.functional.huber_loss(local(self.x), self.y).backward()
            optimizer.step()
        before = shared.state_dict()
        return len(self.x), {key: value - before[key] for key, value in local.state_dict().items()}


class Server:
    def __init__(self, model):
        self.model = model

    def aggregate(self, reports):
        total = sum(size for size, _ in reports)
        for key, value in self.model.state_dict().items():
            for size, update in reports:
                value += update[key] * (size / total)
