"""Regenerates the tables, or prints the rows that are named."""

from __future__ import annotations

import argparse
import json
from collections.abc import Mapping
from pathlib import Path

import torch
from gradguard.libraries import table

from . import catalogue, columns, rows


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.probe", description=__doc__)
    parser.add_argument("names", nargs="*", help="print these rows and write nothing: torch.add, Tensor.add_, Linear")
    parser.add_argument("--column", choices=columns.NAMES, help="probe this column in place of the main tables")
    options = parser.parse_args()
    names, column = options.names, options.column
    torch.set_num_threads(1)
    if column == "cuda" and torch.version.cuda is None:
        parser.error("the cuda column needs PyTorch's CUDA build, though no GPU")
    if column == table.OLD_COLUMN and not torch.__version__.startswith("2.1."):
        parser.error(f"the {column} column needs PyTorch 2.1")
    keys, layers = catalogue.operation_keys(), catalogue.layer_names()
    if unknown := [name for name in names if name not in keys and name not in layers]:
        parser.error(f"no samples for {', '.join(unknown)}")

    def probe(name: str) -> table.Row | None:
        if column:
            return columns.row(column, name, keys)
        return rows.operation_row(name, keys[name]) if name in keys else rows.layer_row(name)

    for name in names:
        print(name, json.dumps(probe(name)))
    if names:
        return
    if column:
        _write(column, {name: row for name in [*keys, *layers] if (row := probe(name))})
    else:
        _write("operations", _shared({name: probe(name) for name in keys}, keys))
        _write("layers", _shared({name: probe(name) for name in layers}, {}))


def _shared(probed: Mapping[str, table.Row | None], keys: Mapping[str, str]) -> dict[str, table.Row]:
    """A row that does the same as an earlier one with the same samples refers to that."""
    firsts: dict[tuple[str, str], tuple[str, table.Row]] = {}
    kept = {}
    for entry, row in probed.items():
        if row is not None:
            first, shared = firsts.setdefault((keys.get(entry, entry), json.dumps(row["does"])), (entry, row))
            own = {key: it for key, it in row.items() if it != shared[key]}
            kept[entry] = row if first == entry else {"like": first} | own
    print(f"accepted no sample: {', '.join(entry for entry in probed if entry not in kept) or 'none'}")
    return kept


def _write(name: str, probed: Mapping[str, table.Row]) -> None:
    """One row a line."""
    lines = [f'"{entry}": {json.dumps(probed[entry])}' for entry in sorted(probed)]
    Path(table.__file__).with_name(f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
    print(f"{name}: {len(lines)} rows")


if __name__ == "__main__":
    main()
