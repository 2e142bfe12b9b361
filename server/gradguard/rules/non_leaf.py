from collections.abc import Iterator

from gradguard.rules.finding import Related
from gradguard.rules.rule import Rule
from gradguard.rules.story import Story
from gradguard.rules.words import Words

# What follows from it, and the note on that line.
_EFFECTS = {
    "optimizer": ("So {use} raises.", "the optimizer refuses it here"),
    "grad": ("So {use} holds no gradient.", "its `.grad` is None here"),
    "parameter": ("So the module does not register it, and {use} never changes it.", "not stepped here"),
}


def message(story: Story, words: Words) -> str:
    breach = story.breach
    assert breach is not None
    made = f"makes {words.code(breach.name)}" if breach.name else "gives"
    effect = _EFFECTS[story.detail or ""][0].format(use=words.at(story.use) if story.use else "its use")
    return f"{words.code(breach.spot.code)} {made} the result of an operation, not a leaf. {effect}"


def places(story: Story, words: Words) -> Iterator[Related]:
    if story.use:
        yield Related("use", _EFFECTS[story.detail or ""][1], story.use.place)


RULE = Rule(
    name="non-leaf",
    summary="a tensor that is meant to be trained is no leaf",
    explanation="""\
Only a leaf gets a `.grad`, and only a leaf can be given to an optimizer. Any operation on a leaf gives a tensor that is
none: `* 0.01`, `.view(...)`, a `.to(device)` that moves it, or an update such as `w = w - lr * w.grad`. The gradient
goes on to the first tensor, for which the program may no longer have a name.

The same operations on an `nn.Parameter` give a plain tensor, which a module does not register.""",
    faulty="""\
import torch

weight = torch.randn(4, requires_grad=True) * 0.01
optimizer = torch.optim.SGD([weight], lr=0.1)
weight.sum().backward()
""",
    repaired="""\
import torch

weight = (torch.randn(4) * 0.01).requires_grad_()
optimizer = torch.optim.SGD([weight], lr=0.1)
weight.sum().backward()
""",
    errors={"optimizer": "can't optimize a non-leaf Tensor"},
    remedies=(
        ("Ask for the gradient last: `(...).detach().requires_grad_()`", "The tensor that is used is the leaf."),
        ("Update in place, under `torch.no_grad()`", "The leaf stays one."),
        ("To look at a result's gradient, call `retain_grad()` on it", "Training is the same."),
    ),
    message=message,
    places=places,
)
