from gradguard.rules.rule import Rule
from gradguard.rules.story import Story
from gradguard.rules.words import Words


def message(story: Story, words: Words) -> str:
    use = words.at(story.save.spot) if story.save else "an earlier call"
    return f"{words.writer(story.write)} repacks the weights after {use} used them. One call before that is enough."


RULE = Rule(
    name="rnn-reflatten",
    summary="`flatten_parameters()` between two uses of an RNN",
    explanation="""\
On CUDA, `flatten_parameters()` packs an RNN's weights into one block of memory. In PyTorch 0.4.0,
doing so between two uses of the RNN counted as a write to the saved weights, and backward failed
(pytorch/pytorch#7243). In current versions it is only wasted work, so this is information only.""",
    faulty="""\
from torch import nn


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 4)

    def forward(self, x):
        for _ in range(3):
            self.lstm.flatten_parameters()
            x, _ = self.lstm(x)
        return x
""",
    repaired="""\
from torch import nn


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 4)

    def forward(self, x):
        self.lstm.flatten_parameters()
        for _ in range(3):
            x, _ = self.lstm(x)
        return x
""",
    remedies=(("Call it once, before the loop", "Training is the same."),),
    message=message,
)
