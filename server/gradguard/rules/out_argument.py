from gradguard.rules.rule import Rule
from gradguard.rules.story import Story
from gradguard.rules.words import Words


def message(story: Story, words: Words) -> str:
    argument = words.at(story.cause) if story.cause else "one of its arguments"
    return f"{words.writer(story.write)} uses `out=`, which PyTorch cannot differentiate, but {argument} needs grad."


RULE = Rule(
    name="out-argument",
    summary="`out=` in a call whose arguments need grad",
    explanation="""\
A call with `out=` is never recorded for backward. PyTorch refuses it when gradients are on and any of
its tensors requires grad, because the gradient would be lost there.""",
    faulty="""\
import torch

weight = torch.randn(4, requires_grad=True)
doubled = torch.empty(4)
torch.mul(weight, 2, out=doubled)
doubled.sum().backward()
""",
    repaired="""\
import torch

weight = torch.randn(4, requires_grad=True)
doubled = torch.mul(weight, 2)
doubled.sum().backward()
""",
    errors={"": "functions with out=... arguments don't support automatic differentiation"},
    remedies=(("Drop `out=` and use the result", "The values are the same, and gradients pass through."),),
    message=message,
)
