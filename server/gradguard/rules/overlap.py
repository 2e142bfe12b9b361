from gradguard.rules.rule import Rule
from gradguard.rules.story import Story
from gradguard.rules.words import Words


def message(story: Story, words: Words) -> str:
    start = f"{words.writer(story.write)} writes into {words.written(story)}"
    if story.detail == "operands":
        other = words.code(story.cause.code) if story.cause else "its operand"
        return f"{start} while reading {other} from the same memory, so the result would depend on the order."
    made = f", because {words.at(story.cause)} repeats them without a copy" if story.cause else ""
    return f"{start}, whose elements share memory{made}."


RULE = Rule(
    name="overlap",
    summary="a write to memory that several elements share",
    explanation="""\
`expand` repeats a tensor without copying it, so many elements are one place in memory, and a write
would give that place several values. The same holds when an operation reads one view of the memory
that it writes through another, as in `x += x.T`. This fails with or without gradients.""",
    faulty="""\
import torch

rows = torch.zeros(1, 3).expand(2, 3)
rows += torch.randn(2, 3)
""",
    repaired="""\
import torch

rows = torch.zeros(1, 3).expand(2, 3).clone()
rows += torch.randn(2, 3)
""",
    errors={
        "expanded": "more than one element of the written-to tensor refers to a single memory location",
        "operands": "some elements of the input tensor and the written-to tensor refer to a single memory location",
    },
    remedies=(("`.clone()` the expanded tensor, or the operand", "Each element gets memory of its own."),),
    message=message,
)
