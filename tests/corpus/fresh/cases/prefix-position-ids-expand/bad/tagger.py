import torch
from torch import Tensor, nn


class Embeddings(nn.Module):
    def __init__(self, vocab: int, width: int, pad: int = 0) -> None:
        super().__init__()
        self.pad = pad
        self.words = nn.Embedding(vocab, width, padding_idx=pad)
        self.places = nn.Embedding(32, width)
        self.norm = nn.RMSNorm(width)

    def forward(self, tokens: Tensor, places: Tensor | None = None) -> Tensor:
        if places is None:
            places = torch.arange(tokens.size(1), device=tokens.device).unsqueeze(0).expand_as(tokens)
            places -= tokens.eq(self.pad).sum(1, keepdim=True)
            places.clamp_(min=0)
        h = self.words(tokens)
        h += self.places(places)
        return self.norm(h)
