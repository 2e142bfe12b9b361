"""Words for the parts of a story, shared by the rules' messages and the hovers."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from gradguard.rules.story import Alias, Assumption, Save, Spot, Story, Write
from gradguard.source.text import Place

LONGEST_CODE = 56
MOST_NAMES = 3
NO_GRADIENT = ("index", "indices", "mask", "condition", "target")  # arguments that are saved, though not trained


def shorten(code: str) -> str:
    """One short line. Brackets are emptied first, the longest first, so that the outline of the code stays."""
    if "\n" in code:
        code = re.sub(r"(?<=[(\[]) |,? (?=[)\]])", "", " ".join(re.sub(r"(?m)(^|\s)# .*$", "", code).split()))
    code = code.strip()
    while len(code) > LONGEST_CODE and (inside := max(_bracketed(code), key=len, default=None)) and len(inside) > 3:
        code = f"{code[: inside.start]}...{code[inside.stop :]}"
    if len(code) <= LONGEST_CODE:
        return code
    head = code[: LONGEST_CODE - 3]
    return f"{head.rpartition(' ')[0]} ..." if " " in head[LONGEST_CODE // 2 :] else f"{head}..."


def _bracketed(code: str) -> Iterator[range]:
    opened = []
    for index, character in enumerate(code):
        if character in "([{":
            opened.append(index + 1)
        elif character in ")]}" and opened:
            yield range(opened.pop(), index)


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}." if text else ""


def join(parts: Iterable[str | None]) -> str:
    return " ".join(part for part in parts if part)


def listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def is_update(story: Story) -> bool:
    """Whether the write changes a network's weights."""
    if story.rule != "silent-write":
        return story.rule == "stale-graph"
    is_parameter = bool(story.aliases) and story.aliases[-1].relation == "parameter"
    return is_parameter or bool(story.network) or (story.write is not None and story.write.form in ("step", "load"))


class Words:
    """Speaks plain text. Whatever comes from the user's program passes through `code` or `prose`."""

    def __init__(self, where: Callable[[Place], str]) -> None:
        self.where = where

    def code(self, text: str) -> str:
        return f"`{shorten(text)}`"

    def prose(self, text: str) -> str:
        """A clause from the analysis, with the user's names between backticks."""
        return text

    def at(self, spot: Spot) -> str:
        return f"{self.code(spot.code)} ({self.where(spot.place)})"

    def writer(self, write: Write | None) -> str:
        """The write, as the subject of a sentence that stands at the squiggle."""
        if write is None:
            return "This write"
        if write.in_container:
            layer = self.code(write.builder.code) if write.builder else self.prose(write.operation)
            return f"The in-place {layer}, run by {self.at(write.spot)},"
        if write.form == "flag" and write.flag and not _within(write.flag.place, write.spot.place):
            return f"{self.code(write.spot.code)}, set to work in place at {self.where(write.flag.place)},"
        return self.code(write.spot.code)

    def written(self, story: Story, otherwise: str = "a tensor") -> str:
        """The written tensor, by the user's name for it."""
        write = story.write
        if write and write.target and not write.in_container:
            return self.code(write.target.code)
        name = next((alias.name for alias in story.aliases if alias.name), None)
        return self.code(name) if name else otherwise

    def saver(self, save: Save) -> str:
        if save.operation in _OPERATORS and save.operation not in save.spot.code:
            return _OPERATORS[save.operation]
        return self.prose(save.operation) if save.operation[:1].isupper() else self.code(save.operation)

    def saved(self, story: Story) -> str:
        """The tensor that was saved, and by whom."""
        save, write = story.save, story.write
        if save is None:
            return f"{self.written(story)}, which an earlier operation saved for backward"
        same_line = write is not None and save.spot.place == write.spot.place
        if same_line and write and not save.builder and save.operation.rstrip("_") == write.operation.rstrip("_"):
            return f"{self.written(story)}, which this same operation saved for backward"
        spot = save.builder if same_line and save.builder else save.spot
        device = _DEVICES.get(save.device or "", "")
        if save.what == "result":
            return f"the result of {self.at(spot)}, which {self.saver(save)} saved for backward{device}"
        if story.aliases and story.aliases[-1].relation == "buffer" and save.builder and not save.operand:
            return f"the buffer {self.code(save.what)} of {self.at(save.builder)}, which it saved for backward{device}"
        name = self.written(story, self.code(save.operand.code) if save.operand else "its input")
        role = f" as its {self.prose(save.what)}" if save.what in _ROLES else ""
        return f"{name}, which {self.at(spot)} saved{role} for backward{device}"

    def weights(self, story: Story) -> str:
        return f"the weights of {self.code(story.network)}" if story.network else "the weights"

    def names(self, names: Sequence[str], otherwise: str = "") -> str:
        shown = [self.code(name) for name in names]
        if len(shown) > MOST_NAMES:
            shown[MOST_NAMES - 1 :] = [f"{len(shown) - MOST_NAMES + 1} more"]
        return listed(shown) or otherwise

    def carried(self, story: Story) -> str:
        carry = story.carry
        if carry is None:
            return ""
        name = f" in {self.code(carry.name)}" if carry.name and carry.name not in shorten(carry.spot.code) else ""
        verb = "carries the old graph over" if carry.across_passes else "still holds the old graph"
        return f"{self.at(carry.spot)} {verb}{name}."

    def link(self, alias: Alias) -> str:
        """What a tensor is, according to one link of its chain."""
        where = self.where(alias.spot.place)
        return _RELATIONS[alias.relation].format(code=self.code(alias.spot.code), where=where)

    def assumption(self, assumption: Assumption) -> str:
        if assumption.kind == "may":
            return self.prose(assumption.text)
        where = f" ({self.where(assumption.place)})" if assumption.place else ""
        outcome = "true" if assumption.holds else "false"
        return _ASSUMPTIONS[assumption.kind].format(code=self.code(assumption.text), where=where, outcome=outcome)

    def assuming(self, assumptions: Iterable[Assumption]) -> str:
        clauses = list(dict.fromkeys(map(self.assumption, assumptions)))
        if len(clauses) > 3:
            clauses[2:] = [f"{len(clauses) - 2} more conditions hold"]
        return f"This assumes that {listed(clauses)}." if clauses else ""


def _within(inner: Place, outer: Place) -> bool:
    starts_inside = (outer.line, outer.column) <= (inner.line, inner.column) <= (outer.end_line, outer.end_column)
    return inner.path == outer.path and starts_inside


_OPERATORS = {
    "mul": "the product",
    "mul_": "the product",
    "div": "the division",
    "div_": "the division",
    "pow": "the power",
    "matmul": "the matrix product",
    "__getitem__": "the indexing",
    "__setitem__": "the assignment",
}
_DEVICES = {"cuda": " (on CUDA, though not on the CPU)", "cpu": " (on the CPU, though not on CUDA)"}
_ROLES = {"weight", *NO_GRADIENT}
_RELATIONS = {
    "view": "a view made by {code} ({where})",
    "same": "the very tensor that went into {code} ({where})",
    "detach": "detached by {code} ({where}), without a copy",
    "data": "taken by {code} ({where}), without a copy",
    "numpy": "an array that {code} ({where}) lays over the same memory",
    "argument": "the caller's tensor ({where})",
    "result": "the result of {code} ({where})",
    "parameter": "the parameter made by {code} ({where})",
    "buffer": "the buffer made by {code} ({where})",
}
_ASSUMPTIONS = {
    "entry": "{code} is used in training",
    "input": "{code} needs grad",
    "repeats": "the loop{where} runs more than once",
    "launch": "it is launched as {code}",
    "twice": "{code} is called twice before one backward",
    "setting": "{code} is set",
    "branch": "{code}{where} is {outcome}",
    "network": "{code} is a network that saves its weights",
    "call": "gradients pass through {code}{where}",
}
