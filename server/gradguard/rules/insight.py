"""The hover on a tensor or a write: whether writing there fails, is safe, or is not known to be either."""

from __future__ import annotations

from gradguard.rules import RULES
from gradguard.rules.hover import TOLD_IN_STEPS, alias_chain, saving
from gradguard.rules.markdown import Link, MarkdownWords
from gradguard.rules.story import Insight, Story, Training
from gradguard.rules.words import Words, join, listed

_HARMLESS = {
    "not-saved": "no operation has saved it for backward",
    "backward-done": "the backward that needed it has already run",
    "unreached": "no later backward goes through the operations that saved it",
}

_GAPS = {
    "lost": "gradguard lost track of the tensor",
    "escape": "gradguard lost sight of the tensor",
    "untried": "Something was left untried",
    "limit": "gradguard met a limit",
    "assumed": "That would rest on a guess",
}
MOST_SAVES = 3


def insight_hover(insight: Insight, link: Link) -> str:
    words = MarkdownWords(link)
    name = words.code(insight.spot.code)
    facts = [] if insight.is_write else [_kind(insight, name)]
    facts.append(alias_chain(insight.aliases, words, None if insight.is_write else "It"))
    saves = list(dict.fromkeys(f"- {saving(save, words)}" for save in insight.saves))
    if len(saves) > MOST_SAVES + 1:
        saves[MOST_SAVES:] = [f"- and {len(saves) - MOST_SAVES} more"]
    parts = [_verdict(insight, words), join(facts), "\n".join(["Saved for backward:", *saves] if saves else [])]
    parts[:0] = [_trains(insight.training, name, words)] if insight.training else []
    assumptions = insight.danger.assumptions if insight.danger else ()
    return "\n\n".join(filter(None, [*parts, words.assuming([*assumptions, *insight.assumptions])]))


def _trains(training: Training, name: str, words: Words) -> str:
    subject, backward = f"The term {name}" if training.is_term else name, words.at(training.backward)
    nothing = "trains nothing" if training.is_complete else "is not seen to train anything"
    verdict = f"trains {words.names(training.trained)}" if training.trained else nothing
    others, uses = words.names(training.unstepped), "uses" if training.is_complete else "is seen to use"
    return join(
        [
            f"**{subject} {verdict}** through {backward}.",
            others and f"It also gives {others} a gradient, which no step {uses}.",
            "" if training.is_complete else "Not all of its way was followed, so it may train more.",
        ]
    )


def _kind(insight: Insight, name: str) -> str:
    if insight.needs_grad is None:
        return f"{name} is a tensor that may need grad."
    if insight.needs_grad:
        return f"{name} is a {'leaf ' if insight.is_leaf else ''}tensor that needs grad."
    return f"{name} is a tensor that needs no grad."


def _verdict(insight: Insight, words: Words) -> str:
    subject = "This write" if insight.is_write else f"Writing to {words.code(insight.spot.code)} here"
    if save := insight.saved_here:
        lasting = " A write after it would fail." if insight.danger else ""
        return f"**This line saves {words.code(insight.spot.code)}** for backward, in {words.saver(save)}.{lasting}"
    if story := insight.danger:
        verb = "may not be" if story.severity == "information" else "is not"
        return f"**{subject} {verb} safe** ({story.rule}): {_danger(story, words)}."
    if lost := insight.lost:
        where = f" at {words.where(lost.place)}" if lost.place else ""
        return f"**{subject} is not known to be safe.** {_GAPS[lost.kind]}{where}: {words.prose(lost.reason)}."
    if insight.harmless:
        reasons = [_HARMLESS[insight.harmless]]
        if insight.is_leaf and insight.needs_grad and not insight.grad_enabled:
            reasons.append("gradients are off, so the leaf may change")
        return f"**{subject} is safe:** {listed(reasons)}."
    return f"**{subject} is not known to be safe.**"


def _danger(story: Story, words: Words) -> str:
    if story.rule not in TOLD_IN_STEPS or story.save is None:
        cause = f"; see {words.at(story.cause)}" if story.cause else ""
        return f"{RULES[story.rule].summary}{cause}"
    backward = words.at(story.backward.spot) if story.backward else "a later backward"
    return f"{backward} needs the value that {words.at(story.save.spot)} saved"
