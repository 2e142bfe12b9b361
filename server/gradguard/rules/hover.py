"""Hovers and inlay hints, in Markdown."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

from gradguard.rules import RULES
from gradguard.rules.finding import Finding
from gradguard.rules.freed_graph import freer
from gradguard.rules.gradients import reason
from gradguard.rules.markdown import Link, MarkdownWords
from gradguard.rules.related import saved_part
from gradguard.rules.rule import MODIFIED
from gradguard.rules.silent_write import unseen
from gradguard.rules.stale_graph import retained
from gradguard.rules.story import Alias, Save, Story, Write
from gradguard.rules.words import NO_GRADIENT, Words, is_update, join, sentence

TOLD_IN_STEPS = {"saved-modified", "stale-graph", "silent-write", "freed-graph"}
_WHY_IN_PLACE = {
    "augmented": "On a tensor, operators such as `+=` work in place.",
    "item": "Assigning to an index is an in-place operation.",
    "method": "A method that ends in `_` works in place.",
    "function": "This function works in place.",
    "out": "`out=` writes into the tensor that it is given.",
    "step": "This is the in-place operation: an optimizer changes weights where they are.",
    "load": "This is the in-place operation: loading copies into the existing weights.",
    "library": "The in-place operation is inside this call.",
}
_VERSIONS = (
    'It goes on with something like "is at version 47; expected version 46". '
    "A version counts a tensor's in-place writes: 46 before the save, and one more since."
)


def finding_hover(finding: Finding, link: Link, fixes: Sequence[tuple[str, str]] = ()) -> str:
    """`fixes` are (title, effect) pairs; without them, the rule's usual remedies are listed."""
    words, rule, story = MarkdownWords(link), RULES[finding.rule], finding.story
    parts = [f"**{rule.name}**: {rule.summary}"]
    if story and story.rule in TOLD_IN_STEPS:
        parts.append("\n".join(f"{number}. {step}" for number, step in enumerate(_steps(story, words), 1)))
        parts += [_outcome(story), join(_doubts(story, words))]
    else:
        if story and rule.message:
            parts.append(join([rule.message(story, words), _sharing(story, words)]))
        parts += [" ".join(rule.explanation.split("\n\n")[0].split()), _outcome(story) if story else ""]
    if story:
        parts.append(words.assuming(story.assumptions))
    remedies = [(words.prose(title), words.prose(effect)) for title, effect in fixes] or rule.remedies
    if remedies:
        parts.append("\n".join(["**Fixes**", *(f"- {title}. {effect}" for title, effect in remedies)]))
    return "\n\n".join(filter(None, parts))


def save_hint(save: Save) -> tuple[str, str]:
    """An inlay hint's label, in plain text, and its tooltip."""
    words = MarkdownWords(lambda place: ("", ""))
    label = saved_part(save, Words(words.where)).removeprefix("its ").strip("`")
    tooltip = f"{words.saver(save)} saves {saved_part(save, words)} for backward: {reason(save)}"
    return f"saves {label}", f"{sentence(tooltip)} It must not be changed in place until then."


def _steps(story: Story, words: Words) -> Iterator[str]:
    save, carry = story.save, story.carry
    carried = []
    if carry:
        name = words.code(carry.name) if carry.name else "a tensor"
        graph = "that graph" if save else "the graph of an earlier computation"
        joins = f", and {words.at(carry.use)} builds on it" if carry.use and carry.use != carry.spot else ""
        carried = [f"**Carried:** {words.at(carry.spot)} keeps {graph} alive in {name}{joins}."]
    if save:
        yield f"**Saved:** {saving(save, words, words.weights(story) if is_update(story) else None)}"
    yield from carried
    if story.rule == "freed-graph":
        same = story.freed_by and story.backward and story.freed_by.spot.place == story.backward.spot.place
        by = f"the first run of {words.at(story.freed_by.spot)}" if same and story.freed_by else freer(story, words)
        yield f"**Freed:** {by} goes through that graph and frees what it saved."
    elif story.write:
        yield join([f"**Written:** {_writing(story, story.write, words)}", _sharing(story, words)])
    backward = words.at(story.backward.spot) if story.backward else "a later backward"
    if story.rule == "freed-graph":
        yield f"**Needed:** {backward} then reaches the same graph again."
    else:
        yield f"**Needed:** {backward} goes back through step 1, but the saved value is gone."


def saving(save: Save, words: Words, part: str | None = None) -> str:
    part = part or saved_part(save, words)
    if save.operation.strip("_").lower() in save.spot.code.lower() or not save.operation[:1].isalpha():
        return f"{words.at(save.spot)} keeps {part}, because {reason(save)}."
    saver = f"the {words.saver(save)} from {words.where(save.builder.place)}" if save.builder else words.saver(save)
    return f"in {words.at(save.spot)}, {saver} keeps {part}, because {reason(save)}."


def _writing(story: Story, write: Write, words: Words) -> str:
    what = "those weights" if is_update(story) else "it"
    why = _WHY_IN_PLACE.get(write.form, "")
    if write.form == "flag":
        given = write.builder or write.flag
        why = f"{words.at(given)} makes it work in place." if given else "It is set to work in place."
        if write.in_container and given:
            return f"{words.at(given)} works in place, and overwrites {what} during {words.at(write.spot)}."
    return join([f"{words.at(write.spot)} overwrites {what}.", why])


def _sharing(story: Story, words: Words) -> str:
    """How the written tensor and the saved one come to be the same."""
    save, aliases = story.save, story.aliases
    if is_update(story):
        return ""
    chain = alias_chain(aliases, words) if len(aliases) > 1 else ""
    target = story.write.target if story.write else None
    names = [*(alias.name for alias in aliases), target and target.code]
    if save and save.operand and target and save.operand.code not in names:
        return join([chain, f"{words.code(target.code)} and {words.code(save.operand.code)} share their memory."])
    return chain


def alias_chain(aliases: Sequence[Alias], words: Words, subject: str | None = None) -> str:
    """For example: `plane` is a view of `out`, which is the result of `self.relu(x)`. Nameless links are skipped."""
    if not aliases:
        return ""
    origin = aliases[-1]
    links = [alias for alias in aliases[:-1] if alias.name or (subject and alias is aliases[0])] + [origin]
    text = subject or (words.code(links[0].name) if links[0].name else "It")
    for alias, source in pairwise(links):
        relation = "is a view of" if alias.relation == "view" else "shares its memory with"
        if source is origin and source.name in (None, alias.name):
            return f"{text} {relation} {words.link(origin)}."
        if source.name and source.name != alias.name:
            text += f" {relation} {words.code(source.name)} ({words.where(alias.spot.place)}), which"
    return f"{text} is {words.link(origin)}."


def _outcome(story: Story) -> str:
    if story.rule == "silent-write":
        return f"PyTorch does not notice {unseen(story)}. It raises **no error**, and computes a wrong gradient."
    error = RULES[story.rule].error(story)
    if error is None:
        return ""
    return join([f'PyTorch raises "*{error}*".', _VERSIONS if error == MODIFIED else ""])


def _doubts(story: Story, words: Words) -> Iterator[str]:
    """Answers to what people ask when they meet this sort of story."""
    save, write = story.save, story.write
    if story.rule == "freed-graph":
        if story.carry and story.carry.across_passes:
            yield "That message suggests `retain_graph=True`. Across an optimizer's step, it only moves the error."
    elif story.rule == "stale-graph":
        if retained(story):
            yield "`retain_graph=True` is not the cure: it keeps the graph, but not the old weights."
    elif save and write:
        if save.what in NO_GRADIENT:
            yield "A tensor that needs no gradient itself is still saved to compute the gradients of others."
        elif save.what == "result" and write.spot.callers and write.spot.callers != save.spot.callers:
            yield "A layer with no weights can do this too: its input is not a copy, but the very tensor of step 1."
        if any(alias.relation == "view" for alias in story.aliases) or write.form == "item":
            yield "A write to any part of a tensor counts for all of it, and for all its views."
