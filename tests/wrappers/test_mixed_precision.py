"""Lightning's `precision` and Accelerate's `mixed_precision`."""

import sys

import pytest

from tests.wrappers.harness import program

LIGHTNING = """
    import lightning as L
    from torch.utils.data import DataLoader

    class Gated(L.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(4, 4)

        def training_step(self, batch, batch_idx):
            gates = self.layer(batch).sigmoid().float()
            gates *= 2{}
            return gates.sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    trainer = L.Trainer(max_epochs=1, logger=False, enable_checkpointing=False, precision={!r})
    trainer.fit(Gated(), DataLoader(torch.randn(4, 4), batch_size=2))
"""
PREPARED = """
    {}
    model = runner.{}(nn.Sequential(nn.Linear(4, 4), nn.Sigmoid()))
    gates = model(torch.randn(2, 4))
    gates *= 2{}
    runner.backward(gates.sum())
"""
FAILS = "  # error: saved-modified"


@pytest.fixture(autouse=True)
def forget_the_precision():
    """Where Accelerate is installed, it keeps one for the whole process."""
    yield
    if state := sys.modules.get("accelerate.state"):
        state.AcceleratorState._reset_state(reset_partial_state=True)


@pytest.mark.parametrize(("precision", "mark"), [(32, FAILS), ("bf16-mixed", ""), ("bf16-true", ""), ("64-true", "")])
def test_lightning(precision, mark, judge):
    judge(program(LIGHTNING.format(mark, precision)), "lightning")


@pytest.mark.parametrize(("precision", "mark"), [("32-true", FAILS), ("bf16-mixed", "")])
def test_fabric(precision, mark, judge):
    setup = f"import lightning as L; runner = L.Fabric(accelerator='cpu', precision={precision!r})"
    judge(program(PREPARED.format(setup, "setup", mark)), "lightning")


@pytest.mark.parametrize(("precision", "mark"), [("no", FAILS), ("bf16", "")])
def test_accelerate(precision, mark, judge):
    setup = f"import accelerate as A; runner = A.Accelerator(mixed_precision={precision!r}, cpu=True)"
    judge(program(PREPARED.format(setup, "prepare", mark)), "accelerate")
