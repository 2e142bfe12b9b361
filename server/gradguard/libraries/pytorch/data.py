"""Datasets and loaders. A sample that holds a graph brings it into the batch."""

from __future__ import annotations

from collections.abc import Callable

from gradguard.interpreter.choices import Choice
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.objects import Class, Instance
from gradguard.interpreter.sequences import Sequence, Stream, items_of, tuple_of
from gradguard.interpreter.unknowns import Sample, Unknown
from gradguard.interpreter.values import LONG, Args, Const, Series, Value, integer, is_none
from gradguard.libraries.pytorch.modules import module_method
from gradguard.libraries.pytorch.operations import call_named
from gradguard.libraries.pytorch.tensors import Batch, TensorValue, operand_of, source
from gradguard.libraries.shelves import Shelf, do_nothing, foreign, method
from gradguard.limits import LIMITS

DATA = Shelf("torch.utils.data", lambda m, name: foreign(name) if name.endswith(("Sampler", "info")) else None)
DATA.add(DATA, "dataset", "dataloader", "sampler", "distributed", "_utils", "collate")
DATASET = DATA.add(Class("Dataset"), "Dataset")
method(DATASET, "__init__")(do_nothing)
ITERABLE = DATA.add(Class("IterableDataset", [DATASET]), "IterableDataset")
TENSORS = DATA.add(Class("TensorDataset", [DATASET]), "TensorDataset")
module_method("__init__", cls=TENSORS)(
    lambda m, own, args: own.set_attribute(m, "tensors", tuple_of(m, *args.positional))
)
module_method("__getitem__", cls=TENSORS)(
    lambda m, own, args: tuple_of(
        m, *(column.item(m, args.at(0)) for column in items_of(m, own.attribute(m, "tensors")))
    )
)
module_method("__len__", cls=TENSORS)(lambda m, own, args: own.attribute(m, "tensors").item(m, Const(0)).length(m))
SUBSET = DATA.add(Class("Subset", [DATASET]), "Subset")
module_method("__init__", cls=SUBSET)(lambda m, own, args: own.set_attribute(m, "dataset", args.at(0, "dataset")))
module_method("__getitem__", cls=SUBSET)(lambda m, own, args: own.attribute(m, "dataset").item(m, args.at(0)))
DATA.function("random_split")(
    lambda m, args: Stream(Series(m.assumed_length(), lambda _: SUBSET.call(m, args), assumed=True))
)
LOADER = DATA.add(Class("DataLoader"), "DataLoader")


@module_method("__init__", cls=LOADER)
def _initialise(m: Machine, loader: Instance, args: Args) -> None:
    loader.attributes.update(
        args.keywords, dataset=args.at(0, "dataset"), batch_size=args.at(1, "batch_size", Const(1))
    )
    loader.attributes["collate_fn"] = args.at(6, "collate_fn")
    loader.open = True


def _size(m: Machine, loader: Instance) -> int | None:
    dataset = loader.attribute(m, "dataset")
    sampled = not is_none(loader.attributes.get("sampler")) or not is_none(loader.attributes.get("batch_sampler"))
    return None if sampled or isinstance(dataset, Unknown) else integer(dataset.length(m))


@module_method("__len__", cls=LOADER)
def _length(m: Machine, loader: Instance, args: Args) -> Value:
    size, batch = _size(m, loader), integer(loader.attribute(m, "batch_size"))
    if size is None or not batch or size >= LONG - 1:
        return Sample(LONG, m.phase(loader), assumed=True)
    return Const(-(-size // batch))


@module_method("__iter__", cls=LOADER)
def _batches(m: Machine, loader: Instance, args: Args) -> Value:
    dataset, collate_fn = loader.attribute(m, "dataset"), loader.attribute(m, "collate_fn")
    batch_size, size = loader.attribute(m, "batch_size"), _size(m, loader)
    count, fetched = _length(m, loader, args), [0]

    def batch_of(samples: list[Value]) -> Value:
        if is_none(batch_size):
            return samples[0]
        listed = Sequence(m, samples)
        listed.exact = False
        return collate(m, Args([listed])) if is_none(collate_fn) else collate_fn.call(m, Args([listed]))

    def fetch(positions: list[int]) -> Value:
        return batch_of([dataset.item(m, Const(position)) for position in positions])

    def at(index: int) -> Value:
        if isinstance(dataset, Unknown):
            return Batch("a batch from a dataset that is not known", m.here())
        if size is None or isinstance(count, Sample):
            # Each pass takes another sample, and the last takes the last.
            positions, fetched[0] = [size - 1 if size and index == LONG - 1 else fetched[0]], fetched[0] + 1
        else:
            step = integer(batch_size) or 1
            positions = sorted({index * step, min((index + 1) * step, size) - 1})
        key = loader, "sample"
        batch = m.side_call(key, LIMITS.sample_steps, lambda: fetch(positions), m.libraries.training_progress)
        return batch or Batch("a batch from a dataset that was not followed", m.here())

    series = Series(integer(count) or 0, at, assumed=isinstance(count, Sample))
    if isinstance(dataset, Instance) and ITERABLE in dataset.cls.mro:
        samples = dataset.series(m)
        series.at = lambda index: (
            batch_of([samples.at(min(index, samples.length - 1))]) if samples.length else m.plain()
        )
        if push := samples.push:

            def push_batches(consume: Callable[[Value], None]) -> None:
                push(lambda sample: consume(batch_of([sample])))

            series.push = push_batches
    return Stream(series)


@DATA.function("default_collate")
def collate(m: Machine, args: Args) -> Value:
    m.tick()
    samples = items_of(m, args.at(0))
    first = samples[0] if samples else m.plain()
    if isinstance(first, Choice):
        return first.each(m, lambda option: collate(m, Args([Sequence(m, [option, *samples[1:]])])))
    if isinstance(first, Instance) and first.payload is not None:
        columns = collate(m, Args([Sequence(m, [getattr(sample, "payload", None) or sample for sample in samples])]))
        return first.cls.call(m, Args(list(columns.parts()))) if isinstance(columns, Sequence) else columns

    def column(key: Value) -> Value:
        return collate(m, Args([Sequence(m, [sample.item(m, key) for sample in samples])]))

    if isinstance(first, Sequence) and first.runs is None:
        return Sequence(m, [column(Const(n)) for n in range(len(first.items))])
    if isinstance(first, Mapping):
        made = Mapping(m)
        for key, _, _ in first.entries(m):
            made.set_item(m, key, column(key))
        return made
    if any(isinstance(sample, TensorValue) or (isinstance(sample, Unknown) and sample.sources) for sample in samples):
        followed = [sample for sample in samples if operand_of(m, sample)]
        return call_named(m, "torch.stack", Sequence(m, followed))
    if isinstance(first, Unknown) and not first.plain:
        return Batch(first.reason, first.site)
    return source(m, "DataLoader")
