import torch
from torch import nn


class Decoder(nn.Module):
    cache = None

    def __init__(self, vocab=8, width=4):
        super().__init__()
        self.embed = nn.Embedding(vocab, width)
        self.out = nn.Linear(width, vocab, bias=False)
        self.out.weight = self.embed.weight

    def forward(self, tokens):
        return self.out(self.embed(tokens).cumsum(0))

    def clear_cache(self):
        if self.cache is not None:
            with torch.inference_mode():
                self.cache.zero_()

    @torch.inference_mode()
    def generate(self, length):
        if self.cache is None:
            self.cache = torch.zeros(16, self.embed.embedding_dim)
        tokens = [torch.tensor([0])]
        for i in range(length):
            self.cache[i] = self.embed(tokens[-1])[0]
            tokens.append(torch.multinomial(self.out(self.cache.sum(0)).softmax(0), 1))
        return torch.cat(tokens)
