from gradguard.rules.rule import SAME_TRAINING, Rule
from gradguard.rules.story import Story
from gradguard.rules.words import Words


def message(story: Story, words: Words) -> str:
    name = next((alias.name for alias in reversed(story.aliases) if alias.relation == "argument"), None)
    argument = f"{words.code(name)}, the caller's tensor" if name else "the caller's tensor"
    return (
        f"{words.writer(story.write)} writes into {argument}. "
        "Backward fails if an earlier operation saved it, as ReLU and sigmoid save their results."
    )


RULE = Rule(
    name="argument-write",
    summary="a `forward` that writes into its caller's tensor",
    explanation="""\
An argument is the caller's tensor, not a copy. Whether a write to it breaks backward depends on what
ran before: it works after a `Linear`, and fails after a `ReLU`, which saves its result. It makes no
difference that the writing layer has no parameters.

This is information only. It is shown when no caller in the workspace settles the question.""",
    faulty="""\
from torch import nn


class Shift(nn.Module):
    def forward(self, x):
        x += 1
        return x
""",
    repaired="""\
from torch import nn


class Shift(nn.Module):
    def forward(self, x):
        x = x + 1
        return x
""",
    remedies=(
        ("Compute a new tensor, or write to a `.clone()`", f"The caller's tensor is left alone. {SAME_TRAINING}"),
    ),
    message=message,
)
