import torch
import yaml

from models import Student


def cut_out(images):
    images = images.clone()
    images[:, :, 2:4, 2:4] = 0
    return images


with open("distil.yaml") as file:
    config = yaml.safe_load(file)
student, penalties = Student(), []
penalty = getattr(torch, config["penalty"])
for name, layer in student.named_modules():
    if name in config["taps"]:
        layer.register_forward_hook(lambda _layer, _inputs, output: penalties.append(penalty(output).mean()))
optimizer = torch.optim.SGD(student.parameters(), lr=0.05)
for step in range(3):
    penalties.clear()
    soft = torch.rand(2, 5)
    soft /= soft.sum(1, keepdim=True)
    loss = torch.nn.functional.cross_entropy(student(cut_out(torch.rand(2, 1, 6, 6))), soft)
    loss += 0.01 * sum(penalties)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
