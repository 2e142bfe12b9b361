import argparse

import torch
import torch.nn.functional as F
from torch import nn

import penalties


def options():
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=4)
    parser.add_argument("--r1-every", type=int, default=2)
    parser.add_argument("--no-r1", dest="r1", action="store_false")
    return parser.parse_args()


def main(steps, r1_every, r1):
    critic = nn.Sequential(nn.Conv2d(1, 4, 3), nn.LeakyReLU(0.2, True), nn.Flatten(), nn.Linear(64, 1))
    optimizer = torch.optim.Adam(critic.parameters(), betas=(0.0, 0.99))
    for step in range(steps):
        regularise = r1 and step % r1_every == 0
        real = torch.randn(4, 1, 6, 6).requires_grad_(regularise)
        scores = critic(real)
        terms = {"real": F.softplus(-scores).mean(), "fake": F.softplus(critic(torch.rand(4, 1, 6, 6))).mean()}
        if regularise:
            terms["r1"] = 5 * penalties.r1_penalty(scores, real)
        critic.zero_grad()
        sum(terms.values()).backward()
        optimizer.step()


if __name__ == "__main__":
    main(**vars(options()))
