"""These packages are not installed for the tests. Each result is what the real one gave for the program."""

import pytest

from tests.launches.support import interpret

CASES = {
    "mmengine 0.10": (
        {
            "configs/base/net.py": "width = 4\nmodel = dict(type='A', neck={'a': 1}, head={'b': 2}, rows=[{'c': 3}])",
            "configs/base/run.yaml": "steps: 5",
            "configs/a.py": """
                _base_ = ['base/net.py', './base/run.yaml']
                model = dict(neck=dict(_delete_=True, d=4), head=dict(width={{_base_.width}}))
                _base_.model.type = 'B'
                twice = _base_.steps * 2
                """,
            "main.py": """
                import argparse
                from mmengine.config import Config, DictAction
                parser = argparse.ArgumentParser()
                parser.add_argument('--cfg-options', nargs='+', action=DictAction)
                config = Config.fromfile('configs/a.py')
                config.merge_from_dict(parser.parse_args().cfg_options)
                result = [config.model.to_dict(), config.twice, config.get('other'), config.model.rows[0].c]
                """,
        },
        ["--cfg-options", "model.head.b=True", "model.rows.0.c=x"],
        [{"type": "B", "neck": {"d": 4}, "head": {"b": True, "width": 4}, "rows": [{"c": "x"}]}, 10, None, "x"],
    ),
    "transformers 4.57": (
        {
            "main.py": """
                from dataclasses import dataclass, field
                from typing import Optional
                from transformers import HfArgumentParser
                @dataclass
                class Model:
                    path: str
                    rank: Optional[int] = field(default=0, metadata={'choices': [0, 8]})
                    frozen: bool = False
                    cached: bool = True
                @dataclass
                class Data:
                    sizes: list[int] = field(default_factory=list)
                    padded: Optional[bool] = None
                model, data = HfArgumentParser((Model, Data)).parse_args_into_dataclasses()
                result = [model.path, model.rank, model.frozen, model.cached, data.sizes, data.padded]
                """
        },
        ["--path", "7", "--rank", "8", "--frozen", "--no_cached", "--sizes", "1", "2", "--padded", "no"],
        ["7", 8, True, False, [1, 2], False],
    ),
    "sacred 0.8": (
        {
            "a.yaml": "optim: {rate: 0.5, kind: sgd}",
            "main.py": """
                from sacred import Experiment
                experiment, result = Experiment('a', save_git_info=False), []
                experiment.add_config('a.yaml')
                @experiment.config
                def defaults():
                    width, deep = 1, False
                    twice = width * 2
                @experiment.named_config
                def large():
                    deep = True
                @experiment.capture(prefix='optim')
                def optimizer(kind, rate):
                    return [kind, rate]
                @experiment.automain
                def main(twice, _config):
                    result.extend([twice, _config['deep'], optimizer('adam')])
                """,
        },
        ["with", "large", "width=4", "optim.rate=0.25"],
        [8, True, ["adam", 0.25]],
    ),
    "ConfigArgParse 1.10": (
        {
            "a.txt": "# why\nwidth = 2\ndeep = True\nsizes = [1, 2]  # of each\nname: lego",
            "main.py": """
                import configargparse
                parser = configargparse.ArgumentParser()
                parser.add_argument('--config', is_config_file=True)
                parser.add_argument('--width', type=int, default=1)
                parser.add_argument('--sizes', type=int, nargs='+')
                parser.add_argument('--deep', action='store_true')
                parser.add_argument('--name')
                a = parser.parse_args()
                result = [a.width, a.sizes, a.deep, a.name]
                """,
        },
        ["--name", "fern", "--config", "a.txt"],
        [2, [1, 2], True, "fern"],
    ),
    "lightning 2.5": (
        {
            "parts.py": """
                import lightning
                class Head:
                    def __init__(self, width: int = 1, depth: int = 1):
                        self.shape = [width, depth]
                class System(lightning.LightningModule):
                    def __init__(self, head: Head, rate: float = 0.1, deep: bool = False):
                        super().__init__()
                        self.given = [head.shape, rate, deep]
                """,
            "a.yaml": "model:\n  rate: 1e-3\n  head: {class_path: parts.Head, init_args: {width: 2}}",
            "main.py": """
                from lightning.pytorch.cli import LightningCLI
                from parts import System
                result = LightningCLI(System, run=False).model.given
                """,
        },
        ["--config", "a.yaml", "--model.head.depth=3", "--model.deep", "true"],
        [[2, 3], 0.001, True],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_the_package(tmp_path, name):
    files, arguments, expected = CASES[name]
    outcome = interpret(tmp_path, files, *arguments)
    assert (outcome.result, outcome.complaints) == (expected, [])
