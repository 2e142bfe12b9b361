import copy

import torch
from torch import nn


class Trainer:
    def __init__(self):
        self.generator = nn.Sequential(nn.Linear(4, 16), nn.LeakyReLU(0.2, inplace=True), nn.Linear(16, 2))
        self.critic = nn.Sequential(nn.Linear(2, 24), nn.LeakyReLU(0.2, inplace=True), nn.Linear(24, 1))
        self.shadow = copy.deepcopy(self.generator)
        self.generator_optimizer = torch.optim.Adam(self.generator.parameters())
        self.critic_optimizer = torch.optim.RMSprop(self.critic.parameters())
        self.updates = 0

    def generate(self, state):
        state["fake"] = self.generator(torch.empty(8, 4).uniform_(-1, 1))

    def score(self, state):
        state["score"] = self.critic(state["fake"])

    def update_generator(self, state):
        self.generator_optimizer.zero_grad()
        (-state["score"].mean()).backward()
        self.generator_optimizer.step()
        self.updates += 1

    def update_critic(self, state):
        self.critic_optimizer.zero_grad()
        loss = self.critic(state["fake"].detach()).mean()
        loss -= self.critic(state["real"]).mean()
        loss.backward()
        self.critic_optimizer.step()

    @torch.no_grad()
    def average(self, state):
        for slow, fast in zip(self.shadow.parameters(), self.generator.parameters()):
            slow.lerp_(fast, 0.01)
