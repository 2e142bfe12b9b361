import torch

from contrastive import DualEncoder

logits = DualEncoder()(image=torch.randn(4, 12), text=torch.randn(4, 6))
torch.nn.functional.cross_entropy(logits, torch.arange(4)).backward()
