"""One file a rule: from hazard to finding, with its wording."""

from __future__ import annotations

from collections.abc import Callable

from gradguard.rules import (
    argument_write,
    cut_graph,
    forbidden_view,
    freed_graph,
    graph_leak,
    inference_tensor,
    invalid_syntax,
    leaf_write,
    lost_gradient,
    non_leaf,
    out_argument,
    overlap,
    rnn_reflatten,
    saved_modified,
    silent_write,
    stale_graph,
    unused_input,
    unused_suppression,
)
from gradguard.rules.finding import Finding
from gradguard.rules.related import related, squiggle
from gradguard.rules.rule import Rule
from gradguard.rules.story import Story
from gradguard.rules.words import Words, join
from gradguard.source.text import Place

__all__ = ["RULES", "Rule", "finding_for", "worded"]

RULES: dict[str, Rule] = {
    rule.name: rule
    for rule in (
        saved_modified.RULE,
        stale_graph.RULE,
        freed_graph.RULE,
        silent_write.RULE,
        leaf_write.RULE,
        forbidden_view.RULE,
        overlap.RULE,
        out_argument.RULE,
        inference_tensor.RULE,
        argument_write.RULE,
        rnn_reflatten.RULE,
        cut_graph.RULE,
        non_leaf.RULE,
        unused_input.RULE,
        lost_gradient.RULE,
        graph_leak.RULE,
        invalid_syntax.RULE,
        unused_suppression.RULE,
    )
}


def finding_for(story: Story, where: Callable[[Place], str] | None = None) -> Finding:
    """`where` words a place for the message: by default "line 31", or "model.py line 31" in another file."""
    here = squiggle(story)

    def line(place: Place) -> str:
        return f"line {place.line}" if place.path == here.path else f"{place.path.name} line {place.line}"

    return worded(story, Words(where or line))


def worded(story: Story, words: Words) -> Finding:
    rule = RULES[story.rule]
    if rule.message is None:
        raise ValueError(f"{rule.name} has no story")
    message = join([rule.message(story, words), words.assuming(story.assumptions)])
    places = related(story, words, rule.places)
    return Finding(rule.name, story.severity, message, squiggle(story), places, story, story.launch)
