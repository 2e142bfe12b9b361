"""Rewrites, each proved by analysing again."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from gradguard.analysis import Workspace
from gradguard.fixes.draft import Draft
from gradguard.fixes.fix import Edit, Fix
from gradguard.fixes.proof import Proved, Search, Trials, identity
from gradguard.fixes.suppress import suppression_for
from gradguard.rules.finding import Finding

__all__ = ["Edit", "Fix", "Repairs", "fix_all", "fixes_for", "repairs", "suppression_for"]

MOST_OFFERED = 3


@dataclass
class Repairs:
    edits: dict[Path, list[Edit]] = field(default_factory=dict)
    together: list[set[Path]] = field(default_factory=list)  # files that must take their edits all or none
    left_out: int = 0  # findings that only an unsafe fix would repair


def _anywhere(path: Path) -> bool:
    return True


def fixes_for(workspace: Workspace, finding: Finding, may_edit: Callable[[Path], bool] = _anywhere) -> list[Fix]:
    """Proved fixes, best first."""
    search = Search(Draft(workspace, frozenset([finding.place.path]), may_edit), finding, Trials(), unsafe=True)
    fixes = [_fix(proved) for proved in islice(search.fixes(), MOST_OFFERED)]
    titles = Counter(fix.title for fix in fixes)
    return [
        replace(fix, title=f"{fix.title}, at {_where(workspace, fix)}") if titles[fix.title] > 1 else fix
        for fix in fixes
    ]


def fix_all(
    workspace: Workspace,
    paths: Iterable[Path],
    *,
    unsafe: bool,
    wanted: Callable[[Finding], bool],
    may_edit: Callable[[Path], bool] = _anywhere,
) -> dict[Path, list[Edit]]:
    """The edits of `repairs`."""
    return repairs(workspace, paths, unsafe=unsafe, wanted=wanted, may_edit=may_edit).edits


def repairs(
    workspace: Workspace,
    paths: Iterable[Path],
    *,
    unsafe: bool,
    wanted: Callable[[Finding], bool],
    may_edit: Callable[[Path], bool] = _anywhere,
    count_left_out: bool = False,
) -> Repairs:
    """The best fix for each wanted error or warning, until none has one. The workspace is left as it was.

    The edits are in order and apply to the workspace's present texts, as do the places that `wanted` sees.
    """
    paths = list(paths)
    draft, made = Draft(workspace, frozenset(paths), may_edit), Repairs()
    faulty = [path for path in paths if any(map(wanted, workspace.check(path).findings))]
    fixed: set[Hashable] = set()  # so that two fixes cannot undo each other for ever
    left_out: set[Hashable] = set()
    while faulty:
        retry = []
        for path in faulty:
            trials, failed = Trials(), set[Hashable]()
            while finding := _next_finding(draft, trials, path, fixed | failed, wanted):
                key = identity(draft, finding)
                proved = next(Search(draft, finding, trials, unsafe=unsafe, through=path).fixes(), None)
                if proved:
                    _join(made.together, {splice.path for step in proved.steps for splice in step.splices})
                    draft = proved.draft
                    fixed.add(key)
                    continue
                failed.add(key)
                retry.append((path, draft))
                if (
                    count_left_out
                    and not unsafe
                    and any(Search(draft, finding, trials, unsafe=True, through=path).fixes())
                ):
                    left_out.add(key)
        # A later fix may have cleared the way for one that could not be proved before it.
        faulty = list(dict.fromkeys(path for path, then in retry if _changed_for(path, then, draft)))
    made.edits, made.left_out = {path: draft.edits(path) for path in draft.texts}, len(left_out - fixed)
    return made


def _join(groups: list[set[Path]], paths: set[Path]) -> None:
    joined = paths.union(*(group for group in groups if group & paths))
    groups[:] = [*(group for group in groups if not group & paths), joined]


def _next_finding(
    draft: Draft, trials: Trials, path: Path, done: set[Hashable], wanted: Callable[[Finding], bool]
) -> Finding | None:
    for finding in sorted(trials.of(draft, path).findings, key=lambda finding: finding.place):
        related = tuple(replace(part, place=draft.original(part.place)) for part in finding.related)
        as_written = replace(finding, place=draft.original(finding.place), related=related)
        # A note is about a program that may well work, and that a fix would change.
        is_note = finding.severity == "information" or finding.rule == "argument-write"
        if not is_note and identity(draft, finding) not in done and wanted(as_written):
            return finding
    return None


def _changed_for(path: Path, then: Draft, now: Draft) -> bool:
    changed = (other for other, text in now.texts.items() if then.texts.get(other) != text)
    return any(other == path or now.workspace.depends_on(path, other) for other in changed)


def _fix(proved: Proved) -> Fix:
    first, more = proved.steps[0], len(proved.steps) - 1
    remark = next((step.remark for step in proved.steps if step.remark != first.remark), first.remark)
    remarks = [f"with {more} more edit{'s' * (more > 1)}"] * bool(more) + [remark] * (not proved.safe)
    title = first.title + (f" ({'; '.join(remarks)})" if remarks else "")
    effect = " ".join(dict.fromkeys(step.effect for step in proved.steps))
    edits = tuple(edit for path in proved.draft.texts for edit in proved.draft.edits(path))
    return Fix(title, proved.safe, effect, edits)


def _where(workspace: Workspace, fix: Fix) -> str:
    place = fix.edits[-1].place  # the first may be an import
    return f"{place.path.name} {workspace.source(place.path).describe_line(place.line)}"
