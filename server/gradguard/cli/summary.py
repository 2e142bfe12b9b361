"""How much was checked and what was not, so that "no findings" means something."""

from __future__ import annotations

from collections import Counter

from gradguard.cli.outcome import Outcome
from gradguard.cli.terminal import count, printable

_NOUNS = {"error": "error", "warning": "warning", "information": "note"}
_REASONS_SHOWN = 20


def closing_line(outcome: Outcome, *, with_statistics: bool) -> str:
    severities = Counter[str](finding.severity for finding in outcome.findings)
    found = ", ".join(count(severities[name], noun) for name, noun in _NOUNS.items() if severities[name])
    amount = f"{count(outcome.checked, 'file')} ({count(len(outcome.runs), 'entry point')})"
    line = f"Checked {amount}: {found or ('no new findings' if outcome.accepted else 'no findings')}."
    if outcome.accepted:
        line += f" Left out {count(outcome.accepted, 'finding')} that the baseline holds."
    if outcome.no_longer_found:
        line += (
            f" The baseline holds {count(outcome.no_longer_found, 'finding')} no longer seen (see --update-baseline)."
        )
    if total := outcome.backwards.total():
        line += f" Followed {outcome.backwards['followed']} of {count(total, 'backward call')}"
        line += "." if outcome.backwards["followed"] == total else " (see `gradguard coverage`)."
    cut_short = sum(run.budget_hit for run in outcome.runs.values())
    crashed = sum(run.internal_error is not None for run in outcome.runs.values())
    gaps = [
        (outcome.unparsed + len(outcome.refused), "file", " skipped"),
        (outcome.unparsed_cells, "cell", " skipped"),
        (cut_short, "entry point", " cut short"),
        (crashed, "internal error", ""),
    ]
    if missed := ", ".join(count(number, noun) + what for number, noun, what in gaps if number):
        advice = " (see --statistics)" if (cut_short or crashed) and not with_statistics else ""
        line += f" {missed}{advice}."
    return line


def statistics(outcome: Outcome) -> str:
    runs = [run for _, run in sorted(outcome.runs.items())]
    cut_short = [run for run in runs if run.budget_hit]
    crashed = [run for run in runs if run.internal_error is not None]
    unknowns = Counter[str]()
    for run in runs:
        unknowns.update(run.unknowns)
    lines = [f"Findings: {len(outcome.findings):,}", *_table(Counter(finding.rule for finding in outcome.findings))]
    lines += [f"Entry points analysed: {len(runs):,}", f"Budgets hit: {len(cut_short):,}"]
    lines += [f"  {run.name}" for run in cut_short]
    lines.append(f"Internal errors: {len(crashed):,}")
    for run in crashed:
        lines += [f"  {run.name}", *(f"    {line}" for line in (run.internal_error or "").splitlines())]
    lines += [f"Unknown values: {unknowns.total():,}", *_table(unknowns)[:_REASONS_SHOWN]]
    gaps = sum((run.gaps for run in runs), Counter[str]())
    lines += [f"Backward calls: {outcome.backwards.total():,}", *_table(outcome.backwards)]
    lines += [f"Gaps: {gaps.total():,}", *_table(gaps)]
    return "\n".join(map(printable, lines))


def _table(counts: Counter[str]) -> list[str]:
    return [f"{number:>9,}  {name}" for name, number in sorted(counts.items(), key=lambda item: (-item[1], item[0]))]
