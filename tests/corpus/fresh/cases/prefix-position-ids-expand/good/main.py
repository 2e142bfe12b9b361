import torch

from tagger import Embeddings

tokens = torch.tensor([[0, 0, 4, 5], [3, 7, 2, 9]])
Embeddings(10, 6)(tokens).sum().backward()
