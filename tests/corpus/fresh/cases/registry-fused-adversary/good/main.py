import torch
from torch.nn.functional import binary_cross_entropy_with_logits as bce

import zoo

CONFIG = {
    "predictor": {"type": "mlp", "inputs": 5, "outputs": 1},
    "adversary": {"type": "mlp", "inputs": 1, "outputs": 1, "hidden": 8},
    "optimizer": {"type": "adamw", "lr": 0.01},
}

predictor, adversary = zoo.build(CONFIG["predictor"]), zoo.build(CONFIG["adversary"])
predictor_opt = zoo.build(CONFIG["optimizer"], predictor)
adversary_opt = zoo.build(CONFIG["optimizer"], adversary)

for step in range(4):
    applicants = torch.randn(32, 5)
    repaid, group = torch.randint(2, (32, 1)).float(), torch.randint(2, (32, 1)).float()
    score = predictor(applicants)
    leak = bce(adversary(score), group)

    adversary_opt.zero_grad()
    leak.backward(retain_graph=True)
    adversary_opt.step()

    leak = bce(adversary(score), group)
    predictor_opt.zero_grad()
    (bce(score, repaid) - 0.3 * leak).backward()
    predictor_opt.step()
