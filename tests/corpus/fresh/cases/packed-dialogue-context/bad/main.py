import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence


class SlotTagger(nn.Module):
    def __init__(self, words=30, slots=5):
        super().__init__()
        self.embed = nn.Embedding(words, 8, padding_idx=0)
        self.lstm = nn.LSTM(8, 10, batch_first=True)
        self.tag = nn.Linear(10, slots)

    def forward(self, tokens, lengths, context=None):
        packed = pack_padded_sequence(self.embed(tokens), lengths, batch_first=True, enforce_sorted=False)
        packed, context = self.lstm(packed, context)
        states, _ = pad_packed_sequence(packed, batch_first=True)
        return self.tag(states), context


class DialogueTrainer:
    def __init__(self):
        self.model = SlotTagger()
        self.optimizer = torch.optim.Adam(self.model.parameters())
        self.criterion = nn.CrossEntropyLoss(ignore_index=0)
        self.context = None

    def turn(self, utterances):
        tokens = pad_sequence(utterances, batch_first=True)
        scores, context = self.model(tokens, [len(u) for u in utterances], self.context)
        self.context = context
        loss = self.criterion(scores.transpose(1, 2), tokens % 5)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.item()

    def dialogue(self, turns):
        self.context = None
        return [self.turn(utterances) for utterances in turns]


if __name__ == "__main__":
    trainer = DialogueTrainer()
    for _ in range(2):
        print(trainer.dialogue([[torch.randint(1, 30, (n,)) for n in (3, 5, 4)] for _ in range(3)]))
