import torch
import torch.nn as nn


class Decoder(nn.Module):
    def __init__(self, vocab, width):
        super().__init__()
        self.embed = nn.Embedding(vocab, width)
        self.cell = nn.GRUCell(width, width)
        self.from_coverage = nn.Linear(1, width, bias=False)
        self.energy = nn.Linear(width, 1)
        self.words = nn.Linear(width, vocab)

    def forward(self, memory, source, summary):
        coverage = memory.new_zeros(memory.shape[:2])
        state, losses = memory.mean(1), []
        for t in range(summary.size(1) - 1):
            state = self.cell(self.embed(summary[:, t]), state)
            mixed = memory + state.unsqueeze(1) + self.from_coverage(coverage.unsqueeze(2))
            attention = self.energy(mixed.tanh()).squeeze(2).softmax(-1)
            words = 0.5 * self.words(state).softmax(-1)
            words.scatter_add_(1, source, 0.5 * attention)
            gold = words.gather(1, summary[:, t + 1, None]).squeeze(1)
            losses.append(-gold.log() + torch.min(attention, coverage).sum(1))
            coverage = coverage + attention
        return torch.stack(losses).mean()
