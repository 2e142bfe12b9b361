"""Rewrites, each proved by analysing again."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path

from gradguard.analysis import Workspace
from gradguard.fixes.draft import Draft
from gradguard.fixes.fix import Edit, Fix
from gradguard.fixes.proof import Proved, Search, Trials, identity
from gradguard.fixes.suppress import suppression_for
from gradguard.rules.finding import Finding

__all__ = ["Edit", "Fix", "fix_all", "fixes_for", "suppression_for"]

MOST_OFFERED = 3


def fixes_for(workspace: Workspace, finding: Finding) -> list[Fix]:
    """Proved fixes, best first."""
    search = Search(Draft(workspace, frozenset([finding.place.path])), finding, Trials(), unsafe=True)
    return [_fix(proved) for proved in islice(search.fixes(), MOST_OFFERED)]


def fix_all(
    workspace: Workspace, paths: Iterable[Path], *, unsafe: bool, wanted: Callable[[Finding], bool]
) -> dict[Path, list[Edit]]:
    """The best fix for each wanted finding, until none has one. The workspace is left as it was.

    The edits are in order and apply to the workspace's present texts, as do the places that `wanted` sees.
    """
    paths = list(paths)
    draft = Draft(workspace, frozenset(paths))
    faulty = [path for path in paths if any(map(wanted, workspace.check(path).findings))]
    fixed: set[Hashable] = set()  # so that two fixes cannot undo each other for ever
    while faulty:
        retry = []
        for path in faulty:
            trials, failed = Trials(), set[Hashable]()
            while finding := _next_finding(draft, trials, path, fixed | failed, wanted):
                key = identity(draft, finding)
                if proved := next(Search(draft, finding, trials, unsafe=unsafe).fixes(), None):
                    draft = proved.draft
                    fixed.add(key)
                else:
                    failed.add(key)
                    retry.append((path, draft))
        # A later fix may have cleared the way for one that could not be proved before it.
        faulty = list(dict.fromkeys(path for path, then in retry if _changed_for(path, then, draft)))
    return {path: draft.edits(path) for path in draft.texts}


def _next_finding(
    draft: Draft, trials: Trials, path: Path, done: set[Hashable], wanted: Callable[[Finding], bool]
) -> Finding | None:
    for finding in sorted(trials.of(draft, path).findings, key=lambda finding: finding.place):
        related = tuple(replace(part, place=draft.original(part.place)) for part in finding.related)
        as_written = replace(finding, place=draft.original(finding.place), related=related)
        if identity(draft, finding) not in done and wanted(as_written):
            return finding
    return None


def _changed_for(path: Path, then: Draft, now: Draft) -> bool:
    changed = (other for other, text in now.texts.items() if then.texts.get(other) != text)
    return any(other == path or now.workspace.depends_on(path, other) for other in changed)


def _fix(proved: Proved) -> Fix:
    first, more = proved.steps[0], len(proved.steps) - 1
    title = f"{first.title} (with {more} more edit{'s' * (more > 1)})" if more else first.title
    effect = " ".join(dict.fromkeys(step.effect for step in proved.steps))
    edits = tuple(edit for path in proved.draft.texts for edit in proved.draft.edits(path))
    return Fix(title, proved.safe, effect, edits)
