"""A check looks for the launch that makes a write fail."""

from dataclasses import replace

import pytest
from gradguard.analysis import launching
from gradguard.libraries.pytorch.run import tape_of
from gradguard.limits import LIMITS

from tests.analysis.support import program, project
from tests.launches.support import interpret

HEADS = program("""
    class Plain(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(4, 4)

        def forward(self, x):
            return self.layer(x)


    class Positive(Plain):
        def forward(self, x):
            return self.layer(x).exp()
""")
TRAIN = """
    import argparse, json
    import heads

    parser = argparse.ArgumentParser()
    parser.add_argument({declared})
    args = parser.parse_args()
    model = getattr(heads, {name})()
    for _ in range(3):
        y = model(torch.randn(2, 4))
        y[0] = 0
        y.sum().backward()
"""
WAYS = {
    "a choice": ("'--head', default='Plain', choices=['Plain', 'Positive']", "args.head", {}, "--head Positive"),
    "a required choice": ("'--head', required=True, choices=['Plain', 'Positive']", "args.head", {}, "--head Positive"),
    "a shell script": (
        "'--head', default='Plain'",
        "args.head",
        {"run.sh": "python train.py --head Positive\n"},
        "--head Positive",
    ),
    "one configuration of three": (
        "'config'",
        "json.load(open(args.config))['head']",
        {
            f"configs/{name}.json": f'{{"head": "{head}"}}'
            for name, head in zip("abc", ["Plain", "Plain", "Positive"], strict=True)
        },
        "configs/c.json",
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_the_model_that_makes_a_write_fail_is_found(tmp_path, way):
    declared, name, others, arguments = WAYS[way]
    files = {"heads.py": HEADS, "train.py": program(TRAIN.format(declared=declared, name=name)), **others}
    findings = project(tmp_path, files).check(tmp_path / "train.py").findings
    assert [it.launch for it in findings if it.rule == "saved-modified"] == [f"train.py {arguments}"]


def found_launches(root, files, checked):
    findings = project(root, files).check(root / checked).findings
    return [it.launch for it in findings if it.rule == "saved-modified"]


def test_a_configuration_that_the_script_searches_for_is_found(tmp_path):
    script = """
        import glob, os, sys, yaml
        import heads

        name = sys.argv[1]
        if not os.path.isfile(name):
            found = []
            for folder in ("data", "configs"):
                found.extend(glob.glob(os.path.join(folder, "**", name), recursive=True))
            name = found[0]
        y = getattr(heads, yaml.safe_load(open(name))["head"])()(torch.randn(2, 4))
        y += 1
        y.sum().backward()
    """
    files = {"heads.py": HEADS, "train.py": program(script), "run.sh": "python train.py a.yaml\n"}
    files |= {"data/set.yaml": "size: 1\n", "configs/heads/a.yaml": "head: Positive\n"}
    assert found_launches(tmp_path, files, "train.py") == ["train.py a.yaml"]


def test_a_default_that_the_script_refuses_is_changed(tmp_path):
    script = """
        import argparse
        import heads

        parser = argparse.ArgumentParser()
        parser.add_argument("--method", default="none")
        method = parser.parse_args().method
        if method == "positive":
            model = heads.Positive()
        else:
            raise ValueError(method)
        y = model(torch.randn(2, 4))
        y += 1
        y.sum().backward()
    """
    files = {"heads.py": HEADS, "train.py": program(script)}
    assert found_launches(tmp_path, files, "train.py") == ["train.py --method positive"]


def test_hydra_before_1_0_merges_at_the_top_and_builds_a_class_from_its_params(tmp_path):
    script = """
        import hydra

        @hydra.main(config_path="config/train.yaml")
        def main(cfg):
            y = hydra.utils.instantiate(cfg.head)(torch.randn(2, 4))
            y += 1
            y.sum().backward()

        main()
    """
    files = {"heads.py": HEADS, "train.py": program(script), "config/train.yaml": "defaults:\n  - agent: a\n"}
    files["config/agent/a.yaml"] = "head:\n  class: heads.Positive\n  params: {}\n"
    assert found_launches(tmp_path, files, "train.py") == [None]


def test_a_model_that_is_wrapped_on_some_paths_runs_once(tmp_path):
    script = """
        import heads

        model = heads.Positive()
        if torch.cuda.device_count() > 1:
            model = nn.DataParallel(model)
        model(torch.randn(2, 4)).sum().backward()
    """
    outcome = interpret(tmp_path, {"heads.py": HEADS, "main.py": program(script)})
    assert [saved.node.operation for saved in tape_of(outcome.m).saves].count("exp") == 1


def test_a_flag_that_decides_what_a_helper_is_handed_is_tried(tmp_path, monkeypatch):
    monkeypatch.setattr(launching, "LIMITS", replace(LIMITS, exploring_steps=0))  # as for a launch of real size
    train = program("""
        import argparse
        from depth import scaled

        parser = argparse.ArgumentParser()
        parser.add_argument("--raw", action="store_true")
        args = parser.parse_args()

        def step(model):
            out = model(torch.randn(2, 4)).sigmoid()
            if not args.raw:
                out = out + 1
            scaled(out).sum().backward()

        step(nn.Linear(4, 4))
    """)
    files = {"train.py": train, "depth.py": program("def scaled(disparity):\n    return disparity.mul_(2)\n")}
    assert found_launches(tmp_path, files, "depth.py") == ["train.py --raw"]


def test_a_fault_in_one_class_of_a_registry_is_a_warning_though_its_key_is_unknown(tmp_path):
    train = program("""
        import heads, settings

        model = {"positive": heads.Positive, "plain": heads.Plain}[settings.read().head]()
        y = model(torch.randn(2, 4))
        y[0] = 0
        y.sum().backward()
    """)
    [finding] = project(tmp_path, {"heads.py": HEADS, "train.py": train}).check(tmp_path / "train.py").findings
    assert finding.severity == "warning"
    assert "the key is 'positive'" in finding.message


def test_parts_that_a_constructor_stores_by_key_are_all_built(tmp_path):
    train = program("""
        class Stage(nn.Sequential):
            def __init__(self):
                super().__init__(*[nn.Sequential(LAYERS) for _ in range(3)])

        class Decoder(nn.Module):
            def __init__(self):
                super().__init__()
                self.stages = {}
                for level in range(5):
                    self.stages["up", level] = Stage()

        Decoder().stages["up", 2](torch.ones(4)).sum().backward()
    """).replace("LAYERS", "nn.Linear(4, 4), " * 60)
    [backward] = project(tmp_path, {"train.py": train}).check(tmp_path / "train.py").backwards
    assert backward.status == "followed"


def test_a_launch_shows_that_a_call_which_might_be_a_network_is_none(tmp_path):
    engine = program("""
        def train(task, loader, twice):
            optimizer = torch.optim.SGD(task.parameters(), 0.1)
            for batch in loader:
                batch = task.scaled(batch)
                task(batch).sum().backward()
                if twice:
                    task(batch).mean().backward()
                optimizer.step()
    """)
    train = program("""
        import engine

        class Task(nn.Linear):
            def scaled(self, batch):
                return batch / 255

        engine.train(Task(4, 4), [torch.ones(4)], False)
    """)
    workspace, path = project(tmp_path, {"engine.py": engine, "train.py": train}), tmp_path / "engine.py"
    assert [it.rule for it in workspace.check(path, callers=False).findings] == ["freed-graph"]
    assert workspace.check(path).findings == ()


def test_the_caller_that_excuses_a_helper_is_found_among_many_importers(tmp_path):
    helper = program("""
        def unit(model, x):
            v = model(x)
            v /= v.norm()
            return v
    """)
    user = program("import utils\n@torch.no_grad()\ndef extract(model, x):\n    return utils.unit(model, x)\n")
    files = {"utils.py": helper, **{f"a{number}.py": program("import utils\n") for number in range(4)}}
    assert project(tmp_path, files).check(tmp_path / "utils.py").findings
    assert not project(tmp_path, {**files, "user.py": user}).check(tmp_path / "utils.py").findings


@pytest.mark.parametrize("default", [0, 1])
def test_a_loop_that_an_option_counts_is_made_to_repeat(default, tmp_path):
    train = program(f"""
        import argparse

        parser = argparse.ArgumentParser()
        parser.add_argument("--rounds", type=int, default={default})
        args = parser.parse_args()
        model, total = nn.Linear(4, 4), 0
        model(torch.ones(4)).sum().backward()
        for _ in range(args.rounds):
            total = total + model(torch.ones(4)).exp().sum()
            total.backward()
    """)
    [finding] = project(tmp_path, {"train.py": train}).check(tmp_path / "train.py").findings
    assert (finding.rule, finding.severity, finding.launch) == ("freed-graph", "warning", "train.py --rounds <N>")


def test_an_option_that_ends_the_launch_does_not_hide_those_changed_with_it(tmp_path, monkeypatch):
    monkeypatch.setattr(launching, "LIMITS", replace(LIMITS, exploring_steps=0))
    train = program("""
        import argparse

        parser = argparse.ArgumentParser()
        parser.add_argument("--export", action="store_true")
        parser.add_argument("--raw", action="store_true")
        args = parser.parse_args()

        def train(model):
            out = model(torch.randn(2, 4)).sigmoid()
            if not args.raw:
                out = out + 1
            out *= 2
            out.sum().backward()

        model = nn.Linear(4, 4)
        if args.export:
            traced = torch.jit.trace(model, torch.ones(4))
        else:
            train(model)
    """)
    assert found_launches(tmp_path, {"train.py": train}, "train.py") == ["train.py --raw"]
