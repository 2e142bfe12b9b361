import shlex

import pytest
from gradguard.interpreter.unknowns import Unknown
from gradguard.libraries.invocation import invocation_of

from tests.launches.support import assert_agrees, interpret

FILES = {
    "base.yaml": """
        width: 4
        lr: 1e-3
        model: {name: 'net_${width}', width: '${width}', twice: '${double:${.width}}', up: '${..lr}', kind: '???'}
        layers: [{width: '${model.width}'}, '${oc.env:NO_SUCH_VARIABLE,x}']
        """,
    "more.yaml": "width: 8\nmodel: {kind: wide}",
    "yacs.yaml": "MODEL:\n  SIZES: (1, 2)\n  NAME: wide\nLR: 1e-3",
}
PROGRAMS = {
    "omegaconf": """
        from omegaconf import DictConfig, OmegaConf, open_dict
        OmegaConf.register_new_resolver('double', lambda n: 2 * n)
        base = OmegaConf.load('base.yaml')
        c = OmegaConf.merge(base, OmegaConf.load('more.yaml'), OmegaConf.from_cli())
        with open_dict(c):
            c.extra = {'deep': {'width': '${width}'}}
        OmegaConf.update(c, 'extra.deep.on', True)
        result = [OmegaConf.to_container(c, resolve=True), base.model.width, c.layers[0].width, c.get('other', 1),
                  (lambda **named: named['name'])(**c.model), isinstance(c, DictConfig), isinstance(c, dict),
                  OmegaConf.select(c, 'model.none', default=2), 'lr' in c, base.model.get('kind', 'open')]
        """,
    "omegaconf.structured": """
        import copy
        from dataclasses import dataclass, field
        from omegaconf import MISSING, OmegaConf
        @dataclass
        class Model:
            kind: str = MISSING
            depth: int = 2
        @dataclass
        class Config:
            width: int = 1
            model: Model = field(default_factory=Model)
        c = OmegaConf.merge(OmegaConf.structured(Config), OmegaConf.load('more.yaml'))
        other = copy.deepcopy(c)
        other.model.depth = 5
        result = [OmegaConf.to_container(c), other.model.depth]
        """,
    "yacs": """
        from yacs.config import CfgNode as CN
        defaults = CN()
        defaults.LR = 0.1
        defaults.MODEL = CN({'NAME': 'thin', 'DEEP': False})
        defaults.MODEL.SIZES = (0,)
        c = defaults.clone()
        c.merge_from_file('yacs.yaml')
        c.merge_from_list(['MODEL.DEEP', 'True'])
        c.freeze()
        result = [c.LR, dict(c.MODEL), defaults.MODEL.NAME, c['MODEL'].get('X'), hasattr(c, 'X')]
        """,
    "easydict": """
        import yaml
        from easydict import EasyDict
        c = EasyDict(yaml.safe_load(open('more.yaml')))
        c.train = {'steps': [{'n': 1}]}
        c.update(width=2)
        result = [c.model.kind, c['train'].steps[0].n, c.width, list(c), getattr(c, 'other', None)]
        """,
    "addict": """
        from addict import Dict
        c = Dict({'a': {'b': 1}})
        c.x.y = 2
        c.update({'a': {'c': 3}})
        result = c.to_dict()
        """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_agrees_with_the_library(tmp_path, name):
    files = {**FILES, "main.py": PROGRAMS[name]}
    assert_agrees(tmp_path, files, "lr=0.5", "model.sizes=[1,2]", needs=name.partition(".")[0])


@pytest.mark.parametrize(
    "text",
    ["a: ${b}\nb: ${a}", "v0: x\n" + "".join(f"v{n}: {f'${{v{n - 1}}}' * 9}\n" for n in range(1, 20)) + "a: ${v19}"],
    ids=["cycle", "bomb"],
)
def test_references_that_do_not_end_are_unknown(tmp_path, text):
    main = "from omegaconf import OmegaConf\nresult = OmegaConf.load('c.yaml').a"
    assert isinstance(interpret(tmp_path, {"c.yaml": text, "main.py": main}).value, Unknown)


HYDRA = {
    "conf/config.yaml": """
        defaults:
          - _self_
          - model: thin
          - optim@train.optim: sgd
          - task@_global_: walk
          - stored: small
          - optional local: default
          - experiment: null
          - override hydra/job_logging: disabled
        width: 4
        amp: false
        """,
    "conf/other.yaml": "defaults: [config, _self_]\nwidth: 5",
    "conf/model/base.yaml": "_target_: zoo.Net\nwidth: ${width}",
    "conf/model/thin.yaml": "defaults:\n  - base\n  - head: linear\ndepth: 1",
    "conf/model/wide.yaml": "defaults:\n  - base\n  - /optim@inner: sgd\n  - _self_\ndepth: 2",
    "conf/model/head/linear.yaml": "_target_: zoo.Net\n_partial_: true\nwidth: 0",
    "conf/optim/sgd.yaml": "lr: 1e-1",
    "conf/optim/adam.yaml": "lr: 1e-3",
    "conf/task/walk.yaml": "task_name: walk",
    "conf/experiment/big.yaml": "# @package _global_\ndefaults:\n  - override /model: wide\nwidth: 16",
    "conf/debug/quick.yaml": "\n\n# @package train\nsteps: 1",
    "zoo.py": """
        class Net:
            def __init__(self, width, depth=0, head=None, **others):
                self.shape = [width, depth, head and head(depth=7).shape, sorted(others)]
        """,
    "main.py": """
        from dataclasses import dataclass
        import hydra
        from hydra.core.config_store import ConfigStore
        from omegaconf import OmegaConf
        @dataclass
        class Small:
            size: int = 1
        ConfigStore.instance().store(group='stored', name='small', node=Small)
        result = []
        @hydra.main(version_base=None, config_path='conf', config_name='config')
        def main(cfg):
            result.append(OmegaConf.to_container(cfg, resolve=True))
            result.append(hydra.utils.instantiate(cfg.model, extra=1).shape)
        main()
        """,
}


@pytest.mark.parametrize(
    "line",
    [
        "",
        "experiment=big optim@train.optim=adam +debug=quick",
        "experiment=big model=thin model.depth=3 +model.sizes=[1,2] ~amp ++name=no",
        "--config-name other",
    ],
)
def test_agrees_with_hydra(tmp_path, line):
    assert_agrees(tmp_path, HYDRA, *shlex.split(line), needs="hydra")


def test_hydra_offers_each_other_option(tmp_path):
    outcome = interpret(tmp_path, HYDRA)
    assert set(outcome.alternatives) >= {
        "--config-name other",
        "model=wide",
        "optim@train.optim=adam",
        "experiment=big",
        "+debug=quick",
        "amp=true",
    }
    for alternative in invocation_of(outcome.m).alternatives:
        assert interpret(tmp_path, {}, *alternative.arguments).complaints == []


@pytest.mark.parametrize(
    ("word", "complaint"),
    [
        ("model=huge", "`huge` is not a choice of `model`; choose from base, thin, wide, head/linear"),
        ("depth=1", "`depth` is not a key of its configuration; add it with `+depth=...`"),
        ("debug=quick", "`debug` is not in the defaults list; add it with `+debug=...`"),
    ],
)
def test_what_hydra_would_refuse_is_a_complaint(tmp_path, word, complaint):
    assert interpret(tmp_path, HYDRA, word).complaints == [complaint]


def test_a_defaults_list_that_includes_itself_ends(tmp_path):
    outcome = interpret(tmp_path, {**HYDRA, "conf/config.yaml": "defaults: [config, config]"})
    assert "the defaults lists in `conf` include each other without end" in outcome.gaps
