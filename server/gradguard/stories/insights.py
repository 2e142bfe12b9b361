"""What is known of a write, real or imagined, for a hover and for `why`."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from gradguard.autograd.tensors import Saved, Write
from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.libraries.pytorch.run import run_of, tape_of
from gradguard.rules.story import Assumption, Insight
from gradguard.stories.lines import Line, line_of, lines_written
from gradguard.stories.safety import Safety
from gradguard.stories.spots import describe_lost, describe_save, spot_of
from gradguard.stories.trace import Trace
from gradguard.stories.weighing import SEVERITIES, Weigher

_MOST_SAVES = 4


class Seen(NamedTuple):
    """A write, and what its tensor was then."""

    write: Write
    needs: Cond
    leaf: Cond


class Insights:
    def __init__(self, trace: Trace) -> None:
        self.trace, self.tape, self.weigher, self.safety = trace, tape_of(trace.m), Weigher(trace), Safety(trace)

    def by_line(self) -> dict[Line, Insight]:
        """Of each line that writes."""
        writes: dict[Line, list[Seen]] = defaultdict(list)
        for write in self.tape.writes:
            for line in lines_written(write):
                writes[line].append(Seen(write, write.tensor.base.needs, write.tensor.leaf))
        found = {line: insight for line, seen in writes.items() if (insight := self.of(seen, is_write=True))}
        for site, value in run_of(self.trace.m).lost_writes:
            if (at := line_of(site)) and (spot := spot_of(site)):
                known = found.get(at) or Insight(spot, True, is_tensor=bool(value.sources))
                found[at] = replace(known, lost=known.lost or describe_lost(value), harmless=None)
        return found

    def of(self, seen: list[Seen], is_write: bool) -> Insight | None:
        writes, safety = [it.write for it in seen], self.safety
        stories = self.weigher.stories([hazard for write in writes for hazard in safety.hazards_of(write)])
        danger = min(stories, key=lambda story: SEVERITIES.index(story.severity), default=None)
        write = max(writes, key=lambda write: (len(saves_before(write)), -write.time))
        if (spot := spot_of(write.action.site)) is None:
            return None
        lost = next((gap for write in writes for gap in safety.gaps(write)), None)
        saves = {save.spot.place: save for saved in saves_before(write) if (save := describe_save(saved))}
        is_live = any(map(safety.live_saves, writes))
        here = (save for place, save in saves.items() if (place.path, place.line) == (spot.place.path, spot.place.line))
        return Insight(
            spot,
            is_write,
            self._needs_grad(seen),
            any(it.leaf for it in seen),
            any(write.grad_enabled for write in writes),
            self.weigher.names.aliases(write.tensor),
            tuple(saves.values())[-_MOST_SAVES:],
            danger,
            None if danger or lost else "not-saved" if not saves else "unreached" if is_live else "backward-done",
            lost,
            () if self.trace.kind == "script" else (Assumption("entry", self.trace.label),),
            None if is_write else next(here, None),
            all(map(safety.is_local, writes)),
        )

    def _needs_grad(self, seen: list[Seen]) -> bool | None:
        logic = self.trace.m.logic
        needs = {logic.given(it.needs, self.weigher.assumptions.inputs) for it in seen}
        return True if needs == {TRUE} else False if needs == {FALSE} else None


def saves_before(write: Write) -> list[Saved]:
    return [saved for saved in write.tensor.memory.saves if saved.time < write.time]
