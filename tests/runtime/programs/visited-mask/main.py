import operator

import torch
import yaml
from torch import nn


class Planner(nn.Module):
    def __init__(self, masking):
        super().__init__()
        self.encode = nn.Sequential(nn.Linear(2, 16), nn.ReLU(inplace=True), nn.Linear(16, 16))
        self.masking = masking

    def forward(self, points):
        keys = self.encode(points)
        count, stops, _ = points.shape
        rows = torch.arange(count)
        visited = torch.zeros(count, stops, dtype=torch.bool)
        route = torch.zeros(count, stops, dtype=torch.long)
        query, log_likelihood = keys.mean(1), torch.zeros(count)
        for position in range(stops):
            scores = torch.einsum("bd,bnd->bn", query, keys)
            scores /= 4.0
            scores = operator.methodcaller(self.masking, visited, -1e9)(scores)
            policy = torch.distributions.Categorical(logits=scores)
            choice = policy.sample()
            log_likelihood += policy.log_prob(choice)
            route[:, position] = choice
            visited[rows, choice] = True
            query = keys[rows, choice]
        return route, log_likelihood


with open("problem.yaml") as file:
    problem = yaml.safe_load(file)
planner = Planner(problem["masking"])
optimizer = torch.optim.Adam(planner.parameters())
for _ in range(2):
    points = torch.rand(4, problem["stops"], 2)
    route, log_likelihood = planner(points)
    ordered = points.gather(1, route[..., None].expand(-1, -1, 2))
    length = (ordered - ordered.roll(1, 1)).norm(dim=-1).sum(1)
    length -= length.mean()
    optimizer.zero_grad()
    (length * log_likelihood).mean().backward()
    optimizer.step()
