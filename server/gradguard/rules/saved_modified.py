from gradguard.rules.rule import MODIFIED, SAME_TRAINING, Rule
from gradguard.rules.story import Story
from gradguard.rules.words import Words


def message(story: Story, words: Words) -> str:
    return f"{words.writer(story.write)} overwrites {words.saved(story)}."


RULE = Rule(
    name="saved-modified",
    summary="a write to a tensor that a backward still needs",
    explanation="""\
Many operations save an input or their result, because their gradient is computed from it. They keep
the tensor itself, not a copy. If it is then changed in place, the value is gone, and backward stops.

`x += y`, `x[i] = v`, methods that end in `_`, `out=` and `inplace=True` all write in place. So does a
write to a view (a slice, `view`, `transpose`) or to `x.detach()`, even under `torch.no_grad()` and even
to other elements than the saved ones: all of these share one version counter.

The counter counts a tensor's in-place writes. PyTorch's message gives its value now and at the save, so
their difference is the number of writes in between. A tensor that needs no gradient, such as an index or a
mask, is still saved for the gradients of others. A layer's input is the caller's own tensor, so a layer
with no weights can overwrite what the layer before it saved.""",
    faulty="""\
import torch

weight = torch.randn(4, requires_grad=True)
gate = torch.sigmoid(weight)
gate += 1
gate.sum().backward()
""",
    repaired="""\
import torch

weight = torch.randn(4, requires_grad=True)
gate = torch.sigmoid(weight)
gate = gate + 1
gate.sum().backward()
""",
    errors={"": MODIFIED},
    remedies=(
        ("Compute a new tensor: `x = x + y`, `inplace=False`", SAME_TRAINING),
        ("If others must see the write, give the saving operation a `.clone()`", SAME_TRAINING),
    ),
    message=message,
)
