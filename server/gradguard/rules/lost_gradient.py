from collections.abc import Iterator

from gradguard.rules.finding import Related
from gradguard.rules.rule import Rule
from gradguard.rules.story import Story
from gradguard.rules.words import Words

_PLAIN = "{name} is a plain list or dictionary, so `parameters()` leaves out the layers in it"
_MESSAGES = {
    "cleared": "{code} clears the gradients of {networks} between {backward} and {step}, so the step has none.",
    "discarded": "{code} clears the gradients of {networks} in every pass, but {step} runs only in some. So they do "
    "not add up, and what {backward} computes in the other passes is lost.",
    "anew": "{code} builds a layer with new random weights in each forward pass. No optimizer holds them, so {step} "
    "never trains it.",
    "uncleared": "Nothing clears the gradients of {networks} between one {code} and the next, so {backward} adds to "
    "those of all earlier steps.",
    "replaced": "{code} makes new weights after the optimizer was built ({built}). It still holds the old ones, so "
    "{step} never changes {networks}.",
    "added": "{code} adds weights after the optimizer was built ({built}), so {step} never changes {networks}.",
    "others": "{code} is given none of the weights that {backward} reaches, so {step} never changes {networks}.",
    "thawed": "{code} unfreezes {networks}, which the optimizer ({built}) left out as frozen. So {step} never changes "
    "those weights.",
    "plain": "{code} is no `nn.Parameter`, so `parameters()` leaves it out, and {step} never changes it.",
    "unstepped": "{code} is never stepped, so nothing applies the gradients that {backward} gives {networks}.",
    "listed": _PLAIN + ", and {step} never changes them.",
    "empty": _PLAIN + ". The model has no others, so {use} raises.",
}


def message(story: Story, words: Words) -> str:
    breach = story.breach
    assert breach is not None
    return _MESSAGES[story.detail or ""].format(
        code=words.code(breach.spot.code),
        name=words.code(breach.name or breach.spot.code),
        networks=words.names(breach.networks, "the weights"),
        backward=words.at(story.backward.spot) if story.backward else "the backward",
        step=words.at(breach.step) if breach.step else "the step",
        built=words.where(story.cause.place) if story.cause else "earlier",
        use=words.at(story.use) if story.use else "the optimizer",
    )


def places(story: Story, words: Words) -> Iterator[Related]:
    if story.cause:
        yield Related("cause", "the optimizer takes its weights here", story.cause.place)
    if story.backward and story.detail == "uncleared":
        yield Related("cause", "this adds to the old gradients", story.backward.spot.place)
    elif story.backward:
        yield Related("backward", "the gradients are computed here", story.backward.spot.place)
    if story.breach and story.breach.step:
        yield Related("use", "this step does not use them", story.breach.step.place)
    if story.use:
        yield Related("use", "PyTorch raises here", story.use.place)


RULE = Rule(
    name="lost-gradient",
    summary="a step does not get the gradient that was computed for it, or gets old ones too",
    explanation="""\
Backward adds to each leaf's `.grad`, and a step applies whatever is there to the tensors that the optimizer was given
when it was built. PyTorch checks only that it is given some. A model gives none if all its
layers are in plain lists.

It goes wrong silently when:

- `zero_grad()` comes between the backward and the step;
- `zero_grad()` runs in every pass, and the step only in every nth;
- nothing clears the gradients between one step and the next;
- a layer, or the whole model, is replaced or added after the optimizer was built, or is built in `forward`;
- a layer is unfrozen after the optimizer left it out;
- layers sit in a plain list or dictionary, or a weight is a plain tensor, which `parameters()` does not give;
- of two optimizers, one is never stepped.

Gradients that add up over several backwards before one step are not reported.""",
    faulty="""\
import torch


class Stack(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = [torch.nn.Linear(4, 4) for _ in range(2)]


model = Stack()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
model.layers[0](torch.randn(4)).sum().backward()
""",
    repaired="""\
import torch


class Stack(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList([torch.nn.Linear(4, 4) for _ in range(2)])


model = Stack()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
model.layers[0](torch.randn(4)).sum().backward()
""",
    errors={"empty": "optimizer got an empty parameter list"},
    remedies=(
        ("Call `zero_grad()` once for each step, after it", "Each step uses its own gradients."),
        ("Build the optimizer once the model is complete", "The new layers learn."),
        ("Keep layers in an `nn.ModuleList` or `nn.ModuleDict`", "They learn, and are moved and saved with the model."),
    ),
    message=message,
    places=places,
)
