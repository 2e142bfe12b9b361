from gradguard.rules.rule import SAME_TRAINING, Rule
from gradguard.rules.story import Story
from gradguard.rules.words import Words


def message(story: Story, words: Words) -> str:
    name = words.written(story, "")
    leaf = "a view of a leaf tensor" if story.detail == "view" else "a leaf tensor"
    made = f" ({words.where(story.cause.place)})" if story.cause else ""
    return (
        f"{words.writer(story.write)} writes into {name + ', ' if name else ''}{leaf} that requires grad{made}. "
        "PyTorch allows that only under `torch.no_grad()`."
    )


RULE = Rule(
    name="leaf-write",
    summary="a write to a leaf that requires grad, while gradients are on",
    explanation="""\
A leaf is a tensor that gradients are collected for: a parameter, or one made with
`requires_grad=True`. A recorded write would make it the result of an operation, and it would no longer
get a `.grad`. So PyTorch refuses the write, and a write to any view of the leaf.""",
    faulty="""\
import torch

weight = torch.randn(4, requires_grad=True)
weight.pow(2).sum().backward()
weight -= 0.1 * weight.grad
""",
    repaired="""\
import torch

weight = torch.randn(4, requires_grad=True)
weight.pow(2).sum().backward()
with torch.no_grad():
    weight -= 0.1 * weight.grad
""",
    errors={
        "leaf": "a leaf Variable that requires grad is being used in an in-place operation",
        "view": "a view of a leaf Variable that requires grad is being used in an in-place operation",
    },
    remedies=(
        ("For a set-up or an update, write under `torch.no_grad()`", "The leaf changes, and stays trainable."),
        ("For a step of the computation, write to a `.clone()`", SAME_TRAINING),
    ),
    message=message,
)
