"""Lists, tuples, sets, deques and ranges."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Hashable, Iterable, Iterator
from itertools import accumulate
from typing import TYPE_CHECKING

from gradguard.interpreter.choices import Choice, Options, boolean, choose
from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.interpreter.operators import holds
from gradguard.interpreter.unknowns import Sample, Unknown, count
from gradguard.interpreter.values import LONG, Const, Series, Slice, Value, integer
from gradguard.limits import LIMITS

if TYPE_CHECKING:
    from gradguard.interpreter.machine import Machine

MAX_WEIGHT = 10**7
Entry = tuple[Value, Cond, int]  # an item, where it is present, and how many items it stands for


class Sequence(Value):
    """An item added in a pass that stands for many is one run, whose last place it really fills."""

    __slots__ = ("born", "created", "exact", "items", "limit", "others", "runs", "type_name")

    def __init__(self, m: Machine, items: list[Value], type_name: str = "list") -> None:
        self.items, self.type_name, self.born, self.created = items, type_name, m.path, m.steps
        self.runs: list[tuple[Cond, int]] | None = None  # None while each item is there, once
        self.others: dict[int, Value] | None = None  # stand-ins for the other places of runs
        self.exact = True  # False once it holds an unknown number of items
        self.limit: int | None = None

    def entries(self, m: Machine) -> Iterator[Entry]:
        """Those that may be present on this path; TRUE for those that surely are."""
        if self.runs is None:
            return ((item, TRUE, 1) for item in list(self.items))
        logic, path = m.logic, m.path
        live = [(item, *run) for item, run in zip(self.items, self.runs, strict=True) if logic.meets(run[0], path)]
        return ((item, TRUE if logic.implies(path, cond) else cond, weight) for item, cond, weight in live)

    def replace(self, m: Machine, entries: Iterable[Entry]) -> None:
        entries = list(entries)
        if not m.logic.implies(self.born, m.path):
            entries = list(self._on_this_path(m, entries))
        self.items, self.runs, self.others = [], None, None
        for entry in entries:
            self.put(m, *entry)

    def _on_this_path(self, m: Machine, new: list[Entry]) -> Iterator[Entry]:
        """The new entries here, and the old ones elsewhere. Those that stay are not listed twice."""
        logic, here, position = m.logic, m.logic.given(m.path, self.born), 0
        for item, (cond, weight) in zip(self.items, self.runs or [(TRUE, 1)] * len(self.items), strict=True):
            stays = position < len(new) and new[position][0] is item and new[position][2] == weight
            if cond := logic.select(here, new[position][1] if stays else FALSE, cond):
                yield item, cond, weight
            position += stays
        yield from ((item, logic.both(cond, here), weight) for item, cond, weight in new[position:])

    def put(self, m: Machine, item: Value, cond: Cond = TRUE, weight: int = 1) -> None:
        if len(self.items) >= LIMITS.items:
            if self.exact:
                m.gap("limit", "a list is too long to follow", [item])
            self.exact = False
            return
        if self.runs is None and (cond != TRUE or weight != 1):
            self.runs = [(TRUE, 1)] * len(self.items)
        if self.runs is not None:
            if self.runs and self.runs[-1][1] == weight and not m.logic.meets(self.runs[-1][0], cond):
                # The two arms of a test each added one item.
                before = self.runs.pop()[0]
                item = choose(m, [(cond, item), (before, self.items.pop())])
                cond = m.logic.either(before, cond)
                cond = TRUE if m.logic.implies(self.born, cond) else cond
            self.runs.append((cond, min(weight, MAX_WEIGHT)))
        self.items.append(item)

    def append(self, m: Machine, item: Value, cond: Cond = TRUE, weight: int = 1) -> None:
        if not m.path:
            return
        if not m.logic.implies(self.born, m.path):
            cond = m.logic.both(cond, m.logic.given(m.path, self.born))
        self.put(m, item, cond, weight * m.passes_since(self.created))
        if self.limit:
            self._drop_oldest(self.limit)

    def _drop_oldest(self, limit: int) -> None:
        runs = self.runs or [(TRUE, 1)] * len(self.items)
        while sum(weight for cond, weight in runs[1:] if cond == TRUE) >= limit:
            del self.items[0], runs[0]
            self.others = None

    def extend(self, m: Machine, other: Value) -> None:
        if isinstance(other, Sequence):
            self.exact &= other.exact
            entries = list(other.entries(m))
        else:
            series = other.series(m)
            self.exact &= not series.assumed or series.length != LONG or series.marks is not None
            entries = entries_of(m, series)
        for entry in entries:
            self.append(m, *entry)

    def copy(self, m: Machine, type_name: str | None = None) -> Sequence:
        made = sequence(m, self.entries(m), type_name or self.type_name)
        made.exact = self.exact
        return made

    def attribute(self, m: Machine, name: str) -> Value:
        return m.libraries.builtin_attribute(m, self, name)

    def has_attribute(self, m: Machine, name: str) -> Cond:
        return int(hasattr(() if self.type_name == "tuple" else [], name))

    def item(self, m: Machine, index: Value) -> Value:
        if isinstance(index, Choice):
            return index.each(m, lambda value: self.item(m, value))
        if isinstance(index, Slice):
            return self._slice(m, index)
        at = integer(index)
        if at is None:
            return self._any(m, index)
        if self.runs is None:
            if -len(self.items) <= at < len(self.items):
                return self.items[at].now(m)
            return self._beyond(m, index)
        entries = list(self.entries(m))
        if any(cond != TRUE for _, cond, _ in entries):
            return _among_uncertain(m, entries, at)
        ends = list(accumulate(weight for _, _, weight in entries))
        at += ends[-1] if at < 0 and ends else 0
        run = bisect_left(ends, at + 1)
        if at < 0 or run == len(ends):
            return self._beyond(m, index)
        if at == ends[run] - 1:
            return entries[run][0].now(m)
        self.others = self.others or {}
        if at not in self.others:
            self.others[at] = entries[run][0].stand_in(m)
        return self.others[at].now(m)

    def set_item(self, m: Machine, index: Value, value: Value) -> None:
        at = integer(index)
        if isinstance(index, Slice) and index.constant() == slice(None):
            self.replace(m, entries_of(m, value.series(m)))
            return
        runs = self.runs or [(TRUE, 1)] * len(self.items)
        ends = list(accumulate(weight for _, weight in runs))
        if at is None or not ends or not -ends[-1] <= at < ends[-1] or any(cond != TRUE for cond, _ in runs):
            # Any item may be the one that was replaced.
            m.gap("escape", "an item is stored at an index that is not known", [value, *self.items])
            self.items = [item if isinstance(item, Const) else item.stand_in(m) for item in self.items]
            self.items = [
                m.unknown("an item stored at an unknown index") if isinstance(i, Const) else i for i in self.items
            ]
            self.others = None
            return
        at %= ends[-1]
        run = bisect_left(ends, at + 1)
        if at == ends[run] - 1:
            self.items[run] = m.stored(value, self.items[run], self.born)
        else:
            stored = m.stored(value, self.item(m, index), self.born)
            self.others = {**(self.others or {}), at: stored}

    def delete_item(self, m: Machine, index: Value) -> None:
        entries = list(self.entries(m))
        at = index.constant() if isinstance(index, Slice) else integer(index)
        if isinstance(at, int) and -len(entries) <= at < len(entries):
            item, cond, weight = entries[at]
            entries[at] = (item, cond, weight - 1)
        elif isinstance(at, slice) and self.runs is None:
            del entries[at]
        else:
            self.exact = at == slice(None)
            entries = []
        self.replace(m, [entry for entry in entries if entry[2]])

    def operate(self, m: Machine, operator: str, other: Value, reflected: bool) -> Value | None:
        if operator in ("add", "or"):
            first, second = (other, self) if reflected else (self, other)
            joined = Sequence(m, [], self.type_name)
            joined.extend(m, first)
            joined.extend(m, second)
            return joined
        if operator == "mul":
            times, entries = count(m, other), list(self.entries(m))
            if times <= LIMITS.repeats:
                return sequence(m, entries * max(times, 0), self.type_name)
            return sequence(m, entries + [(v, c, w * (times - 1)) for v, c, w in entries], self.type_name)
        if operator == "eq" and isinstance(other, Sequence):
            if self.runs or other.runs or not (self.exact and other.exact):
                return boolean(m, m.undecided())
            same = int(len(self.items) == len(other.items))
            for mine, theirs in zip(self.items[: LIMITS.repeats], other.items, strict=False):
                if same and not isinstance(mine, Sequence):
                    same = m.logic.both(same, holds(m, "eq", mine.now(m), theirs.now(m)))
            return boolean(m, same)
        return None

    def update(self, m: Machine, operator: str, other: Value) -> Value | None:
        if operator not in ("add", "or") or self.type_name == "tuple":
            return None
        m.note_binding(None, other)
        self.extend(m, other)
        return self

    def truth(self, m: Machine) -> Cond:
        result = FALSE
        for _, cond, _ in self.entries(m):
            if (result := m.logic.either(result, cond)) == TRUE:
                break
        return result if self.exact or self.items else m.phase(self).truth(m)

    def length(self, m: Machine) -> Value:
        if not self.exact:
            return m.plain()
        if self.runs is None:
            return Const(len(self.items))
        entries = list(self.entries(m))
        total = sum(weight for _, cond, weight in entries if cond == TRUE)
        if any(cond != TRUE for _, cond, _ in entries):
            some = m.plain()
            some.facts["==", 0] = some.facts["taken"] = m.logic.negate(self.truth(m))  # it is 0 where all are absent
            return some
        return Const(total) if total == len(entries) else Sample(total, m.phase(self), total >= LONG - 1)

    def contains(self, m: Machine, item: Value) -> Cond:
        found = FALSE if self.exact and not any(w > 1 for _, w in self.runs or ()) else m.undecided()
        if isinstance(item, Unknown) and len(self.items) > LIMITS.repeats:
            return item.fact(m, ("in", self))
        for value, cond, _ in self.entries(m):
            found = m.logic.either(found, m.logic.both(cond, holds(m, "eq", item, value.now(m))))
        return found

    def series(self, m: Machine) -> Series:
        if self.runs is None:
            items = list(self.items)
            return Series(len(items), lambda index: items[index].now(m), list(range(len(items))))
        entries = list(self.entries(m))
        marks = [end - 1 for end in accumulate(weight for _, _, weight in entries)]
        certain = all(cond == TRUE for _, cond, _ in entries)
        others = self.others or {}

        def at(index: int) -> Value:
            run = bisect_left(marks, index)
            item = entries[run][0]
            return (item if marks[run] == index else others.get(index) or item.stand_in(m)).now(m)

        length = marks[-1] + 1 if marks else 0
        present = None if certain else lambda index: entries[bisect_left(marks, index)][1]
        return Series(length, at, sorted({*marks, *(i for i in others if i < length)}), present, length >= LONG - 1)

    def key(self) -> Hashable:
        if self.type_name != "tuple":
            return self
        # Two levels only: a tuple that holds itself twice over is vast as a tree.
        return tuple(
            tuple(map(_flat_key, item.items)) if isinstance(item, Sequence) else item.key() for item in self.items
        )

    def parts(self) -> Iterable[Value]:
        return [*self.items, *self.others.values()] if self.others else self.items

    def stand_in(self, m: Machine) -> Value:
        m.tick()
        if self.type_name != "tuple":
            return m.unknown("an item from a pass that was skipped") if self.items else self
        return sequence(m, [(item.stand_in(m), cond, weight) for item, cond, weight in self.entries(m)], "tuple")

    def _beyond(self, m: Machine, index: Value) -> Value:
        if isinstance(index, Sample) and index.assumed and self.items:
            # The assumed length was more than this list has, so the last pass takes its last item.
            return self.items[-1].now(m) if index.value >= LONG - 1 else self.items[-1].stand_in(m).now(m)
        return m.fail("IndexError", "an index that is out of range")

    def _any(self, m: Machine, index: Value) -> Value:
        entries = list(self.entries(m))
        if not entries or not isinstance(index, Unknown) or all(isinstance(item, Const) for item, _, _ in entries):
            return (
                index.derived(m, ("of", self))
                if isinstance(index, Unknown) and entries
                else m.unknown("an unknown index")
            )
        picked = list(enumerate(entries))
        picked = picked if len(picked) <= 4 else [*picked[:2], *picked[-2:]]
        return choose(m, [(m.logic.both(index.equals(m, n, among=len(picked)), c), v) for n, (v, c, _) in picked]).now(
            m
        )

    def _slice(self, m: Machine, index: Slice) -> Value:
        bounds, entries = index.constant(), list(self.entries(m))
        if bounds is None or (self.runs and bounds.step not in (None, 1, -1)):
            return m.unknown("a slice with unknown bounds", plain=all(isinstance(item, Const) for item in self.items))
        if all(weight == 1 for _, _, weight in entries):
            kept = entries[bounds]
        else:
            ends = list(accumulate(weight for _, _, weight in entries))
            wanted = range(ends[-1])[bounds]
            low, high = (min(wanted[0], wanted[-1]), max(wanted[0], wanted[-1]) + 1) if wanted else (0, 0)
            kept = []
            for (item, cond, weight), end in zip(entries, ends, strict=True):
                if (share := min(end, high) - max(end - weight, low)) > 0:
                    kept.append((item if end <= high else item.stand_in(m), cond, share))
            kept = kept[:: bounds.step]
        made = sequence(m, kept, self.type_name)
        made.exact = self.exact
        return made


class Range(Value):
    __slots__ = ("assumed", "numbers")
    type_name = "range"

    def __init__(self, numbers: range, assumed: bool) -> None:
        self.numbers, self.assumed = numbers, assumed

    def length(self, m: Machine) -> Value:
        return Sample(len(self.numbers), m.plain(), True) if self.assumed else Const(len(self.numbers))

    def truth(self, m: Machine) -> Cond:
        return int(bool(self.numbers))

    def contains(self, m: Machine, item: Value) -> Cond:
        return m.undecided() if self.assumed or integer(item) is None else int(integer(item) in self.numbers)

    def item(self, m: Machine, index: Value) -> Value:
        if isinstance(index, Slice) and (bounds := index.constant()):
            return Range(self.numbers[bounds], self.assumed)
        return m.plain()

    def series(self, m: Machine) -> Series:
        number = Counter(m, self.assumed)
        return Series(len(self.numbers), lambda index: number(index, self.numbers[index]), assumed=self.assumed)


class Counter:
    """Gives a loop's numbers: exact until passes are skipped, then samples."""

    def __init__(self, m: Machine, assumed: bool) -> None:
        self.m, self.assumed, self.next = m, assumed, 0
        self.phase: Unknown | None = None

    def __call__(self, index: int, number: int) -> Value:
        if index > self.next and self.phase is None:
            self.phase = self.m.plain()
        self.next = index + 1
        return Sample(number, self.phase, self.assumed) if self.phase and index else Const(number)


class Stream(Value):
    """What `zip`, `enumerate` and the like return."""

    __slots__ = ("position", "source")
    type_name = "iterator"

    def __init__(self, source: Series) -> None:
        self.source, self.position = source, 0

    def series(self, m: Machine) -> Series:
        return self.source

    def length(self, m: Machine) -> Value:
        return Sample(self.source.length, m.plain(), True) if self.source.assumed else Const(self.source.length)

    def attribute(self, m: Machine, name: str) -> Value:
        return m.libraries.builtin_attribute(m, self, name)


def _flat_key(item: Value) -> Hashable:
    return item if isinstance(item, Sequence) else item.key()


def sequence(m: Machine, entries: Iterable[Entry], type_name: str = "list") -> Sequence:
    made = Sequence(m, [], type_name)
    for entry in entries:
        made.put(m, *entry)
    return made


def tuple_of(m: Machine, *items: Value) -> Sequence:
    return Sequence(m, list(items), "tuple")


def entries_of(m: Machine, series: Series) -> list[Entry]:
    """The items of a series, the middle of a long one left out."""
    if series.push:
        collected = Sequence(m, [])
        series.push(lambda item: collected.append(m, item))
        return list(collected.entries(m))
    marks = series.marks
    if marks is None:
        marks = list(range(series.length)) if series.length <= LIMITS.repeats else [0, series.length - 1]
    entries, previous = [], -1
    for index in marks:
        entries.append((series.at(index), series.present(index) if series.present else TRUE, index - previous))
        previous = index
    return entries


def items_of(m: Machine, value: Value) -> list[Value]:
    return [item for item, _, _ in entries_of(m, value.series(m))]


def _among_uncertain(m: Machine, entries: list[Entry], at: int) -> Value:
    """The item at an index, where some items may be absent. Runs count as one item."""
    if at < 0:
        entries, at = entries[::-1], -at - 1
    if at >= len(entries):
        return entries[-1][0].now(m) if at >= LONG - 1 else m.unknown("an item from a pass that was skipped")
    logic = m.logic
    before = [TRUE] + [FALSE] * at  # before[k]: exactly k of the items so far are present
    options: Options = []
    for item, cond, _ in entries:
        options.append((logic.both(before[at], cond), item))
        before = [logic.select(cond, before[k - 1] if k else FALSE, before[k]) for k in range(at + 1)]
    return choose(m, [option for option in options if option[0]]).now(m)  # on other paths the lookup raises
