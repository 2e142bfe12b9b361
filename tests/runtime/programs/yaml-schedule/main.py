import torch
import yaml

from trainer import Trainer

with open("schedule.yaml") as file:
    schedule = yaml.safe_load(file)
trainer = Trainer()
for _ in range(schedule["batches"]):
    real = torch.randn(8, 2)
    real[:, 1] *= 0.3
    state = {"real": real}
    for phase in schedule["each_batch"]:
        getattr(trainer, phase)(state)
