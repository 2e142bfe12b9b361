import torch
import torch.nn.functional as F
from torch import nn

features = nn.Sequential(
    nn.Conv2d(3, 6, 3, padding=1), nn.ReLU(), nn.AvgPool2d(2), nn.Conv2d(6, 8, 3, padding=1), nn.ReLU()
).eval()
taps = {}


def tap(name):
    def hook(module, inputs, output):
        taps[name] = output

    return hook


features[1].register_forward_hook(tap("fine"))
features[4].register_forward_hook(tap("coarse"))


def gram(maps):
    flat = maps.flatten(2)
    return flat @ flat.transpose(1, 2) / flat.shape[-1]


features(torch.rand(1, 3, 12, 12))
targets = {name: gram(maps).detach() for name, maps in taps.items()}

canvas = torch.rand(1, 3, 12, 12, requires_grad=True)
optimizer = torch.optim.LBFGS([canvas], max_iter=3)
calls = 0


def closure():
    global calls
    calls += 1
    optimizer.zero_grad()
    features(canvas)
    loss = 1e3 * sum(F.mse_loss(gram(taps[name]), wanted) for name, wanted in targets.items())
    loss.backward()
    return loss


while calls < 6:
    optimizer.step(closure)
