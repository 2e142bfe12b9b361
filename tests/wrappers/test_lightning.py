"""Lightning's Trainer and Fabric, and modules that no script drives."""

import pytest

from tests.wrappers.harness import assert_marks, program

HEAD = """
import lightning as L
from torch.utils.data import DataLoader

class Base(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.state = nn.Linear(3, 3), nn.Linear(3, 3), torch.zeros(2, 3)
    def forward(self, x):
        return self.second(self.first(x).tanh())
    def training_step(self, batch, batch_idx):
        return self(batch).sum()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)

loader = DataLoader(torch.randn(40, 3), batch_size=2)
quiet = dict(max_epochs=2, accelerator="cpu", logger=False, enable_checkpointing=False, enable_progress_bar=False)
"""
RECURRENT = """
class Recurrent(Base):
    def training_step(self, batch, batch_idx):
        self.state = self(batch + self.state)
        self.log("state", self.state.mean())
        return {"loss": self.state.sum()}
"""
# The backward is inside Lightning, so the finding sits on the line that carries the graph over.
CARRIED = RECURRENT.replace("+ self.state)", "+ self.state)  # error: freed-graph")
ADVERSARIES = """
class Adversaries(Base):
    def __init__(self):
        super().__init__()
        self.automatic_optimization = False
    def configure_optimizers(self):
        return [torch.optim.SGD(net.parameters(), lr=0.1) for net in (self.first, self.second)], []
"""
CACHING = """
class Caching(Base):
    table = None
    def forward(self, x):
        if self.table is None:
            self.table = torch.arange(3.0)
        return self.first(x) * self.table{}
    def validation_step(self, batch, batch_idx):
        self(batch)
"""
PROGRAMS = {
    "a carried state": (CARRIED, "L.Trainer(**quiet).fit(Recurrent(), loader)"),
    "a state that a hook cuts": (
        RECURRENT,
        """
        class Model(Recurrent):
            def on_train_batch_end(self, outputs, batch, batch_idx):
                self.state = self.state.detach()
                outputs["loss"] *= 2
        L.Trainer(**quiet).fit(Model(), loader)
        """,
    ),
    "a state that a callback cuts": (
        RECURRENT,
        """
        from lightning.pytorch.callbacks import Callback
        class Cut(Callback):
            def on_train_batch_start(self, trainer, pl_module, batch, batch_idx):
                pl_module.state = pl_module.state.detach()
        L.Trainer(callbacks=Cut(), **quiet).fit(Recurrent(), loader)
        """,
    ),
    "a state that a built-in callback leaves alone": (
        CARRIED,
        """
        from lightning.pytorch.callbacks.early_stopping import EarlyStopping
        L.Trainer(callbacks=[EarlyStopping("state")], **quiet).fit(Recurrent(), loader)
        """,
    ),
    "a retained state": (
        RECURRENT,
        """
        class Model(Recurrent):
            def backward(self, loss):
                loss.backward(retain_graph=True)
        L.Trainer(**quiet).fit(Model(), loader)  # error: stale-graph
        """,
    ),
    "a state that is cut whenever a step was taken": (
        RECURRENT,
        """
        class Model(Recurrent):
            def backward(self, loss):
                loss.backward(retain_graph=True)
            def on_before_optimizer_step(self, optimizer):
                self.state = self.state.detach()
        L.Trainer(accumulate_grad_batches=4, **quiet).fit(Model(), loader)
        """,
    ),
    "an optimizer that is not known": (
        CARRIED,
        """
        class Model(Recurrent):
            def configure_optimizers(self):
                return eval("torch.optim.SGD")(self.parameters(), lr=0.1)
        L.Trainer(**quiet).fit(Model(), loader)
        """,
    ),
    "a data module": (
        CARRIED,
        """
        class Data(L.LightningDataModule):
            def setup(self, stage):
                self.rows = torch.randn(40, 3)
            def train_dataloader(self):
                return DataLoader(self.rows, batch_size=2)
        L.Trainer(**quiet).fit(Recurrent(), Data())
        """,
    ),
    "a write before the automatic backward": (
        """
        class Model(Base):
            def on_before_zero_grad(self, optimizer):
                with torch.no_grad():
                    self.second.weight.clamp_(-1, 1)  # error: stale-graph
            def configure_optimizers(self):
                optimizer = torch.optim.Adam(self.parameters())
                return {"optimizer": optimizer, "lr_scheduler": torch.optim.lr_scheduler.StepLR(optimizer, 1)}
        L.Trainer(**quiet).fit(Model(), loader)
        """,
    ),
    "writes after it": (
        """
        class Model(Base):
            def on_after_backward(self):
                self.second.weight.data.mul_(0.9)
            @torch.no_grad()
            def on_train_batch_end(self, *args):
                self.second.weight.clamp_(-1, 1)
            def on_validation_epoch_end(self):
                self.second.weight.mul_(0.9)
            def validation_step(self, batch, batch_idx):
                self(batch).tanh().mul_(2)
        L.Trainer(**quiet).fit(Model(), loader, loader)
        """,
    ),
    "a training hook has gradients on": (
        """
        class Model(Base):
            def on_train_end(self):
                self.second.weight.mul_(0.9)  # error: leaf-write
        L.Trainer(**quiet).fit(Model(), loader)
        """,
    ),
    "a step between two manual losses": (
        ADVERSARIES,
        """
        class Model(Adversaries):
            def training_step(self, batch, batch_idx):
                maker, critic = self.optimizers()
                score = self(batch).mean()
                self.manual_backward(score, retain_graph=True)
                critic.step()  # error: stale-graph
                self.manual_backward(-score)
                maker.step()
                self.zero_grad()
        L.Trainer(**quiet).fit(Model(), loader)
        """,
    ),
    "optimizers in dictionaries, and several loaders": (
        ADVERSARIES,
        """
        class Model(Adversaries):
            def configure_optimizers(self):
                return tuple({"optimizer": each} for each in super().configure_optimizers()[0])
            def training_step(self, batch, batch_idx):
                score = self(batch["real"]).mean()
                for optimizer in reversed(self.optimizers()):
                    optimizer.zero_grad()
                    self.manual_backward(score, retain_graph=True)
                    optimizer.step()  # error: stale-graph
        L.Trainer(**quiet).fit(Model(), {"real": loader, "fake": loader})
        """,
    ),
    "a state that an unknown callback may cut": (
        RECURRENT,
        """
        class Cut(L.Callback):
            def on_train_batch_end(self, trainer, pl_module, *args):
                pl_module.state = pl_module.state.detach()
        L.Trainer(callbacks=[eval("Cut")()], **quiet).fit(Recurrent(), loader)
        """,
    ),
    "toggling keeps the other network out of the graph": (
        ADVERSARIES,
        """
        class Model(Adversaries):
            def training_step(self, batch, batch_idx):
                maker, critic = self.optimizers()
                with self.toggled_optimizer(critic):
                    made = self.first(batch).tanh()
                    for _ in range(2):
                        self.manual_backward(self.second(made).mean())
                        critic.step()
                        critic.zero_grad()
        L.Trainer(**quiet).fit(Model(), loader)
        """,
    ),
    "untoggling brings it back": (
        ADVERSARIES,
        """
        class Model(Adversaries):
            def training_step(self, batch, batch_idx):
                maker, critic = self.optimizers()
                self.toggle_optimizer(critic)
                self.untoggle_optimizer(critic)
                made = self.first(batch).tanh()
                for _ in range(2):
                    self.manual_backward(self.second(made).mean())  # error: freed-graph
        L.Trainer(**quiet).fit(Model(), loader)
        """,
    ),
    "the sanity check makes no inference tensors": (
        CACHING.format(""),
        "L.Trainer(**quiet).fit(Caching(), loader, loader)",
    ),
    "validating first does": (
        CACHING.format("  # error: inference-tensor"),
        "model, trainer = Caching(), L.Trainer(**quiet)\ntrainer.validate(model, loader)\ntrainer.fit(model, loader)",
    ),
    "unless that is turned off": (
        CACHING.format(""),
        "model, trainer = Caching(), L.Trainer(inference_mode=False, **quiet)\n",
        "trainer.validate(model, loader)\ntrainer.fit(model, loader)",
    ),
    "validation leaves a resting layer at rest": (
        """
        class Model(Base):
            def __init__(self):
                super().__init__()
                self.resting, self.active = nn.Dropout(inplace=True).eval(), nn.Dropout(inplace=True)
            def forward(self, x):
                hidden = self.resting(self.first(x).tanh())
                return self.active(self.second(hidden).tanh())  # error: saved-modified
            def validation_step(self, batch, batch_idx):
                self(batch)
        L.Trainer(**quiet).fit(Model(), loader, loader)
        """,
    ),
    "hyperparameters decide a branch": (
        """
        class Model(Base):
            def __init__(self, halve, shift=False):
                super().__init__()
                self.save_hyperparameters()
            def forward(self, x):
                y = self.first(x).tanh()
                if self.hparams.shift:
                    y += 1  # warning: saved-modified
                if self.hparams["halve"]:
                    y /= 2  # error: saved-modified
                return y
        L.Trainer(**quiet).fit(Model(True), loader)
        """,
    ),
    "hyperparameters from a namespace answer alike each time": (
        """
        from argparse import Namespace
        class Model(Base):
            def __init__(self, options):
                super().__init__()
                self.save_hyperparameters(options)
            def forward(self, x):
                y = self.first(x).tanh() if self.hparams.squash else self.first(x)
                if not self.hparams.squash:
                    y /= 2
                return self.second(y)
        L.Trainer(**quiet).fit(Model(Namespace(squash=True)), loader)
        """,
    ),
    "a write on the first step only": (
        """
        class Model(Base):
            def training_step(self, batch, batch_idx):
                if self.global_step > 0:
                    return (self(batch) * self.state).sum()
                self.state.copy_(batch)
                return self(batch).sum()
        L.Trainer(**quiet).fit(Model(), loader)
        """,
    ),
    "a write every few steps": (
        """
        class Model(Base):
            def training_step(self, batch, batch_idx):
                loss = (self(batch) * self.state).sum()
                if self.global_step % 10 == 7:
                    self.state.copy_(batch)  # warning: saved-modified
                return loss
        L.Trainer(**quiet).fit(Model(), loader)
        """,
    ),
    "Fabric": (
        """
        from lightning.fabric import Fabric
        def train(fabric):
            net = nn.GRUCell(3, 3)
            net, optimizer = fabric.setup(net, torch.optim.SGD(net.parameters(), lr=0.1))
            state = None
            for x in fabric.setup_dataloaders(loader):
                with fabric.autocast():
                    state = net(fabric.to_device(x), state)
                fabric.backward(state.sum(), retain_graph=True)
                fabric.clip_gradients(net, optimizer, max_norm=1.0)
                optimizer.step()  # error: stale-graph
                optimizer.zero_grad()
        Fabric(accelerator="cpu").launch(train)
        """,
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(name, judge):
    judge(program(HEAD, *PROGRAMS[name]), "lightning")


@pytest.mark.parametrize("package", ["lightning.pytorch", "pytorch_lightning"])
def test_its_other_names(package, judge):
    head = HEAD.replace("import lightning", f"import {package}")
    judge(program(head, *PROGRAMS["a carried state"]), package.partition(".")[0])


ALONE = """
import lightning as L

class Model(L.LightningModule):
    def __init__(self, width):
        super().__init__()
        self.save_hyperparameters()
        self.maker, self.critic = nn.Linear(width, width), nn.Linear(width, 1)
        self.automatic_optimization = {automatic}
    def configure_optimizers(self):
        return [torch.optim.Adam(net.parameters()) for net in {stepped}]
"""
MANUAL = ALONE.format(automatic=False, stepped="(self.maker, self.critic)")
AUTOMATIC = ALONE.format(automatic=True, stepped="[self]")
MODULES = {
    "a manual fault": MANUAL
    + """
    def training_step(self, batch, batch_idx):
        x, _ = batch
        maker, critic = self.optimizers()
        score = self.critic(self.maker(x)).mean()
        self.manual_backward(score, retain_graph=True)
        critic.step()  # warning: stale-graph
        self.manual_backward(-score)
        maker.step()
""",
    "its repair": MANUAL
    + """
    def training_step(self, batch, batch_idx):
        maker, critic = self.optimizers()
        made = self.maker(batch["noise"])
        self.manual_backward(self.critic(made.detach()).mean())
        critic.step()
        self.manual_backward(-self.critic(made).mean())
        maker.step()
""",
    "a write in an automatic step": AUTOMATIC
    + """
    def training_step(self, batch, batch_idx):
        made = self.maker(batch[0]).sigmoid()
        made *= 255  # warning: saved-modified
        return self.critic(made).mean()
""",
    "a module that only has a forward": AUTOMATIC
    + """
    def forward(self, x):
        return self.maker(x).sigmoid().mul_(255)  # warning: saved-modified
""",
    "a carried state, with no write in the file": AUTOMATIC
    + """
    state = 0
    def training_step(self, batch, batch_idx):
        self.state = self.maker(batch[0] + self.state)  # warning: freed-graph
        return self.critic(self.state).mean()
""",
    "a write in validation": AUTOMATIC
    + """
    def training_step(self, batch, batch_idx):
        return self.critic(self.maker(batch[0])).mean()
    def validation_step(self, batch, batch_idx):
        made = self.maker(batch[0]).sigmoid()
        made *= 255
        return made
""",
}


@pytest.mark.parametrize("name", MODULES)
def test_a_module_that_no_script_drives(name, tmp_path):
    assert_marks(tmp_path, program(MODULES[name]))
