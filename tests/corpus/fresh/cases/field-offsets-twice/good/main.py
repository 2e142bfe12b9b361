import torch

from ranking import FactorisationMachine

model = FactorisationMachine([3, 4, 5])
clicks = torch.tensor([1.0, 0.0])
torch.nn.BCEWithLogitsLoss()(model(torch.tensor([[0, 1, 2], [2, 0, 1]])), clicks).backward()
