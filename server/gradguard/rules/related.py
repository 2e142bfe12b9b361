"""Where a story's squiggle sits, and its other places."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from gradguard.rules.finding import Related
from gradguard.rules.story import Save, Story
from gradguard.rules.words import Words
from gradguard.source.text import Place

Places = Callable[[Story, Words], Iterator[Related]]
_ALIASES = {
    "view": "a view of the same memory",
    "same": "the same tensor, not a copy",
    "detach": "detached, but the same memory",
    "data": "the same memory",
    "numpy": "the same memory, as an array",
    "argument": "the caller's tensor, not a copy",
    "result": "made here",
    "parameter": "a parameter, made here",
    "buffer": "a buffer, made here",
}
_PASSED_ON = "the old graph is passed on here"
_JOINED = "the old graph joins the new one here"
_RETAINED = "an earlier backward keeps the graph here"
_CAUSES = {
    "leaf-write": "the leaf that requires grad comes from here",
    "forbidden-view": "the view comes from here",
    "overlap": "the memory is shared from here",
    "out-argument": "this needs grad",
    "inference-tensor": "made here, in inference mode",
}


def squiggle(story: Story) -> Place:
    write = story.write
    if story.breach:
        return story.breach.spot.place
    if story.rule == "freed-graph" and story.backward:
        return story.backward.spot.place
    if write:
        return ((write.flag or write.builder or write.spot) if write.in_container else write.spot).place
    spot = story.save.spot if story.save else story.use or story.cause
    if spot is None:
        raise ValueError(f"a {story.rule} story with no place")
    return spot.place


def related(story: Story, words: Words, places: Places | None = None) -> tuple[Related, ...]:
    """In the order of the story. An aside is left out where its line already plays a part."""
    here = squiggle(story)
    parts = [part for part in (places or _parts)(story, words) if part.place != here or part.role == "freed"]
    lines = {(place.path, place.line) for place in (here, *(part.place for part in parts if not _is_aside(part)))}
    kept = []
    for part in reversed(dict.fromkeys(parts)):  # of `x[0][1]`, the whole
        line = (part.place.path, part.place.line)
        if not (_is_aside(part) and line in lines):
            kept.append(part)
        lines.add(line)
    return tuple(reversed(kept))


def foremost(parts: Sequence[Related], most: int) -> list[Related]:
    """In their order. Asides go first, then what a headline names, and the earliest of each kind first."""
    spare = [part for part in parts if _is_aside(part)]
    spare += [part for part in parts if part.role in ("write", "cause") or part.message == _RETAINED]
    dropped = spare[: max(0, len(parts) - most)]
    return [part for part in parts if part not in dropped]


def _is_aside(part: Related) -> bool:
    return part.role == "alias" or part.message in (_PASSED_ON, _JOINED)


def saved_part(save: Save, words: Words) -> str:
    """What an operation saves: "its result", or the user's name for an argument."""
    if save.operand and save.what != "result":
        return words.code(save.operand.code)
    if save.what.startswith("weight_"):
        return "its weights"
    return f"its {words.prose({'other': 'operand', 'self': 'input'}.get(save.what, save.what))}"


def _parts(story: Story, words: Words) -> Iterator[Related]:
    write, save, carry = story.write, story.save, story.carry
    if story.cause:
        yield Related("cause", _CAUSES.get(story.rule, "it comes from here"), story.cause.place)
    if save and story.rule == "rnn-reflatten":
        yield Related("saved", "the weights are used here", save.spot.place)
    elif save:
        yield Related("saved", f"{words.saver(save)} saves {saved_part(save, words)} here", save.spot.place)
    for alias in reversed(story.aliases):
        note = _ALIASES[alias.relation]
        yield Related("alias", f"{words.code(alias.name)} is {note}" if alias.name else note, alias.spot.place)
    if carry:
        name = words.code(carry.name) if carry.name else "this"
        verb = "carries the old graph over" if carry.across_passes else "still holds the old graph"
        for spot in reversed(carry.others):
            yield Related("carried", _PASSED_ON, spot.place)
        yield Related("carried", f"{name} {verb}", carry.spot.place)
    if story.freed_by:
        if story.freed_by.retains:
            yield Related("backward", _RETAINED, story.freed_by.spot.place)
        else:
            yield Related("freed", "an earlier backward frees the graph here", story.freed_by.spot.place)
    if write and write.flag and write.flag.place.line != write.spot.place.line:
        yield Related("cause", "set to work in place here", write.flag.place)
    if write:
        yield Related("write", "written during this call", write.spot.place)
    if carry and carry.use:
        yield Related("use", _JOINED, carry.use.place)
    if story.use:
        yield Related("use", "PyTorch raises here", story.use.place)
    if story.backward:
        yield Related("backward", "needed by this backward", story.backward.spot.place)
