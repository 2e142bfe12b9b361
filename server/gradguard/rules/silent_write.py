from gradguard.rules.rule import Rule
from gradguard.rules.story import Story
from gradguard.rules.words import Words, is_update, join

_UNSEEN = {
    "data": "a write through `.data`",
    "numpy": "a write through a NumPy array",
    "fused": "a fused optimizer's write",
    "checkpoint": "this write inside a checkpoint",
    "hooks": "a write to what a saved-tensor hook kept",
}


def unseen(story: Story) -> str:
    return _UNSEEN.get(story.write.uncounted or "" if story.write else "", "this write")


def message(story: Story, words: Words) -> str:
    saved = words.saved(story)
    if is_update(story) and story.save:
        saved = f"{words.weights(story)}, which {words.at(story.save.spot)} saved for backward"
    return join(
        [
            f"{words.writer(story.write)} overwrites {saved}.",
            f"PyTorch does not notice {unseen(story)}: there is no error, and the gradient is wrong.",
            words.carried(story),
        ]
    )


RULE = Rule(
    name="silent-write",
    summary="a write to a saved tensor that PyTorch does not notice",
    explanation="""\
PyTorch detects a changed tensor by its version counter. Writes through `.data` or `.numpy()`, the
steps of `fused=True` optimizers, and some writes inside `checkpoint` get past that check. Backward
then computes the gradient from the new values, with no error.

This is why `.data` is never a fix for an in-place error: it removes the message and keeps the fault.""",
    faulty="""\
import torch

weight = torch.randn(4, requires_grad=True)
noise = torch.tanh(weight)
noise.data *= 0.1
noise.sum().backward()
""",
    repaired="""\
import torch

weight = torch.randn(4, requires_grad=True)
noise = torch.tanh(weight)
noise = noise * 0.1
noise.sum().backward()
""",
    remedies=(
        ("Write to a `.clone()`", "The values are the same, and backward reads what was saved."),
        ("Compute a new tensor, without `.data`", "The change becomes part of the graph, and so of the gradient."),
        ("For an update of weights, fix it as a `stale-graph`", "Gradients come from the weights that gave the loss."),
    ),
    message=message,
)
