from collections import Counter

import pytest

from tests.differential.generator import HEADER
from tests.harm.judge import judge
from tests.harm.projects import Project, project

PROJECTS = 150
PENALTY = """\
w = torch.randn(4, requires_grad=True)
scratch1 = torch.tensor(0.0, requires_grad=True)
scratch1 += w.pow(2).sum()
(w.sum() + scratch1).backward()
"""
GATE = """\
w = torch.randn(4, requires_grad=True)
gate = w.sigmoid()
other = gate
gate += torch.ones(4).double()
gate.sum().backward()
print({})
"""


def test_no_safe_fix_does_harm_and_most_projects_get_one():
    verdicts = {number: judge(project(0, number)) for number in range(PROJECTS)}
    assert {number: each.reason for number, each in verdicts.items() if each.outcome == "harmed"} == {}
    outcomes = Counter(each.outcome for each in verdicts.values())
    assert outcomes["repaired"] > 0.8 * (PROJECTS - outcomes["discarded"]) > 0.5 * PROJECTS


@pytest.mark.parametrize(
    ("text", "old", "new", "outcome"),
    [
        (PENALTY, "scratch1 +=", "scratch1 = scratch1 +", "repaired"),
        (PENALTY, "scratch1 +=", "with torch.no_grad():\n    scratch1 +=", "harmed"),
        (GATE.format("other"), "w.sigmoid()", "w.sigmoid().clone()", "repaired"),
        (GATE.format("other"), "gate +=", "gate = gate.clone()\ngate +=", "harmed"),
        (GATE.format("gate"), "gate +=", "gate = gate.clone()\ngate +=", "repaired"),
        (GATE.format("gate"), "gate +=", "gate = gate +", "harmed"),
    ],
)
def test_the_judge_tells_a_repair_from_harm(text, old, new, outcome):
    faulty = Project({"main.py": HEADER + text}, (("main.py",),))
    assert judge(faulty, lambda files: {"main.py": files["main.py"].replace(old, new)}).outcome == outcome


def test_a_safe_fix_does_not_take_away_the_crash_that_hides_a_silent_write():
    text = """\
a, b = nn.Parameter(torch.randn(4)), nn.Parameter(torch.randn(4))
product = a * b
b.data.fill_(1)
y = a.tanh()
y *= 2
(product.sum() + y.sum()).backward()
print(a.grad)
"""
    assert judge(Project({"main.py": HEADER + text}, (("main.py",),))).outcome in ("no fix", "repaired")
