"""The text of docs/rules.md. Regenerate it with `python -m gradguard.rules.manual > docs/rules.md`."""

import sys

from gradguard.rules import RULES

_INTRODUCTION = """\
<!-- Generated: python -m gradguard.rules.manual > docs/rules.md -->

# Rules

`gradguard explain RULE` prints a rule's section of this page.

| Rule | Reports |
|---|---|
{rows}

## Severities

| Severity | Meaning |
|---|---|
| error | Followed from a script to the failure, with default settings and loops that run more than once. |
| warning | Rests on an assumption that the message names: how a module is called, a branch, an unknown network. |
| information | Rests on what an operation may do, or is worth knowing but not shown to fail. |

## Fixes

A fix is offered only if analysing the rewritten code shows the finding gone, no new finding, and
nothing more that the analysis cannot follow. Installed packages are never edited.

| Grade | Guarantee | Applied by |
|---|---|---|
| safe | The same values are computed, and each loss reaches the same parameters. | `--fix`, fix-all, the lightbulb |
| unsafe | Training changes as the title says. Optimizers still get gradients. | `--fix --unsafe-fixes`, the lightbulb |

The analysis does not know shapes or exact dtypes. `x = x + y` takes the wider dtype of the two, where
`x += y` keeps that of `x`; where the code shows mixed dtypes, the fix keeps the old one.
No fix adds `.data`, or `retain_graph=True` across an update: both hide the fault or move it.
"""


def manual() -> str:
    rows = "\n".join(f"| [`{name}`](#{name}) | {rule.summary} |" for name, rule in RULES.items())
    return "\n".join([_INTRODUCTION.format(rows=rows), *(rule.markdown for rule in RULES.values())])


if __name__ == "__main__":
    sys.stdout.write(manual())
