import torch
import yaml

from model import Regressor

with open("config.yaml") as file:
    config = yaml.safe_load(file)
features, targets = torch.randn(40, 6), torch.randn(40)
features -= features.mean(0)
features /= features.std(0)
model = Regressor(config)
optimizer = torch.optim.Adam(model.parameters())
seen = 0
for batch, wanted in zip(features.split(8), targets.split(8)):
    optimizer.zero_grad()
    loss = torch.nn.functional.mse_loss(model(batch), wanted)
    loss.backward()
    optimizer.step()
    seen += len(batch)
print(seen)
