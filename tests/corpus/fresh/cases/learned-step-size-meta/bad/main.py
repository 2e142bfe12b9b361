from dataclasses import dataclass

import torch
import torch.nn.functional as F


@dataclass(frozen=True)
class Task:
    support: tuple
    query: tuple

    @classmethod
    def sine(cls):
        phase = torch.rand(()) * 3
        x = torch.rand(2, 6, 1) * 6
        return cls((x[0], torch.sin(x[0] + phase)), (x[1], torch.sin(x[1] + phase)))


def predict(weights, x):
    hidden = torch.tanh(F.linear(x, weights["w1"], weights["b1"]))
    return F.linear(hidden, weights["w2"])


def adapt(initial, rates, task, steps=2):
    fast = {name: value.clone() for name, value in initial.items()}
    x, y = task.support
    for _ in range(steps):
        grads = torch.autograd.grad(F.mse_loss(predict(fast, x), y), list(fast.values()), create_graph=True)
        for name, grad in zip(list(fast), grads):
            fast[name] -= rates[name] * grad
    return fast


initial = {
    "w1": torch.randn(10, 1, requires_grad=True),
    "b1": torch.zeros(10, requires_grad=True),
    "w2": torch.randn(1, 10, requires_grad=True),
}
rates = {name: torch.full_like(value, 0.01).requires_grad_() for name, value in initial.items()}
outer = torch.optim.Adam([*initial.values(), *rates.values()], lr=1e-3)

for epoch in range(3):
    outer.zero_grad()
    for task in (Task.sine() for _ in range(2)):
        x, y = task.query
        F.mse_loss(predict(adapt(initial, rates, task), x), y).backward()
    outer.step()
