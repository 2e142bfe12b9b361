import torch

from adaptation import Network

classes, domains = Network()(torch.randn(4, 5), strength=0.3)
(classes.logsumexp(1).mean() + domains.sigmoid().mean()).backward()
