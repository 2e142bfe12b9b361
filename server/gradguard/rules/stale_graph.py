from gradguard.rules.rule import MODIFIED, Rule
from gradguard.rules.story import Story
from gradguard.rules.words import Words, join


def retained(story: Story) -> bool:
    return any(backward and backward.retains for backward in (story.backward, story.freed_by))


def message(story: Story, words: Words) -> str:
    saved = f", which {words.at(story.save.spot)} saved" if story.save else ""
    backward = words.at(story.backward.spot) if story.backward else "a later backward"
    return join(
        [
            f"{words.writer(story.write)} overwrites {words.weights(story)}{saved} and {backward} still needs.",
            words.carried(story),
            "`retain_graph=True` is not the cure: it keeps the graph, not the old weights." if retained(story) else "",
        ]
    )


RULE = Rule(
    name="stale-graph",
    summary="a parameter update between a forward pass and a backward through it",
    explanation="""\
`optimizer.step()` is an in-place operation: it overwrites the weights. So do `load_state_dict` and
hand-written updates. A graph built before the update saved those weights, so no backward can go
through it afterwards.

Either a tensor carries an old graph into a later loss (a recurrent state, a target, a history), or
two losses share a network and one optimizer steps before the other loss's backward.
`retain_graph=True` is not the cure: it keeps the graph, but not the old weights.""",
    faulty="""\
import torch

cell = torch.nn.GRUCell(4, 4)
optimizer = torch.optim.SGD(cell.parameters(), lr=0.1)
state = torch.zeros(2, 4)
for batch in torch.randn(3, 2, 4):
    state = cell(batch, state)
    optimizer.zero_grad()
    state.sum().backward(retain_graph=True)
    optimizer.step()
""",
    repaired="""\
import torch

cell = torch.nn.GRUCell(4, 4)
optimizer = torch.optim.SGD(cell.parameters(), lr=0.1)
state = torch.zeros(2, 4)
for batch in torch.randn(3, 2, 4):
    state = cell(batch, state.detach())
    optimizer.zero_grad()
    state.sum().backward()
    optimizer.step()
""",
    errors={"": MODIFIED},
    remedies=(
        ("Detach the tensor that carries the old graph", "It becomes a constant: no gradient flows back through it."),
        ("Move the step after the last backward", "Both losses are measured at the old weights."),
        ("Run the forward again after the step", "The later loss is measured at the new weights."),
    ),
    message=message,
)
