"""Regenerates the tables, or prints the rows that are named."""

from __future__ import annotations

import argparse
import json
from collections.abc import Mapping
from pathlib import Path

import torch
from gradguard.libraries import table

from . import catalogue, rows


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.probe", description=__doc__)
    parser.add_argument("names", nargs="*", help="print these rows and write nothing: torch.add, Tensor.add_, Linear")
    names = parser.parse_args().names
    torch.set_num_threads(1)
    keys, layers = catalogue.operation_keys(), catalogue.layer_names()
    if unknown := [name for name in names if name not in keys and name not in layers]:
        parser.error(f"no samples for {', '.join(unknown)}")
    for name in names:
        print(name, json.dumps(rows.operation_row(name, keys[name]) if name in keys else rows.layer_row(name)))
    if not names:
        _write("operations", {name: rows.operation_row(name, key) for name, key in keys.items()}, keys)
        _write("layers", {name: rows.layer_row(name) for name in layers}, {})


def _write(name: str, probed: Mapping[str, table.Row | None], keys: Mapping[str, str]) -> None:
    """One row a line. A row that does the same as an earlier one with the same samples refers to that."""
    firsts: dict[tuple[str, str], tuple[str, table.Row]] = {}
    lines = {}
    for entry, row in probed.items():
        if row is not None:
            first, shared = firsts.setdefault((keys.get(entry, entry), json.dumps(row["does"])), (entry, row))
            own = row if first == entry else {"like": first} | {key: it for key, it in row.items() if it != shared[key]}
            lines[entry] = f'"{entry}": {json.dumps(own)}'
    path = Path(table.__file__).with_name(f"{name}.json")
    path.write_text("{\n" + ",\n".join(lines[entry] for entry in sorted(lines)) + "\n}\n", encoding="utf-8")
    refused = [entry for entry in probed if entry not in lines]
    print(f"{name}: {len(lines)} rows; accepted no sample: {', '.join(refused) or 'none'}")


if __name__ == "__main__":
    main()
