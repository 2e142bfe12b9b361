from collections.abc import Iterator

from gradguard.rules.finding import Related
from gradguard.rules.rule import Rule
from gradguard.rules.story import Story
from gradguard.rules.words import Words


def message(story: Story, words: Words) -> str:
    breach = story.breach
    assert breach is not None
    holder = "total" if story.detail == "sum" else "container"
    held = "the graph" if story.backward else "the graph and all the saved tensors"
    return (
        f"{words.code(breach.spot.code)} keeps {held} of every pass, and no backward goes through that {holder}. "
        "Memory grows with each pass."
    )


def places(story: Story, words: Words) -> Iterator[Related]:
    if story.cause:
        yield Related("cause", "this has a graph", story.cause.place)
    if story.backward:
        yield Related("backward", "the graph is done with after this backward", story.backward.spot.place)
    if story.use:
        yield Related("carried", "handed over here, with its graph", story.use.place)


RULE = Rule(
    name="graph-leak",
    summary="a total or a list keeps the graph of every step, only for logging",
    explanation="""\
A loss holds its graph. `total += loss` and `history.append(loss)` therefore keep one graph for each step, for as long
as the total or the list lives. After a backward that is the graph's nodes. In a loop with no backward and no `no_grad`,
it is every saved activation too. PyTorch raises nothing until memory runs out.

A total that a backward goes through is not reported.""",
    faulty="""\
import torch

model = torch.nn.Linear(4, 1)
total = 0
for batch in torch.randn(100, 2, 4):
    loss = model(batch).pow(2).mean()
    loss.backward()
    total += loss
""",
    repaired="""\
import torch

model = torch.nn.Linear(4, 1)
total = 0
for batch in torch.randn(100, 2, 4):
    loss = model(batch).pow(2).mean()
    loss.backward()
    total += loss.detach()
""",
    remedies=(
        ("Keep `loss.detach()` or `loss.item()`", "Training is the same, and each graph is released."),
        ("Evaluate under `torch.no_grad()`", "No graph is recorded."),
    ),
    message=message,
    places=places,
)
