"""What hovers, hints, pasted errors and fixes ask of the analysis."""

import pytest
from gradguard.analysis.entries import Start
from gradguard.rules.insight import insight_hover

from tests.analysis.support import line_of, program, project, squiggles

SCRIPT = program("""
    from absent import transform

    weight = torch.randn(4, 4, requires_grad=True)
    shifted = weight + 1
    scores = shifted.sigmoid()
    row = scores[0]
    aside = weight.exp()
    count = 3
    with torch.no_grad():
        frozen = weight.tanh()
    mystery = transform(scores)
    mystery += 1
    shifted.mul_(2)
    scores.sum().backward()
    scores.zero_()
""")


@pytest.fixture
def inspect(tmp_path):
    workspace = project(tmp_path, {"main.py": SCRIPT})

    def at(code, word=None):
        line = line_of(SCRIPT, code)
        return workspace.inspect(tmp_path / "main.py", line, SCRIPT.splitlines()[line - 1].index(word or code) + 1)

    return at


def test_a_saved_tensor_names_its_saver_and_the_danger(inspect):
    insight = inspect("scores =")
    assert (insight.is_write, insight.needs_grad, insight.is_leaf) == (False, True, False)
    assert [(save.operation, save.what) for save in insight.saves] == [("sigmoid", "result")]
    assert insight.danger.rule == "saved-modified"
    assert insight.danger.backward.spot.place.line == line_of(SCRIPT, "backward")


def test_a_view_leads_back_to_its_origin(inspect):
    insight = inspect("row =")
    assert [alias.relation for alias in insight.aliases] == ["view", "result"]
    assert insight.danger.rule == "saved-modified"


def test_a_leaf(inspect):
    insight = inspect("weight =")
    assert insight.is_leaf
    assert insight.danger.rule == "leaf-write"


def test_a_tensor_made_without_grad(inspect):
    insight = inspect("frozen =")
    assert (insight.needs_grad, insight.grad_enabled, insight.saves, insight.danger) == (False, False, (), None)


@pytest.mark.parametrize(
    ("code", "word", "is_write", "why"),
    [
        ("shifted.mul_", "mul_", True, "not-saved"),
        ("scores.zero_", "zero_", True, "backward-done"),
        ("aside =", None, False, "unreached"),
    ],
)
def test_why_a_write_is_harmless(inspect, code, word, is_write, why):
    insight = inspect(code, word)
    assert (insight.is_write, insight.harmless, insight.danger) == (is_write, why, None)


def test_a_lost_value_is_not_called_harmless(inspect):
    insight = inspect("mystery +=")
    assert insight.harmless is None
    assert "transform" in insight.lost.reason


def test_what_is_no_tensor_has_no_insight(inspect):
    assert inspect("count =") is None
    assert inspect("from absent") is None


def test_inspecting_every_position_changes_no_finding(tmp_path):
    text = program("w = torch.randn(4, requires_grad=True)\né = w.exp(); é += 1\né.sum().backward()\n")
    workspace, path = project(tmp_path, {"main.py": text}), tmp_path / "main.py"
    insights = [workspace.inspect(path, line, column) for line in range(8) for column in range(1, 24)]
    assert {insight.is_write for insight in insights if insight} == {True, False}
    assert squiggles(workspace, path) == [("main.py", 4, "error", "saved-modified")]


MODULE = program("""
    class Block(nn.Module):
        def forward(self, x):
            hidden = nn.functional.gelu(x)
            shifted = hidden + 1
            gate = torch.sigmoid(shifted)
            return gate
""")


def test_an_insight_into_a_module_names_its_assumption(tmp_path):
    insight = project(tmp_path, {"block.py": MODULE}).inspect(tmp_path / "block.py", line_of(MODULE, "gate ="), 9)
    assert [(assumption.kind, assumption.text) for assumption in insight.assumptions] == [("entry", "Block")]
    assert insight.danger.severity == "warning"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (MODULE, [("gelu", "gelu", "input"), ("gate =", "sigmoid", "result")]),
        (SCRIPT, [("scores =", "sigmoid", "result"), ("aside =", "exp", "result")]),
    ],
    ids=["module", "script"],
)
def test_saves_lists_the_lines_that_save(text, expected, tmp_path):
    saves = project(tmp_path, {"main.py": text}).saves(tmp_path / "main.py")
    found = [(save.spot.place.line, save.operation, save.what) for save in saves]
    assert found == [(line_of(text, code), operation, what) for code, operation, what in expected]


def test_suspects_are_all_writes_with_what_is_known_of_each(tmp_path):
    suspects = {s.write.spot.code: s for s in project(tmp_path, {"main.py": SCRIPT}).suspects(tmp_path / "main.py")}
    assert set(suspects) == {"mystery += 1", "shifted.mul_(2)", "scores.zero_()"}
    assert suspects["scores.zero_()"].producer == "sigmoid"
    assert suspects["mystery += 1"].lost


def test_a_file_that_does_not_parse_has_no_answers(tmp_path):
    workspace, path = project(tmp_path, {"main.py": SCRIPT + "("}), tmp_path / "main.py"
    assert (workspace.inspect(path, 5, 1), workspace.saves(path), workspace.suspects(path)) == (None, [], [])


FAULTY = program("""
    layer = nn.Linear(4, 4)
    other = torch.randn(4, requires_grad=True)
    out = layer(torch.randn(4)).sigmoid()
    alias = out
    out += 1
    (out * other + LAST).sum().backward()
    torch.optim.SGD(layer.parameters(), lr=0.1).step()
""")


@pytest.fixture
def trials(tmp_path):
    def before_and_after(line, last="1"):
        text, path = FAULTY.replace("LAST", last), tmp_path / "main.py"
        workspace = project(tmp_path, {"main.py": text})
        both = workspace.trial(path, {}), workspace.trial(path, {path: text.replace("out += 1", line)})
        assert workspace.source(path).text == text
        assert workspace.check(path).findings == both[0].findings != ()
        return both

    return before_and_after


@pytest.mark.parametrize("line", ["out = out + 1", "out = out.clone()\nout += 1", "out = out.add(1)"])
def test_a_trial_of_an_equal_rewrite_differs_only_in_its_findings(trials, line):
    before, after = trials(line)
    assert (after.findings, after.failed) == ((), False)
    assert (after.values, after.reach, after.stepped) == (before.values, before.reach, before.stepped)
    assert after.unknowns == before.unknowns


@pytest.mark.parametrize(
    ("line", "last"),
    [
        ("out = out * 1", "1"),
        ("out = out + 1", "alias"),
        ("out = out + 2", "1"),
    ],
)
def test_a_trial_shows_other_values(trials, line, last):
    before, after = trials(line, last)
    assert after.values != before.values


def test_a_trial_shows_a_cut_gradient(trials):
    before, after = trials("out = out.detach() + 1")
    assert after.values == before.values
    assert after.reach != before.reach
    assert any(before.stepped.values())
    assert not any(after.stepped.values())


def test_a_trial_counts_a_new_unknown(trials):
    before, after = trials("out = undefined(out)")
    assert after.unknowns > before.unknowns


def test_a_trial_of_broken_text_fails(trials):
    assert trials("out = (")[1].failed


def test_every_variable_is_read_from_one_run(tmp_path, monkeypatch):
    path = tmp_path / "main.py"
    workspace = project(tmp_path, {"main.py": SCRIPT})
    workspace.prepare_inspection(path)
    monkeypatch.setattr(Start, "run", lambda start: pytest.fail(f"{start.entry} ran again"))
    places = [(line_of(SCRIPT, code), 1) for code in ("weight =", "shifted =", "scores =", "aside =", "shifted.mul_")]
    insights = [workspace.inspect(path, *place) for place in places]
    assert [it.danger and it.danger.rule for it in insights] == ["leaf-write", None, "saved-modified", None, None]


def test_a_write_to_the_base_of_a_chunk_that_is_used_later_is_not_safe(tmp_path):
    script = program("""
        whole = torch.ones(4, requires_grad=True) + 1
        left, right = whole.chunk(2)
        whole
        (left + 1).sum().backward()
        whole
    """)
    workspace, line = project(tmp_path, {"main.py": script}), line_of(script, "backward")
    before, after = (workspace.inspect(tmp_path / "main.py", at, 1) for at in (line - 1, line + 1))
    assert (before.danger.rule, after.danger) == ("forbidden-view", None)


ADVERSARIES = program("""
    maker, judge = torch.nn.Linear(2, 4), torch.nn.Linear(4, 1)
    makers, judges = torch.optim.Adam(maker.parameters()), torch.optim.Adam(judge.parameters())
    for step in range(20):
        fake = maker(torch.randn(2))
        judged = judge(fake.detach()).sum()
        judges.zero_grad()
        judged.backward()
        judges.step()
        size = fake.norm().detach()
        fooled = -judge(fake).sum()
        total = fooled + size
        makers.zero_grad()
        total.backward()
        makers.step()
""")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("judged", "**`judged` trains `judge`** through"),
        ("total", "**`total` trains `maker`** through"),
        ("total", "It also gives `judge` a gradient, which no step uses."),
        ("fooled", "**The term `fooled` trains `maker`**"),
        ("size", "**The term `size` trains nothing**"),
        ("fake", None),
    ],
)
def test_the_hover_of_a_loss_says_what_it_trains(tmp_path, name, words):
    workspace = project(tmp_path, {"main.py": ADVERSARIES})
    insight = workspace.inspect(tmp_path / "main.py", line_of(ADVERSARIES, f"{name} ="), 5)
    hover = insight_hover(insight, lambda place: ("", ""))
    assert words in hover if words else "trains" not in hover
