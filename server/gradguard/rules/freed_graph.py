from gradguard.rules.rule import Rule
from gradguard.rules.story import Story
from gradguard.rules.words import Words, join


def freer(story: Story, words: Words) -> str:
    if story.freed_by is None:
        return "an earlier backward"
    if story.backward and story.backward.spot.place == story.freed_by.spot.place:
        return "its own earlier run"
    return words.at(story.freed_by.spot)


def message(story: Story, words: Words) -> str:
    backward = words.code(story.backward.spot.code) if story.backward else "This backward"
    graph = f"the graph of {words.at(story.save.spot)}" if story.save else "a graph"
    return join([f"{backward} goes back through {graph}, which {freer(story, words)} freed.", words.carried(story)])


RULE = Rule(
    name="freed-graph",
    summary="a second backward through a graph that the first one freed",
    explanation="""\
Backward frees the saved tensors as it goes, so each graph serves once. A tensor that is kept from one
iteration to the next keeps its graph too, and the next loss leads back into it.

PyTorch's message suggests `retain_graph=True`. That is right for two backward calls with no update
between them. Across an `optimizer.step()` it only turns this error into `stale-graph`, or makes each
iteration slower than the last.""",
    faulty="""\
import torch

model = torch.nn.Linear(4, 1)
total = 0
for batch in torch.randn(3, 2, 4):
    total = total + model(batch).pow(2).mean()
    total.backward()
""",
    repaired="""\
import torch

model = torch.nn.Linear(4, 1)
for batch in torch.randn(3, 2, 4):
    total = 0
    total = total + model(batch).pow(2).mean()
    total.backward()
""",
    errors={"": "Trying to backward through the graph a second time"},
    remedies=(
        ("Detach the tensor that carries the old graph", "It becomes a constant: no gradient flows back through it."),
        ("Reset the state or the running total", "Each backward sees its own iteration only."),
        ("Compute the tensor again for each backward", "Gradients still reach what it is computed from."),
    ),
    message=message,
)
