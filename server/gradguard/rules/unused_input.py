from collections.abc import Iterator

from gradguard.rules.finding import Related
from gradguard.rules.rule import Rule
from gradguard.rules.story import Story
from gradguard.rules.words import Words

# Why, and the note on that line.
_REASONS = {
    "view": (
        "{cause} makes a new view, and the output was not computed from that",
        "the view is made here",
    ),
    "flagged": ("{cause} asks for its gradient only after the output was computed", "it needs grad only from here"),
    "absent": ("the output's graph does not lead back to what {cause} gives", "it is made here"),
    "untracked": ("it comes from {cause}, and needs no grad", "it is made here"),
}


def message(story: Story, words: Words) -> str:
    breach = story.breach
    assert breach is not None
    reason = _REASONS[story.detail or ""][0].format(cause=words.at(story.cause) if story.cause else "another line")
    return f"`autograd.grad` raises, since {words.code(breach.spot.code)} is not in the graph: {reason}."


def places(story: Story, words: Words) -> Iterator[Related]:
    if story.cause:
        yield Related("cause", _REASONS[story.detail or ""][1], story.cause.place)
    if story.backward:
        yield Related("backward", "PyTorch raises here", story.backward.spot.place)


RULE = Rule(
    name="unused-input",
    summary="`autograd.grad` by a tensor that is not in the graph",
    explanation="""\
`autograd.grad(output, input)` needs the very tensor that the output was computed from, and that tensor must have needed
grad then. A slice, a reshape or a copy that is taken afterwards is another tensor, though it holds the same values.

PyTorch's message suggests `allow_unused=True`. That gives None in place of the gradient, so it is right only where
the output is not meant to depend on the input.""",
    faulty="""\
import torch

points = torch.rand(8, 2, requires_grad=True)
heat = points.sin().sum()
(rate,) = torch.autograd.grad(heat, points[:, 1])
""",
    repaired="""\
import torch

points = torch.rand(8, 2, requires_grad=True)
heat = points.sin().sum()
rate = torch.autograd.grad(heat, points)[0][:, 1]
""",
    errors={
        "": "appears to not have been used in the graph",
        "untracked": "One of the differentiated Tensors does not require grad",
    },
    remedies=(
        ("Differentiate by the whole tensor, and slice the gradient", "It is the gradient that was meant."),
        ("Slice, or call `requires_grad_()`, before the forward pass", "That tensor is then in the graph."),
    ),
    message=message,
    places=places,
)
