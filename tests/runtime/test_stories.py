"""A failing backward is told as saved at, written at, needed by."""

import json
from pathlib import Path

import pytest

from tests.runtime.harness import named, run_folder

WRITES = [
    "y.add_(1)",
    "y += 1",
    "y[0] = 1",
    "y[:, 1:] *= 2",
    "y.view(-1)[:2].zero_()",
    "y.detach().t().clamp_(min=0)",
    "y.unsqueeze_(0)",
    "F.relu(y, True)",
    "F.dropout(input=y, inplace=True)",
    "nn.Sequential(nn.Identity(), nn.ReLU(inplace=True))(y)",
    "nn.init.zeros_(y)",
    "torch.add(w.detach(), 1, out=y.detach())",
    "torch._foreach_mul_([w.detach().clone(), y.detach()], 2)",
    "torch.ops.aten.mul_.Scalar(y, 2)",
    "torch.autograd.graph.increment_version(y)",
]

PROGRAMS = {
    "innocent writes before the save": """
        y = w * 2
        y.add_(1)
        z = y.sin()  # saved
        y.mul_(2)  # write
        y.sub_(1)
        z.sum().backward()  # backward
    """,
    "other tensors at the same versions": """
        a, b = w * 2, w * 3
        a.relu_()
        z = b.sin()  # saved
        c = (a + 1).relu_()
        b.relu_()  # write
        (z + c + (w + 1).relu_()).sum().backward()  # backward
    """,
    "a write through data has its own counter": """
        y = w.exp()  # saved
        y.data.mul_(1)
        y.add_(1)  # write
        y.data[0].mul_(1)
        y.sum().backward()  # backward
    """,
    "thousands of writes later": """
        state = torch.zeros(4)
        for step in range(3000):
            if step == 7:
                z = w * state  # saved
            state.add_(1)  # write
            state.mul_(0.5)
        z.sum().backward()  # backward
    """,
    "saved by a write to a view": """
        y, gain = w * 2, torch.ones(4)
        other = torch.ones(4)
        y[0].mul_(gain)  # saved
        other.add_(1)
        gain.add_(1)  # write
        y.sum().backward()  # backward
    """,
    "one line saves and writes": """
        y = w * 2
        y[0] *= y[1]  # saved, write
        y.sum().backward()  # backward
    """,
    "an index": """
        index = torch.tensor([0, 1])
        z = w[index]  # saved
        index += 1  # write
        torch.autograd.grad(z.sum(), w)  # backward
    """,
    "inside a composite call": """
        attention = nn.MultiheadAttention(4, 2)
        x = w * 2
        z, _ = attention(x, x, x)  # saved
        x += z  # write
        x.sum().backward()  # backward
    """,
    "a custom Function": """
        class Square(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.save_for_backward(x)  # saved
                return x * x
            @staticmethod
            def backward(ctx, g):
                return 2 * ctx.saved_tensors[0] * g
        y = w * 2
        z = Square.apply(y)
        y.add_(1)  # write
        z.sum().backward()  # backward
    """,
    "a custom operator": """
        library = torch.library.Library("extension", "DEF")
        library.define("bump(Tensor(a!) x) -> ()")
        library.impl("bump", lambda x: (x.add_(1), None)[1], "CompositeImplicitAutograd")
        y = w.exp()  # saved
        torch.ops.extension.bump(y)  # write
        y.sum().backward()  # backward
    """,
    "mark_dirty": """
        class Double(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                x.detach().numpy()[:] *= 2
                ctx.mark_dirty(x)  # write
                return x
            @staticmethod
            def backward(ctx, g):
                return 2 * g
        y = w.exp()  # saved
        Double.apply(y).sum().backward()  # backward
    """,
    "a hook that writes during backward": """
        scale = torch.ones(4)
        z = w * scale  # saved
        def hook(g):
            scale.mul_(2)  # write
        z.register_hook(hook)
        z.sum().backward()  # backward
    """,
    "data replaced after the write": """
        p = nn.Parameter(torch.ones(4))
        z = w * p  # saved
        with torch.no_grad():
            p.add_(1)  # write
        p.data = torch.ones(4)
        z.sum().backward()  # backward
    """,
    "data replaced before the write": """
        layer = nn.Linear(4, 4)
        z = layer(w)  # saved
        layer.weight.data = torch.ones(4, 4)
        with torch.no_grad():
            layer.weight.add_(1)  # write
        z.sum().backward()  # backward
    """,
    "a step with a closure, after one that raised": """
        layer = nn.Linear(4, 4)
        layer.weight.grad = torch.eye(4).to_sparse()
        optimizer = torch.optim.Adam(layer.parameters())
        try:
            optimizer.step()
        except RuntimeError:
            optimizer.zero_grad()
        losses = []
        def closure():
            losses.append(layer(w).sum())  # saved
            losses[0].backward(retain_graph=True)
        optimizer.step(closure)  # write
        losses[0].backward()  # backward
    """,
    "load_state_dict": """
        layer = nn.Linear(4, 4)
        z = layer(w)  # saved
        layer.load_state_dict(layer.state_dict())  # write
        z.sum().backward()  # backward
    """,
    "another thread": """
        from concurrent.futures import ThreadPoolExecutor
        def work():
            y = w.exp()  # saved
            return y.add_(1)  # write
        with ThreadPoolExecutor() as pool:
            pool.submit(work).result().sum().backward()  # backward
    """,
    "anomaly mode": """
        torch.autograd.set_detect_anomaly(True)
        y = w.exp()  # saved
        y += 1  # write
        y.sum().backward()  # backward
    """,
    "a default device": """
        torch.set_default_device("cpu")
        y = w.exp()  # saved
        y += 1  # write
        y.sum().backward()  # backward
    """,
    "inside a reentrant checkpoint": """
        from torch.utils.checkpoint import checkpoint
        def block(x):
            y = x.exp()  # saved
            return y.add_(1)  # write
        checkpoint(block, w, use_reentrant=True).sum().backward()  # backward
    """,
    "the input of a reentrant checkpoint": """
        from torch.utils.checkpoint import checkpoint
        y = w * 2
        z = checkpoint(torch.sin, y, use_reentrant=True)  # saved
        y += 1  # write
        z.sum().backward()  # backward
    """,
    "the input of a checkpoint": """
        from torch.utils.checkpoint import checkpoint
        y = w * 2
        z = checkpoint(torch.sin, y, use_reentrant=False)  # saved
        y += 1  # write
        z.sum().backward()  # backward
    """,
    "after a compiled function": """
        compiled = torch.compile(lambda x: x.exp(), backend="aot_eager")  # saved
        y = compiled(w)
        y += 1  # write
        y.sum().backward()  # backward
    """,
    "inside a compiled function": """
        compiled = torch.compile(lambda x: x.add_(1) * 2, backend="aot_eager")  # write
        y = w.exp()  # saved
        z = compiled(y)
        z.sum().backward()  # backward
    """,
    "DataLoader workers": """
        for batch in torch.utils.data.DataLoader(torch.rand(8, 4), batch_size=4, num_workers=1):
            z = w * batch  # saved
            batch -= 1  # write
            z.sum().backward()  # backward
    """,
}


def assert_story(outcome, marked):
    assert outcome.status == 1
    assert "modified by an inplace operation" in outcome.stderr
    story = [named(outcome.stderr, label) for label in ("saved at", "written at", "needed by")]
    assert story == [marked("saved"), marked("write"), marked("backward")], outcome.stderr
    assert not named(outcome.stderr, "or else at")


@pytest.mark.parametrize("write", WRITES)
def test_each_form_of_write(run, marked, write):
    assert_story(run(f"y = w.exp()  # saved\n{write}  # write\ny.sum().backward()  # backward"), marked)


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(run, marked, name):
    assert_story(run(PROGRAMS[name]), marked)


@pytest.mark.parametrize("optimizer", ["SGD", "AdamW"])
@pytest.mark.parametrize("foreach", [False, True])
def test_optimizer(run, marked, optimizer, foreach):
    outcome = run(f"""
        layer = nn.Linear(4, 4)
        optimizer = torch.optim.{optimizer}(layer.parameters(), lr=0.1, foreach={foreach})
        loss = layer(w).sum()  # saved
        loss.backward(retain_graph=True)
        optimizer.step()  # write
        loss.backward()  # backward
    """)
    assert_story(outcome, marked)
    assert "stale-graph" in outcome.stderr
    assert f"by `{optimizer}.step`" in outcome.stderr


def test_a_write_has_its_callers_and_its_layer(run):
    outcome = run("""
        net = nn.Sequential(nn.Sigmoid(), nn.ReLU(inplace=True))
        def apply(x):
            return net(x)
        apply(w).sum().backward()
    """)
    assert "written at main.py:5, by `ReLU(inplace=True)`, the layer `1` that was added at main.py:3" in outcome.stderr
    assert "called from main.py:6: apply(w).sum().backward()" in outcome.stderr


def test_a_write_that_cannot_be_watched_is_placed_before_the_next_use(run, marked):
    outcome = run("""
        @torch.jit.script
        def bump(x):
            return x.add_(1)
        y = w.exp()
        bump(y)
        loss = y.sum()  # next
        loss.backward()
    """)
    assert named(outcome.stderr, "written before") == marked("next"), outcome.stderr
    assert not named(outcome.stderr, "written at")


def test_a_freed_graph_names_the_backward_that_freed_it(run, marked):
    outcome = run("""
        v = torch.ones(4, requires_grad=True)
        state = w.exp()  # saved
        (state.sum() + v.exp().sum()).backward(inputs=[v])
        state.sum().backward(retain_graph=True)
        state.mean().backward()  # freed
        (w * 2).sum().backward()
        later = state + 1  # carried
        later.sum().backward()  # backward
    """)
    story = [named(outcome.stderr, label) for label in ("saved at", "freed by", "carried into", "needed by")]
    assert story == [marked("saved"), marked("freed"), marked("carried"), marked("backward")]


def test_a_caught_error_is_told_once(run, marked):
    outcome = run("""
        for _ in range(3):
            y = w.exp()
            y += 1  # write
            try:
                y.sum().backward()
            except RuntimeError:
                pass
    """)
    assert outcome.status == 0
    assert named(outcome.stderr, "written at") == marked("write")


def test_other_errors_get_no_story(run):
    outcome = run("""
        y = w.exp()
        def hook(g):
            raise RuntimeError("mine")
        w.register_hook(hook)
        y.sum().backward()
    """)
    assert outcome.stderr.endswith("RuntimeError: mine\n")


CASES = Path(__file__).parents[1] / "corpus" / "cases"
TRUTHS = {path.parent.name: json.loads(path.read_text()) for path in sorted(CASES.glob("*/truth.json"))}


@pytest.mark.parametrize("case", [name for name, truth in TRUTHS.items() if truth["kind"] == "saved-modified"])
def test_corpus(case):
    ((path, line),) = named(run_folder(CASES / case / "bad").stderr, "written at")
    assert any(path == at["path"] and at["first"] <= line <= at["last"] for at in TRUTHS[case]["at"])
