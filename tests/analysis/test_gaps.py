"""Of any write: it fails, it is safe, or it is not known and there is a reason."""

import pytest

from tests.analysis.support import line_of, program, project, squiggles

TRAINING = """
    import sys
    import some_package
    layer = nn.Linear(4, 4)
    h = layer(torch.randn(2, 4))
    {}
    h.sum().backward()
"""


def answer(root, text, code):
    return project(root, {"main.py": text}).why(root / "main.py", line_of(text, code))


@pytest.mark.parametrize(
    ("line", "verdict", "reason"),
    [
        ("h += 1", "safe", ""),
        ("h += layer(h)", "fails", "saved"),
        ("h += torch.load('backbone.pt')(h)", "unknown", "something unknown"),
        ("h += some_package.smooth(h)", "unknown", "some_package"),
        ("count = 3", "no-write", ""),
    ],
)
def test_a_line_gets_one_of_the_answers(tmp_path, line, verdict, reason):
    given = answer(tmp_path, program(TRAINING.format(line)), line)
    assert given.verdict == verdict
    assert reason in " ".join(it.reason for it in given.reasons)
    assert bool(given.reasons) == bool(reason)


@pytest.mark.parametrize("guards", [11, 12, 60])
def test_any_number_of_guards_leaves_the_finding(tmp_path, guards):
    skips = "".join(f"    if row[{n}] > row[{n + 1}] or row[{n}] is None:\n        continue\n" for n in range(guards))
    text = program(
        "import json\nlayer = nn.Linear(4, 4)\nfor row in json.load(open(input())):\n"
        f"{skips}    y = layer(torch.randn(2, 4)).sigmoid()\n    y += 1\n    y.sum().backward()\n"
    )
    ((_, line, severity, rule),) = squiggles(project(tmp_path, {"main.py": text}), tmp_path / "main.py")
    assert (line, rule) == (line_of(text, "y += 1"), "saved-modified")
    assert severity != "information"


@pytest.mark.parametrize("count", [1, 4, 9])
def test_each_of_many_faulty_functions_warns(tmp_path, count):
    text = program("".join(f"def f{n}(x):\n    y = x.sigmoid()\n    y += 1\n    return y\n" for n in range(count)))
    found = squiggles(project(tmp_path, {"parts.py": text}), tmp_path / "parts.py")
    assert [severity for _, _, severity, _ in found] == ["warning"] * count


def test_a_script_that_leaves_a_branch_out_does_not_settle_it(tmp_path):
    model = program("""
        class Block(nn.Module):
            def __init__(self, residual=False):
                super().__init__()
                self.layer, self.residual = nn.Linear(4, 4), residual

            def forward(self, x):
                y = self.layer(x).relu()
                if self.residual:
                    y += x
                return y
    """)
    script = program("from model import Block\nBlock()(torch.randn(2, 4)).sum().backward()\n")
    workspace = project(tmp_path, {"model.py": model, "train.py": script})
    assert squiggles(workspace, tmp_path / "model.py") == [
        ("model.py", line_of(model, "y += x"), "warning", "saved-modified")
    ]


def test_a_failure_that_the_code_catches_is_no_error(tmp_path):
    text = program("""
        y = torch.ones(3, requires_grad=True).sigmoid()
        y += 1
        try:
            y.sum().backward()
        except RuntimeError:
            print("as expected")
    """)
    found = squiggles(project(tmp_path, {"main.py": text}), tmp_path / "main.py")
    assert "error" not in [severity for _, _, severity, _ in found]


def test_a_long_chain_of_elifs_is_followed_to_its_end(tmp_path):
    arms = "".join(f"elif k == {n}:\n    pass\n" for n in range(2000))
    start = "k, y = 5000, torch.ones(3, requires_grad=True).exp()\nif k < 0:\n    pass\n"
    text = program(f"{start}{arms}else:\n    y += 1\ny.sum().backward()\n")
    found = squiggles(project(tmp_path, {"main.py": text}), tmp_path / "main.py")
    assert found == [("main.py", line_of(text, "y += 1"), "error", "saved-modified")]


def test_a_dropout_of_unknown_rate_may_return_its_input(tmp_path):
    text = program("""
        import sys
        h = nn.Linear(4, 4)(torch.randn(2, 4)).relu()
        h = nn.functional.dropout(h, float(input()))
        h += 1
        h.sum().backward()
    """)
    assert answer(tmp_path, text, "h += 1").verdict == "unknown"


STEP = """
    import some_engine
    layer = nn.Linear(4, 4)

    def batches(rows):
        batch = []
        for row in rows:
            batch.append(row)
            if len(batch) == 64:
                yield torch.tensor(batch)
                batch = []

    def step(engine, batch):
        y = layer(batch).exp()
        y.sum().backward()
        y.mean().backward()

    {}
"""


@pytest.mark.parametrize(
    "start", ["some_engine.Engine(step).run()", "for batch in batches(some_engine.rows()): step(None, batch)"]
)
def test_a_step_is_followed_whatever_feeds_it(tmp_path, start):
    report = project(tmp_path, {"main.py": program(STEP.format(start))}).check(tmp_path / "main.py")
    assert [finding.rule for finding in report.findings] == ["freed-graph"]
    assert "not-reached" not in [backward.status for backward in report.backwards]


def test_a_backward_is_followed_through_the_users_own_wrapper(tmp_path):
    text = program("""
        class Scaler:
            def backward(self, loss):
                (loss * 2).backward()

        Scaler().backward(nn.Linear(4, 1)(torch.randn(4)).sum())
    """)
    backwards = project(tmp_path, {"main.py": text}).coverage(tmp_path / "main.py")
    assert [backward.status for backward in backwards] == ["followed", "followed"]


def test_a_name_that_says_inference_makes_no_write_safe(tmp_path):
    text = program("def predict(x):\n    y = x.sigmoid()\n    y += 1\n    return y\n")
    assert answer(tmp_path, text, "y += 1").verdict == "unknown"


def test_an_abstract_base_class_does_not_make_attributes_plain(tmp_path):
    text = program("""
        from abc import ABC

        class Learner(ABC):
            def train(self, observations):
                ratio = self.policy(observations).exp()
                ratio *= 0.5
                ratio.sum().backward()
    """)
    assert answer(tmp_path, text, "ratio *= 0.5").verdict == "fails"


def test_training_that_waits_for_a_memory_to_fill_makes_two_steps(tmp_path):
    text = program("""
        layer, memory = nn.Linear(4, 4), []
        carried = layer(torch.randn(4)).exp()

        def learn():
            if len(memory) < 64:
                return
            carried.sum().backward()

        for step in range(500):
            memory.append(step)
            learn()
    """)
    found = squiggles(project(tmp_path, {"main.py": text}), tmp_path / "main.py")
    assert [rule for _, _, _, rule in found] == ["freed-graph"]


def test_a_write_is_not_safe_while_the_script_that_trains_it_is_lost(tmp_path):
    model = program("""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = nn.Linear(4, 4)

            def forward(self, x):
                y = self.layer(x)
                y += 1
                return y
    """)
    script = program(
        "import model, some_package\nsome_package.prepared(model.Net())(torch.randn(4)).sum().backward()\n"
    )
    place = tmp_path / "model.py", line_of(model, "y += 1")
    assert project(tmp_path, {"model.py": model}).why(*place).verdict == "safe"
    assert project(tmp_path, {"train.py": script}).why(*place).verdict == "unknown"


def test_a_line_whose_call_steps_is_not_said_to_hold_no_write(tmp_path):
    text = program("""
        def update(optimizer):
            optimizer.step()

        net = nn.Linear(4, 4)
        net(torch.ones(4, requires_grad=True)).sum().backward()
        sgd = torch.optim.SGD(net.parameters(), 0.1)
        update(sgd)
    """)
    answer = project(tmp_path, {"main.py": text}).why(tmp_path / "main.py", line_of(text, "update(sgd)"))
    assert (answer.verdict, [it.place.line for it in answer.reasons]) == ("unknown", [line_of(text, ".step()")])
