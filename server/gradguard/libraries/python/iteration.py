"""The builtins and itertools functions that work on iterables."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

from gradguard.interpreter.choices import Choice, boolean, choose, either_value
from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.interpreter.functions import Generator, settled
from gradguard.interpreter.loops import iterate
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.objects import Instance
from gradguard.interpreter.operators import binary
from gradguard.interpreter.sequences import Counter, Range, Sequence, Stream, entries_of, items_of, sequence, tuple_of
from gradguard.interpreter.unknowns import Sample, Unknown, count
from gradguard.interpreter.values import LONG, Args, Const, Native, Series, Value, integer, is_none
from gradguard.libraries.python.containers import collected
from gradguard.libraries.shelves import Shelf

BUILTINS = Shelf("builtins")
ITERTOOLS = Shelf("itertools")
MAX_RANGE = 10**9


@BUILTINS.function("range", "xrange")
def make_range(m: Machine, args: Args) -> Value:
    given = args.positional
    if choice := next((bound for bound in given if isinstance(bound, Choice)), None):
        return choice.each(m, lambda _: make_range(m, Args([bound.now(m) for bound in given])))
    start, stop = (Const(0), args.at(0)) if len(given) < 2 else given[:2]
    step = integer(args.get(2)) or 1
    first, last = integer(start), integer(stop)
    if first is None:
        first = count(m, start) if step < 0 and last is not None else None
    elif last is None and step > 0 and len(given) < 3:
        last = count(m, stop)
    assumed = any(not isinstance(b, Const) or (isinstance(b, Sample) and b.assumed) for b in given)
    if first is None or last is None or (len(given) > 2 and integer(given[2]) is None):
        return Stream(Series(m.assumed_length(), lambda index: start if index == 0 else m.plain(), assumed=True))
    if assumed and (last - first) * step <= 0:
        last = first + step * LONG
    return Range(range(first, max(min(last, first + MAX_RANGE), first - MAX_RANGE), step), assumed)


@BUILTINS.function("enumerate")
def _enumerate(m: Machine, args: Args) -> Value:
    source, start = args.at(0, "iterable").series(m), integer(args.get(1, "start")) or 0
    number = Counter(m, source.assumed)
    certain = source.present is None

    def at(index: int) -> Value:
        return tuple_of(m, number(index, index + start) if certain or not index else m.plain(), source.at(index))

    made = Series(source.length, at, source.marks, source.present, source.assumed)
    if push := source.push:

        def push_numbered(consume: Callable[[Value], None]) -> None:
            seen, phase, started = [0], m.plain(), m.steps

            def numbered(item: Value) -> None:
                first = not seen[0]
                seen[0] += m.passes_since(started)
                consume(tuple_of(m, Const(start) if first else Sample(seen[0] - 1 + start, phase, True), item))

            push(numbered)

        made.push = push_numbered
    return Stream(made)


@BUILTINS.function("zip")
def _zip(m: Machine, args: Args) -> Value:
    if not args.positional:
        return args.spread.stand_in(m) if args.spread else Sequence(m, [])
    sources = [settled(m, value.series(m)) for value in args.positional]
    known = [source for source in sources if not source.assumed]
    length = min(source.length for source in known or sources)
    marked = [source.marks for source in sources if source.marks is not None]
    marks = (
        sorted({index for own in marked for index in own if index < length} | {length - 1} - {-1}) if marked else None
    )

    def present(index: int) -> Cond:
        result = TRUE
        for source in sources:
            result = m.logic.both(result, source.present(index) if source.present and index < source.length else TRUE)
        return result

    def at(index: int) -> Value:
        return tuple_of(m, *(s.at(index) if index < s.length else m.unknown("a short iterable") for s in sources))

    return Stream(Series(length, at, marks, present if any(s.present for s in sources) else None, not known))


@BUILTINS.function("reversed")
def _reversed(m: Machine, args: Args) -> Value:
    value = args.at(0)
    if isinstance(value, Range):
        return Range(value.numbers[::-1], value.assumed)
    if isinstance(value, Choice):
        return value.each(m, lambda option: _reversed(m, Args([option])))
    return value if isinstance(value, Unknown) else sequence(m, entries_of(m, value.series(m))[::-1])


@BUILTINS.function("sorted")
def _sorted(m: Machine, args: Args) -> Value:
    made = collected(m, args.at(0), "list")
    if isinstance(made, Sequence) and made.runs is None and not args.keywords:
        kinds = {type(item.value) if isinstance(item, Const) else None for item in made.items}
        if kinds in ({int}, {str}, {float}):
            made.items.sort(key=lambda item: item.key())  # type: ignore[arg-type, return-value]
    return made


def _gathered(m: Machine, source: Value, add: Callable[[Sequence, Value], None]) -> Sequence:
    made = Sequence(m, [])
    iterate(m, source.series(m), lambda item: add(made, item))
    return made


@BUILTINS.function("map")
def _map(m: Machine, args: Args) -> Value:
    return _star_map(m, Args([args.at(0), _zip(m, args.after(1))]))


@ITERTOOLS.function("starmap")
def _star_map(m: Machine, args: Args) -> Value:
    return _gathered(m, args.at(1), lambda made, row: made.append(m, args.at(0).call(m, Args(items_of(m, row)))))


@BUILTINS.function("filter")
def _filter(m: Machine, args: Args) -> Value:
    def keep(made: Sequence, item: Value) -> None:
        verdict = item if is_none(args.at(0)) else args.at(0).call(m, Args([item]))
        if cond := verdict.truth(m):
            made.append(m, item, cond)

    return _gathered(m, args.at(1), keep)


@BUILTINS.function("iter")
def _iter(m: Machine, args: Args) -> Value:
    value = args.at(0)
    if isinstance(value, (Generator, Stream)) or (isinstance(value, Instance) and value.cls.lookup(m, "__next__")):
        return value
    return Stream(value.series(m))


@BUILTINS.function("next")
def _next(m: Machine, args: Args) -> Value:
    source = args.at(0)
    if isinstance(source, Choice):
        return source.each(m, lambda option: _next(m, args.after(1).behind(option)))
    if isinstance(source, Generator):
        return source.next(m)
    if isinstance(source, Instance):
        return source.special(m, "__next__") or m.unknown("the next item of an object")
    series, position = source.series(m), 0
    if isinstance(source, Stream):
        position, source.position = source.position, source.position + 1
    if series.present:
        return sequence(m, entries_of(m, series)).item(m, Const(position))
    if position < series.length:
        return series.at(position)
    return args.get(1) or m.fail("StopIteration", "an iterator that has ended")


def reduced(m: Machine, source: Value, start: Value | None, step: Callable[[Value, Value], Value]) -> Value:
    total = start
    for item, cond, weight in entries_of(m, source.series(m)):
        with m.under(cond):
            more = item.now(m) if total is None else step(total.now(m), item.now(m))
        more = m.plain() if weight > 1 and isinstance(more, Const) else more
        total = more if total is None else either_value(m, cond, more, total)
    return total or m.plain()


@BUILTINS.function("sum")
def _sum(m: Machine, args: Args) -> Value:
    return reduced(m, args.at(0), args.at(1, "start", Const(0)), lambda a, b: binary(m, "add", a, b))


def _quantifier(every: bool) -> Native:
    def run(m: Machine, args: Args) -> Value:
        if not isinstance(args.at(0), (Sequence, Choice)):
            return boolean(m, m.undecided())
        found = FALSE
        for item, cond, _ in entries_of(m, args.at(0).series(m)):
            truth = item.truth(m)
            found = m.logic.either(found, m.logic.both(cond, m.logic.negate(truth) if every else truth))
        return boolean(m, m.logic.negate(found) if every else found)

    return Native(run)


def _extreme(pick: Callable[[list[float]], float]) -> Native:
    def run(m: Machine, args: Args) -> Value:
        values = args.positional if len(args.positional) > 1 else items_of(m, args.at(0))
        numbers = [v.value for v in values if isinstance(v, Const) and isinstance(v.value, (int, float))]
        if values and len(numbers) == len(values) and "key" not in args.keywords:
            return values[numbers.index(pick(numbers))]
        followed = [v for v in values if not isinstance(v, (Const, Unknown, Choice))]
        if followed:
            return one_of(m, [*values[:1], *followed[-1:]])
        return m.libraries.unknown_call(m, m.plain(), Args([v for v in values if isinstance(v, Unknown) and v.plain]))

    return Native(run)


def one_of(m: Machine, values: list[Value]) -> Value:
    pick = m.plain()
    return choose(m, [(pick.equals(m, n, among=len(values)), value) for n, value in enumerate(values)])


BUILTINS.members.update(all=_quantifier(True), any=_quantifier(False), min=_extreme(min), max=_extreme(max))


def _chain(m: Machine, sources: list[Value]) -> Value:
    made = Sequence(m, [])
    for source in sources:
        made.extend(m, source)
    return made


_FROM_ITERABLE = Native(lambda m, args: _chain(m, items_of(m, args.at(0))))
ITERTOOLS.add(Native(lambda m, args: _chain(m, args.positional), {"from_iterable": _FROM_ITERABLE}), "chain")


@ITERTOOLS.function("count")
def _count(m: Machine, args: Args) -> Value:
    start = integer(args.get(0, "start")) or 0
    return Range(range(start, start + LONG), assumed=True)


@ITERTOOLS.function("cycle")
def _cycle(m: Machine, args: Args) -> Value:
    source = settled(m, args.at(0).series(m))
    return Stream(
        Series(LONG, lambda index: source.at(index % source.length), assumed=True) if source.length else source
    )


@ITERTOOLS.function("repeat")
def _repeat(m: Machine, args: Args) -> Value:
    times = integer(args.get(1, "times"))
    return Stream(Series(LONG if times is None else max(times, 0), lambda _: args.at(0), assumed=times is None))


@ITERTOOLS.function("islice")
def _islice(m: Machine, args: Args) -> Value:
    source, stop = args.at(0).series(m), integer(args.get(1))
    if stop is None or len(args.positional) > 2 or source.push or stop >= source.length:
        return Stream(source)
    marks = source.marks and sorted({index for index in source.marks if index < stop} | {stop - 1} - {-1})
    return Stream(Series(max(stop, 0), source.at, marks, source.present))


@ITERTOOLS.function("product")
def _product(m: Machine, args: Args) -> Value:
    sources = [items_of(m, value) for value in args.positional]
    if not sources or not all(sources) or args.keywords:
        return m.plain()
    rows: list[Value] = [tuple_of(m, *(items[at] for items in sources)) for at in (0, -1)]
    made = Sequence(m, rows if any(len(items) > 1 for items in sources) else rows[:1])
    made.exact = False
    return made


@ITERTOOLS.function("pairwise")
def _pairwise(m: Machine, args: Args) -> Value:
    items = items_of(m, args.at(0))
    return Sequence(m, [tuple_of(m, a, b) for a, b in pairwise(items)])


ITERTOOLS.function("zip_longest")(_zip)
