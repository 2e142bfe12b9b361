"""Each trainer must get from its launch to the backward, with the model that the configuration names."""

import pytest
from gradguard.libraries.pytorch.run import tape_of

from tests.launches.support import interpret

HEAD = """
    import torch
    from torch import nn
    class Head(nn.Module):
        def __init__(self, activation='Identity', **others):
            super().__init__()
            self.layer, self.activation = nn.Linear(2, 2), getattr(nn, activation)()
        def forward(self, x):
            y = self.activation(self.layer(x))
            y *= 2
            return y.sum()
    """
SYSTEM = """
    import lightning, torch
    class System(lightning.LightningModule):
        def __init__(self, head, optimizer=None):
            super().__init__()
            self.head, self.make_optimizer = head, optimizer
        def training_step(self, batch, index):
            return self.head(batch)
        def train_dataloader(self):
            return torch.utils.data.DataLoader(torch.randn(4, 2))
        def configure_optimizers(self):
            return self.make_optimizer(self.parameters())
    """
PROJECTS = {
    "lightning through hydra": {
        "system.py": SYSTEM,
        "conf/train.yaml": """
            trainer: {_target_: lightning.pytorch.trainer.Trainer, max_epochs: 1}
            model:
              _target_: system.System
              head: {_target_: head.Head, activation: ACTIVATION}
              optimizer: {_target_: torch.optim.Adam, _partial_: true}
            """,
        "main.py": """
            import hydra
            @hydra.main('conf', 'train')
            def main(cfg):
                hydra.utils.instantiate(cfg.trainer).fit(hydra.utils.instantiate(cfg.model))
            main()
            """,
    },
    "LightningCLI": {
        "system.py": SYSTEM,
        "fit.yaml": """
            model:
              head: {class_path: head.Head, init_args: {activation: ACTIVATION}}
            optimizer: {class_path: Adam}
            """,
        "main.py": """
            from lightning.pytorch.cli import LightningCLI
            from system import System
            LightningCLI(System, args=['fit', '--config', 'fit.yaml', '--trainer.max_epochs=1'])
            """,
    },
    "Trainer with compute_loss": {
        "main.py": """
            from dataclasses import dataclass, field
            import transformers
            from head import Head
            @dataclass
            class Arguments(transformers.TrainingArguments):
                activation: str = field(default='ACTIVATION')
            class Distiller(transformers.Trainer):
                def compute_loss(self, model, inputs, return_outputs=False, **others):
                    return model(inputs['features'])
            (arguments,) = transformers.HfArgumentParser(Arguments).parse_args_into_dataclasses()
            if arguments.do_train:
                Distiller(model=Head(arguments.activation), args=arguments).train()
            """,
    },
    "mmengine": {
        "configs/base.py": "model = dict(type='Detector', head=dict(type='Head', activation='Tanh', stale=1))",
        "configs/a.py": """
            _base_ = ['./base.py']
            custom_imports = dict(imports=['detector'])
            model = dict(head=dict(activation='ACTIVATION'))
            optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.1))
            """,
        "detector.py": """
            from mmengine.model import BaseModel
            from mmengine.registry import MODELS
            from head import Head
            MODELS.register_module(module=Head)
            @MODELS.register_module()
            class Detector(BaseModel):
                def __init__(self, head):
                    super().__init__()
                    self.head = MODELS.build(head)
                def forward(self, inputs, data_samples=None, mode='tensor'):
                    return {'loss_head': self.head(inputs)}
            """,
        "main.py": """
            from mmengine.config import Config
            from mmengine.runner import Runner
            Runner.from_cfg(Config.fromfile('configs/a.py')).train()
            """,
    },
    "timm": {
        "zoo.py": """
            from timm.models.registry import register_model
            from head import Head
            @register_model
            def tiny_head(pretrained=False, **named):
                return Head(**named)
            """,
        "main.py": """
            import timm, torch
            import zoo
            timm.create_model('tiny_head.in1k', activation='ACTIVATION', drop_rate=None)(torch.randn(2)).backward()
            """,
    },
}


def hazards(root, files, *arguments):
    tape = tape_of(interpret(root, files, *arguments).m)
    assert tape.backwards
    return tape.hazards


@pytest.mark.parametrize("activation", ["Sigmoid", "Identity"])
@pytest.mark.parametrize("name", PROJECTS)
def test_the_configured_model_is_trained(tmp_path, name, activation):
    files = {path: text.replace("ACTIVATION", activation) for path, text in PROJECTS[name].items()}
    assert bool(hazards(tmp_path, {"head.py": HEAD, **files})) == (activation == "Sigmoid")


ADAPTED = """
    import sys
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM, PreTrainedModel, Trainer
    class Chat(PreTrainedModel):
        def __init__(self, config):
            super().__init__(config)
            self.language_model = AutoModelForCausalLM.from_config(config)
        def forward(self, input_ids, pixels):
            embeds = self.language_model.get_input_embeddings()(input_ids)
            embeds[:, 0] = pixels
            return self.language_model(inputs_embeds=embeds)
    model = Chat.from_pretrained('checkpoint')
    if sys.argv[1] == 'lora':
        model.language_model = get_peft_model(model.language_model, LoraConfig(target_modules=['q_proj']))
    model.language_model.enable_input_require_grads()
    Trainer(model).train()
    """


@pytest.mark.parametrize("method", ["lora", "full"])
def test_a_frozen_embedding_that_must_need_grad_is_a_leaf(tmp_path, method):
    assert bool(hazards(tmp_path, {"main.py": ADAPTED}, method)) == (method == "lora")


def test_lightning_cli_offers_files_and_flags(tmp_path):
    main = """
    import lightning
    from lightning.pytorch.cli import LightningCLI
    class System(lightning.LightningModule):
        def __init__(self, deep: bool = False, width: int = 1):
            self.given = [deep, width]
    result = LightningCLI(System).model.given
    """
    files = {"main.py": main, "a.yaml": "model: {width: 2}"}
    assert interpret(tmp_path, files).alternatives == ["fit --config a.yaml", "fit --model.deep true"]
    assert interpret(tmp_path, files, "fit", "-c", "a.yaml", "--model.deep", "true").result == [True, 2]


def test_lightning_1_runs_the_step_for_each_optimizer(tmp_path):
    main = """
    import argparse, pytorch_lightning as pl, torch
    result = []
    class Pair(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.parts = torch.nn.ModuleList([torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)])
        def configure_optimizers(self):
            return [torch.optim.SGD(part.parameters()) for part in self.parts]
        def training_step(self, batch, index, optimizer_idx):
            result.append([optimizer_idx, self.parts[0].weight.requires_grad])
            return self.parts[optimizer_idx](batch).sum()
    options = pl.Trainer.add_argparse_args(argparse.ArgumentParser()).parse_args()
    pl.Trainer.from_argparse_args(options, max_epochs=1).fit(Pair(), iter([torch.ones(2)]))
    """
    outcome = interpret(tmp_path, {"main.py": main}, "--gpus", "1")
    assert (outcome.result, outcome.complaints) == ([[0, True], [1, False]], [])
