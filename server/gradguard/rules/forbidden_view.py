from gradguard.rules.rule import SAME_TRAINING, Rule
from gradguard.rules.story import Story
from gradguard.rules.words import Words, join

_VIEWS = {
    "multi-view": "one of several views that {cause} returned",
    "no-grad": "a view that {cause} made while gradients were off",
    "custom-function": "a view that {cause}, a custom Function, returned",
    "backward-hook": "a view made for the backward hook of {cause}",
}
_CUSTOM = "This view was created inside a custom Function (or because an input was returned as-is)"


def message(story: Story, words: Words) -> str:
    cause = words.at(story.cause) if story.cause else "an earlier call"
    view = _VIEWS.get(story.detail or "", "a view that {cause} made").format(cause=cause)
    if story.use:
        return (
            f"{words.writer(story.write)} changes the memory under {view}. "
            f"PyTorch refuses that view when {words.at(story.use)} uses it."
        )
    name = words.written(story, "")
    subject = join([words.writer(story.write), "writes into", name and f"{name},", view])
    return f"{subject}. PyTorch cannot record a write to such a view."


RULE = Rule(
    name="forbidden-view",
    summary="a write to a view whose history PyTorch cannot rewrite",
    explanation="""\
To record a write to a view, PyTorch rewrites the history of the tensor behind it. It cannot do that
for the results of `split`, `chunk` and `unbind` (or of looping over a tensor), for a view made under
`torch.no_grad()`, or for a view that a custom `autograd.Function` returned. A module with a full
backward hook passes its inputs and outputs through such a Function.""",
    faulty="""\
import torch

weight = torch.randn(4, requires_grad=True)
left, right = (weight * 2).chunk(2)
left *= 0.5
(left + right).sum().backward()
""",
    repaired="""\
import torch

weight = torch.randn(4, requires_grad=True)
left, right = (weight * 2).chunk(2)
left = left * 0.5
(left + right).sum().backward()
""",
    errors={
        "multi-view": "This view is the output of a function that returns multiple views",
        "no-grad": "A view was created in no_grad mode",
        "custom-function": _CUSTOM,
        "backward-hook": _CUSTOM,
    },
    remedies=(("Compute a new tensor, or write to a `.clone()`", SAME_TRAINING),),
    message=message,
)
