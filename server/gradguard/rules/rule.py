"""What every rule provides."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from gradguard.rules.finding import Related
from gradguard.rules.story import Story
from gradguard.rules.words import Words

MODIFIED = "one of the variables needed for gradient computation has been modified by an inplace operation"


@dataclass(frozen=True)
class Rule:
    name: str
    summary: str
    explanation: str  # Markdown
    faulty: str  # a whole program that breaks the rule
    repaired: str
    # How PyTorch's error reads, by the story's detail; the first entry serves for any other detail.
    errors: dict[str, str] = field(default_factory=dict)
    remedies: tuple[tuple[str, str], ...] = ()  # (the edit, what it does to training), in Markdown
    message: Callable[[Story, Words], str] | None = None  # None: the command line words it
    places: Callable[[Story, Words], Iterator[Related]] | None = None  # None: those of a write's story

    def error(self, story: Story) -> str | None:
        return self.errors.get(story.detail or "") or next(iter(self.errors.values()), None)

    @property
    def markdown(self) -> str:
        """The rule's section of the manual."""
        parts = [f"## {self.name}", f"{self.summary[0].upper()}{self.summary[1:]}.", self.explanation]
        if self.errors:
            parts += ["PyTorch raises:", *(f"> {error}" for error in dict.fromkeys(self.errors.values()))]
        parts += ["Faulty:", f"```python\n{self.faulty}```", "Repaired:", f"```python\n{self.repaired}```"]
        if self.remedies:
            rows = (f"| {edit} | {effect} |" for edit, effect in self.remedies)
            parts.append("\n".join(["| Fix | Effect |", "|---|---|", *rows]))
        return "\n\n".join(parts) + "\n"


SAME_TRAINING = "Training is the same, at the cost of one more tensor."
