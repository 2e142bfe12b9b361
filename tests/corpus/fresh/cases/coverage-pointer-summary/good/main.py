import torch

from summariser import Decoder

decoder = Decoder(vocab=12, width=6)
memory = torch.randn(2, 5, 6)
source, summary = torch.randint(12, (2, 5)), torch.randint(12, (2, 4))
decoder(memory, source, summary).backward()
