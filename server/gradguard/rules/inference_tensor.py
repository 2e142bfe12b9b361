from gradguard.rules.rule import Rule
from gradguard.rules.story import Story
from gradguard.rules.words import Words


def message(story: Story, words: Words) -> str:
    made = f"{words.at(story.cause)} made" if story.cause else "was made"
    if story.write and story.detail != "saved":
        return (
            f"{words.writer(story.write)} writes into {words.written(story)}, which {made} in inference mode. "
            "Such a tensor is read-only outside that mode."
        )
    save = story.save
    subject = words.code(save.spot.code) if save else "This operation"
    name = words.code(save.operand.code) if save and save.operand else "a tensor"
    return f"{subject} must save {name} for backward, but cannot: it is a tensor that {made} in inference mode."


RULE = Rule(
    name="inference-tensor",
    summary="a tensor from inference mode that is saved or written outside it",
    explanation="""\
A tensor made under `torch.inference_mode()` has no version counter, so outside that mode it can be
neither saved for backward nor written. The usual source is a cache, such as a table of positions,
that is first filled during validation and then used in training.""",
    faulty="""\
import torch

weight = torch.randn(4, requires_grad=True)
with torch.inference_mode():
    table = torch.arange(4.0)
(weight * table).sum().backward()
""",
    repaired="""\
import torch

weight = torch.randn(4, requires_grad=True)
with torch.no_grad():
    table = torch.arange(4.0)
(weight * table).sum().backward()
""",
    errors={
        "saved": "Inference tensors cannot be saved for backward",
        "written": "Inplace update to inference tensor outside InferenceMode is not allowed",
    },
    remedies=(
        ("Use a `.clone()` of it outside the mode", "Training is the same, at the cost of a copy for each use."),
        ("Make it under `torch.no_grad()` instead", "Training is the same, and evaluation is slightly slower."),
    ),
    message=message,
)
