import torch
import torch.nn.functional as F
from torch import nn


class Cohort(object):
    def __init__(self, size):
        self.size = size
        self.models, self.optimizers = [], []
        for i in range(size):
            model = nn.Sequential(nn.Linear(5, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 3))
            self.models.append(model)
            self.optimizers.append(torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, nesterov=True))

    def train_batch(self, x, y):
        outputs = [model(x) for model in self.models]
        for i in range(self.size):
            mimic = 0
            for j in range(self.size):
                if i != j:
                    mimic += F.kl_div(outputs[i].log_softmax(1), outputs[j].softmax(1), reduction="batchmean")
            loss = F.cross_entropy(outputs[i], y) + mimic / (self.size - 1)
            self.optimizers[i].zero_grad()
            loss.backward(retain_graph=True)
            self.optimizers[i].step()


cohort = Cohort(3)
for _ in range(2):
    cohort.train_batch(torch.randn(6, 5), torch.randint(3, (6,)))
