import torch

from flow import Step

step = Step(4)
z, logdet = step(torch.randn(3, 4, 2, 2))
(0.5 * z.pow(2).sum() - logdet).backward()
