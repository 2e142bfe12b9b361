import torch
import torch.nn.functional as F

from recommender import Propagator

links = (torch.rand(9, 9) > 0.6).float().to_sparse()
model = Propagator(4, 5, links)
users, items = model()
liked = (users[[0, 1]] * items[[2, 3]]).sum(1)
other = (users[[0, 1]] * items[[4, 0]]).sum(1)
(-F.logsigmoid(liked - other).mean()).backward()
