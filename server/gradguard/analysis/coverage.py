"""Which of a file's backward calls a launch was followed to, and with which model."""

from __future__ import annotations

from collections import defaultdict

from gradguard.analysis.outcomes import Outcome
from gradguard.analysis.planning import Plan
from gradguard.analysis.questions import launch_text, unreached
from gradguard.analysis.results import Coverage
from gradguard.source.missing import missing_package
from gradguard.source.text import Place
from gradguard.stories.backwards import Followed

_MOST_REASONS = 4


def coverage(plan: Plan) -> tuple[Coverage, ...]:
    """The calls in the text, and the lines where a trainer runs one."""
    source = plan.survey.outline.source
    places = {call.lineno: source.place(call) for call in plan.survey.backwards}
    seen: dict[int, list[tuple[Outcome, Followed]]] = defaultdict(list)
    for outcome in plan.launches.outcomes.values():
        for followed in outcome.backwards:
            if followed.place.path == plan.path:
                places.setdefault(followed.place.line, followed.place)
                seen[followed.place.line].append((outcome, followed))
    return tuple(_coverage(plan, place, seen[line]) for line, place in sorted(places.items()))


def _coverage(plan: Plan, place: Place, seen: list[tuple[Outcome, Followed]]) -> Coverage:
    script = next((entry.path for entry in plan.launches.outcomes), None)
    if not seen:
        return Coverage(place, "not-reached", reasons=tuple(unreached(plan, place))[:_MOST_REASONS], script=script)
    whole = [(outcome, followed) for outcome, followed in seen if not followed.gaps]
    best = whole or seen
    gaps = [gap for _, followed in best for gap in followed.gaps]
    # A missing package or an unreadable file is the likeliest cause, and one that the user can mend.
    causes = [gap for gap in best[0][0].losses if gap.kind in ("lost", "limit")] if gaps else []
    causes.sort(key=lambda gap: not missing_package(gap.reason))
    return Coverage(
        place,
        "followed" if whole else "partly",
        tuple(dict.fromkeys(launch_text(outcome.entry) for outcome, _ in best)),
        tuple(dict.fromkeys(model for _, followed in best for model in followed.models)),
        tuple(dict.fromkeys([*gaps[: _MOST_REASONS - 1], *causes[:1], *gaps]))[:_MOST_REASONS],
        best[0][0].entry.path,
    )
