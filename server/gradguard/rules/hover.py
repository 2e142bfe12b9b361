"""Hovers and inlay hints, in Markdown."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

from gradguard.rules import RULES
from gradguard.rules.finding import Finding
from gradguard.rules.freed_graph import freer
from gradguard.rules.gradients import reason
from gradguard.rules.markdown import Link, MarkdownWords, hyperlink, plain_text
from gradguard.rules.related import saved_part
from gradguard.rules.silent_write import unseen
from gradguard.rules.stale_graph import retained
from gradguard.rules.story import Alias, Save, Story, Write
from gradguard.rules.words import Words, is_update, join, sentence

TOLD_IN_STEPS = {"saved-modified", "stale-graph", "silent-write", "freed-graph"}
LONGEST_SEQUEL = 340  # characters: four lines of a popup
Fixes = Sequence[tuple[str, str]]  # titles and effects, best first


def finding_hover(finding: Finding, link: Link, fixes: Fixes = (), page: str | None = None) -> str:
    """The whole story. Without `fixes`, the rule's usual remedies are listed. `page` is the URI of the rule's page."""
    words, rule, story = MarkdownWords(link), RULES[finding.rule], finding.story
    parts = [f"**{rule.name}**: {rule.summary}"]
    if story and story.rule in TOLD_IN_STEPS:
        parts.append("\n".join(f"{number}. {step}" for number, step in enumerate(_steps(story, words), 1)))
        parts.append(join([_silence(story), _caveats(story, words)]))
    elif story and rule.message:
        parts.append(join([rule.message(story, words), _sharing(story, words), _caveats(story, words)]))
    if remedies := _remedies(finding, fixes, words):
        parts.append("\n".join(["**Fixes**", *(f"- {title}. {effect}" for title, effect in remedies)]))
    return "\n\n".join(filter(None, [*parts, _more(page)]))


def headline(story: Story, words: Words) -> str:
    """The message for a popup that lists the story's places under it, and `sequel` under those."""
    if story.rule == "freed-graph":
        backward = words.code(story.backward.spot.code) if story.backward else "This backward"
        return f"{backward} goes through a graph that was already freed."
    if story.rule in TOLD_IN_STEPS:
        what = words.weights(story) if is_update(story) else words.written(story)
        return join([f"{words.writer(story.write)} overwrites {what}, which a backward still needs.", _silence(story)])
    message = RULES[story.rule].message
    return message(story, words) if message else ""


def sequel(finding: Finding, link: Link, fixes: Fixes = (), page: str | None = None) -> str:
    """What the headline and the places leave out. One paragraph, since a popup is only a dozen lines high."""
    words = MarkdownWords(link)
    caveats = _caveats(finding.story, words) if finding.story else ""
    remedies = _remedies(finding, fixes, words)[:1]
    told = join([caveats, *(f"**Fix:** {title}. {effect}" for title, effect in remedies)])
    if len(plain_text(told)) > LONGEST_SEQUEL:
        told = join([caveats, *(f"**Fix:** {title}." for title, _ in remedies)])
    return join([told, _more(page)])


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
    given = write.builder or write.flag if write.form == "flag" else None
    if write.in_container and given:
        return f"{words.at(given)} works in place, and overwrites {what} during {words.at(write.spot)}."
    overwrites = f"{words.at(write.spot)} overwrites {what}"
    return f"{overwrites}. {words.at(given)} makes it work in place." if given else f"{overwrites} in place."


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


def _silence(story: Story) -> str:
    return f"PyTorch does not notice {unseen(story)}: the gradient is wrong." if story.rule == "silent-write" else ""


def _caveats(story: Story, words: Words) -> str:
    tried = "`retain_graph=True` is not the cure." if story.rule == "stale-graph" and retained(story) else ""
    return join([tried, words.assuming(story.assumptions)])


def _remedies(finding: Finding, fixes: Fixes, words: Words) -> Fixes:
    return [(words.prose(title), words.prose(effect)) for title, effect in fixes] or RULES[finding.rule].remedies


def _more(page: str | None) -> str:
    return hyperlink("Why\N{NO-BREAK SPACE}this\N{NO-BREAK SPACE}fails", page) if page else ""
