from collections.abc import Iterator

from gradguard.rules.finding import Related
from gradguard.rules.rule import Rule
from gradguard.rules.story import Story
from gradguard.rules.words import Words, join

_CUTS = {
    "detach": "cuts the graph",
    "data": "takes the values without their graph",
    "no-grad": "turns gradients off, so no graph is recorded",
    "frozen": "freezes the weights",
    "number": "gives a Python number, which has no graph",
    "numpy": "takes the values out to NumPy, which keeps no graph",
    "copy": "copies the values without their graph",
    "leaf": "starts a new graph",
    "discrete": "has no derivative",
    "flat": "has a derivative of zero",
    "overwritten": "replaces the values, so what they were computed from gets a gradient of zero",
    "poured": "gives a weight these values without their graph",
    "sent": "sends values without their graph, unlike the collectives of `torch.distributed.nn`",
    "sample": "draws without a graph, unlike `rsample()`",
    "gradient": "gives a gradient without a graph, since it lacks `create_graph=True`",
}


def message(story: Story, words: Words) -> str:
    breach = story.breach
    assert breach is not None
    if story.detail == "none":
        return f"{words.code(breach.spot.code)} raises, since nothing that its loss is computed from needs grad."
    backward = words.at(story.backward.spot) if story.backward else "the backward"
    networks = words.names(breach.networks, "the weights")
    effect = {
        "raises": f"The loss has no graph, so {backward} raises.",
        "loss": f"So {backward} teaches {networks} nothing.",
        "term": f"So this term of the loss teaches {networks} nothing.",
    }.get(breach.effect, f"So no gradient ever gets to {networks}, though the optimizer holds those weights.")
    cure = f"{words.at(story.use)} only hides PyTorch's error." if story.use and breach.effect != "term" else ""
    may_be_meant = story.severity == "information" and breach.effect == "network"
    meant = "If that is meant, freeze them, or leave them out of it." if may_be_meant else ""
    return join([f"{words.code(breach.spot.code)} {words.prose(_CUTS[story.detail or ''])}.", effect, cure, meant])


def places(story: Story, words: Words) -> Iterator[Related]:
    breach = story.breach
    assert breach is not None
    if story.cause:
        yield Related("cause", "this runs with gradients off", story.cause.place)
    if story.use:
        is_term = breach.effect == "term"
        yield Related("use", "added to the loss here" if is_term else "a new graph starts here", story.use.place)
    if story.backward:
        outcome = "PyTorch raises here" if breach.effect == "raises" else "this backward stops at the cut"
        yield Related("backward", outcome, story.backward.spot.place)
    if breach.step and breach.effect != "raises":
        yield Related("use", "stepped here without that gradient", breach.step.place)


RULE = Rule(
    name="cut-graph",
    summary="a loss, a term of it or a stepped network has lost its graph",
    explanation="""\
Gradients go back only along the graph that PyTorch recorded. `.item()`, `torch.tensor(t)`, NumPy, `argmax`, a
comparison, `.data`, `.detach()` and `no_grad` all end that graph, and weights that are all frozen never start one.

If the whole loss is cut off, backward raises. Setting `loss.requires_grad = True` stops the error, but starts a new
graph that leads nowhere: the loop runs, and nothing learns. If only a term or one network is cut off, PyTorch says
nothing.

A cut that only makes a target, a mask or a reward is not reported. Where a `.detach()` or `no_grad` keeps one part of
a model from learning, that may be a frozen backbone. So it is information, unless the optimizer was given that part
on its own, or the rest of that part is frozen. A `.detach()` that an `if` switches on is information too.""",
    faulty="""\
import torch

model = torch.nn.Linear(4, 1)
losses = [model(batch).pow(2).mean() for batch in torch.randn(3, 2, 4)]
torch.tensor(losses).mean().backward()
""",
    repaired="""\
import torch

model = torch.nn.Linear(4, 1)
losses = [model(batch).pow(2).mean() for batch in torch.randn(3, 2, 4)]
torch.stack(losses).mean().backward()
""",
    errors={"": "element 0 of tensors does not require grad and does not have a grad_fn"},
    remedies=(
        ("Remove the cut, or use the torch operation: `torch.stack`, `torch.fft`", "The gradient gets to the weights."),
        ("Compute the loss from the scores, not from `argmax` or a threshold", "It changes smoothly with the weights."),
        ("For a frozen part, call `requires_grad_(False)` on it", "Training is the same, and the intent shows."),
    ),
    message=message,
    places=places,
)
