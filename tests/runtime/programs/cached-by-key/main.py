import csv

import torch
from torch import nn


class FeatureStore:
    """Turns each product's record into a tensor once."""

    def __init__(self):
        self.cache, self.hits = {}, 0

    def get(self, row):
        if row["product"] in self.cache:
            self.hits += 1
        else:
            self.cache[row["product"]] = torch.tensor([float(row[name]) for name in ("price", "weight", "rating")])
        return self.cache[row["product"]]


def discounted(features, rate):
    features[0] *= 1 - rate
    return features


torch.autograd.set_detect_anomaly(True)
with open("orders.csv") as file:
    orders = list(csv.DictReader(file))
store = FeatureStore()
demand = nn.Sequential(nn.Linear(3, 8), nn.ELU(inplace=True), nn.Linear(8, 1))
for parameter in demand.parameters():
    parameter.data.mul_(0.1)
optimizer = torch.optim.SGD(demand.parameters(), lr=1e-3)
errors = torch.zeros(len(orders))
loss = 0
for number, order in enumerate(orders):
    features = discounted(store.get(order), float(order["discount"]))
    error = (demand(features) - float(order["units"])).square().sum()
    errors[number] = error.detach()
    loss += error
loss /= len(orders)
loss.backward()
optimizer.step()
