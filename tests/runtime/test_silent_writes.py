import pytest
from gradguard.runtime.graph import SHOWS_SAVED_TENSORS

from tests.runtime.harness import named

pytestmark = pytest.mark.skipif(not SHOWS_SAVED_TENSORS, reason="this torch does not show what a node saved")

PROGRAMS = {
    "data": """
        y = w.exp()  # saved
        y.data[0] += 1  # write
    """,
    "data replaced": """
        y = w.sin()  # saved
        w.data = w.data + 1  # write
    """,
    "numpy after the save": """
        y = w.exp()  # saved
        array = y.detach().numpy()
        array[0] = 5  # write
        total = array.sum()
    """,
    "numpy before the save": """
        import numpy
        array = numpy.ones(4, "float32")
        def refill():
            array[:] = 2  # write
        y = w * torch.from_numpy(array)  # saved
        refill()
    """,
    "fused optimizer": """
        optimizer = torch.optim.Adam([w], fused=True)
        y = w.sin()  # saved
        y.sum().backward(retain_graph=True)
        optimizer.step()  # write
    """,
    "custom Function": """
        class Square(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.save_for_backward(x)  # saved
                return x * x
            @staticmethod
            def backward(ctx, g):
                return 2 * ctx.saved_tensors[0] * g
        y = Square.apply(w)
        w.data.mul_(2)  # write
    """,
    "running statistics that evaluation has saved": """
        norm = nn.BatchNorm1d(4)
        y = norm.eval()(w)  # saved
        norm.train()(w)  # write
    """,
}
BACKWARD = "    y.sum().backward()  # backward\n"


@pytest.mark.parametrize("name", PROGRAMS)
def test_reported_and_the_program_goes_on(run, marked, name):
    plain = run(PROGRAMS[name] + BACKWARD)
    outcome = run(PROGRAMS[name] + BACKWARD, silent_writes=True)
    story = [named(outcome.stderr, label) for label in ("saved at", "written at", "needed by")]
    assert story == [marked("saved"), marked("write"), marked("backward")], outcome.stderr
    assert "silent-write" in outcome.stderr
    assert (outcome.status, outcome.digests, plain.stderr) == (0, plain.digests, "")


def test_harmless_writes_are_not_reported(run):
    outcome = run(
        """
        w.data.mul_(2)
        y = w.sin()
        w.data.add_(1)
        w.data.copy_(y.grad_fn._saved_self * 1)
        y = w.sin()
        w.data.clamp_(-100, 100)
        kept = w.data.clone()
        w.data.zero_()
        w.data.copy_(kept)
        y.sum().backward()
        w.data.zero_()
        """,
        silent_writes=True,
    )
    assert (outcome.status, outcome.stderr) == (0, "")


def test_a_counted_write_is_still_pytorchs_error(run, marked):
    outcome = run("y = w.exp()\ny += 1  # write\ny.sum().backward()", silent_writes=True)
    assert outcome.status == 1
    assert named(outcome.stderr, "written at") == marked("write")
    assert "silent-write" not in outcome.stderr
