"""Messages and hovers for stories with parts missing, and for code that looks like Markdown."""

from dataclasses import replace
from itertools import combinations
from pathlib import Path

import pytest
from gradguard.rules import RULES, finding_for
from gradguard.rules.gradients import reason
from gradguard.rules.hover import finding_hover, save_hint
from gradguard.rules.insight import insight_hover
from gradguard.rules.story import (
    Alias,
    Assumption,
    Backward,
    Breach,
    Carry,
    Insight,
    Lost,
    Save,
    Spot,
    Story,
    Training,
    Write,
)
from gradguard.rules.words import LONGEST_CODE, shorten
from gradguard.source.text import Place
from markdown_it import MarkdownIt

ANALYSED = [name for name, rule in RULES.items() if rule.message]
OPTIONAL = ["save", "backward", "freed_by", "carry", "network", "cause", "use"]
BREACHES = {
    "cut-graph": "detach",
    "non-leaf": "grad",
    "unused-input": "view",
    "lost-gradient": "listed",
    "graph-leak": "sum",
}


def spot(line, code, file="model.py"):
    return Spot(Place(Path(file), line, 1, line, 1 + len(code)), code)


def link(place):
    return f"{place.path.name} line {place.line}", f"file:///{place.path.name}#L{place.line}"


def story_of(rule, code="x", file="model.py"):
    def at(line):
        return spot(line, code, file)

    return Story(
        rule,
        "warning",
        write=Write(at(5), "flag", code, at(5), at(1), at(1)),
        save=Save(at(3), code, code, at(3), at(2)),
        aliases=(Alias(at(4), "view", code, code), Alias(at(3), "result", code, code)),
        backward=Backward(at(9), retains=True),
        freed_by=Backward(at(8)),
        carry=Carry(at(6), code, at(7), at(7), (at(4),), across_passes=True),
        network=code,
        cause=at(2),
        use=at(7),
        assumptions=(Assumption("branch", code, at(1).place), Assumption("may", f"`{code}` returns a view")),
        detail=BREACHES.get(rule),
        breach=Breach(at(5), "network", code, (code,), at(10)) if rule in BREACHES else None,
    )


def test_a_message_speaks_in_the_users_names():
    write = Write(spot(33, "out += skip"), "augmented", "add_", spot(33, "out"))
    save = Save(spot(31, "self.relu(out)", "block.py"), "ReLU", "result")
    assumptions = (Assumption("setting", "residual=True"),)
    finding = finding_for(Story("saved-modified", "warning", write, save, assumptions=assumptions))
    assert finding.message == (
        "`out += skip` overwrites the result of `self.relu(out)` (block.py line 31), which ReLU saved for backward. "
        "This assumes that `residual=True` is set."
    )
    assert "(cell 31)" in finding_for(finding.story, lambda place: f"cell {place.line}").message


def test_a_layer_in_a_container_is_marked_at_its_flag():
    story = story_of("saved-modified")
    finding = finding_for(replace(story, write=replace(story.write, in_container=True)))
    assert finding.place.line == 1
    assert [part.place.line for part in finding.related if part.role == "write"] == [5]


def test_a_freed_graph_is_marked_at_the_backward():
    finding = finding_for(replace(story_of("freed-graph"), write=None))
    assert finding.place.line == 9
    assert {("carried", 6), ("freed", 8)} <= {(part.role, part.place.line) for part in finding.related}


@pytest.mark.parametrize("retains", [False, True])
def test_retain_graph_is_named_only_where_it_was_added(retains):
    story = replace(story_of("stale-graph"), backward=Backward(spot(9, "loss.backward()"), retains))
    assert ("`retain_graph=True` is not the cure" in finding_for(story).message) == retains


@pytest.mark.parametrize("rule", ANALYSED)
def test_any_optional_part_may_be_missing(rule):
    for missing in [*combinations(OPTIONAL, 1), *combinations(OPTIONAL, 2), OPTIONAL]:
        finding = finding_for(replace(story_of(rule), **dict.fromkeys(missing)))
        assert "None" not in finding.message + finding_hover(finding, link)


@pytest.mark.parametrize(
    "code",
    [
        "[run](command:workbench.action.quit)",
        "f('`') [run](command:a) f('`')",
        "f('``')![a](https://example.com/a.png)`",
        "<img src=x> <command:a>",
        "f('\n\n# [run](command:a)\r\r[b](command:b)')",
        "x\\",
    ],
)
@pytest.mark.parametrize("rule", ANALYSED)
def test_code_stays_text(rule, code):
    story = story_of(rule, code, file="a](command:b) [c.py")
    insight = Insight(story.save.spot, False, True, aliases=story.aliases, saves=(story.save,))
    hovers = [
        finding_hover(finding_for(story), link),
        finding_hover(finding_for(story), link, [(f"Copy `{code}`", code)]),
        insight_hover(replace(insight, danger=story), link),
        insight_hover(replace(insight, lost=Lost(f"call to `{code}`", story.cause.place)), link),
        insight_hover(replace(insight, training=Training(story.cause, True, (code,), (code,), False)), link),
        save_hint(story.save)[1],
    ]
    for hover in hovers:
        tokens = [inner for token in MarkdownIt().parse(hover) for inner in [token, *(token.children or [])]]
        assert not {"image", "html_inline", "html_block", "heading_open"} & {token.type for token in tokens}
        assert all(token.attrs["href"].startswith("file:///") for token in tokens if token.type == "link_open")


def test_a_lost_tensor_is_not_called_safe():
    lost = Lost("call to `make_head`, which is not defined", spot(2, "make_head()").place)
    hover = insight_hover(Insight(spot(3, "y"), False, harmless="not-saved", lost=lost), link)
    assert hover.startswith("**Writing to `y` here is not known to be safe.**")
    assert "[model.py line 2](file:///model.py#L2): call to `make_head`" in hover


def test_long_code_is_shortened():
    assert shorten("f(\n    a,\n    b,\n)") == "f(a, b)"
    assert shorten(f"self.attend({', '.join(['argument'] * 9)})") == "self.attend(...)"
    assert len(shorten(" + ".join(["term(x)"] * 30))) <= LONGEST_CODE + 1


@pytest.mark.parametrize(
    ("operation", "what", "words"),
    [
        ("Sigmoid", "result", "y * (1 - y)"),
        ("relu_", "result", "above zero"),
        ("BatchNorm2d", "input", "input and the weight"),
        ("CrossEntropyLoss", "target", "labels"),
        ("ELU", "input", "depends on its input"),
        ("MyFunction", "result", "computed from that value"),
    ],
)
def test_a_reason_fits_the_operation_and_what_it_saved(operation, what, words):
    assert words in reason(Save(spot(1, "f(x)"), operation, what))
