"""`why`, `coverage` and `--launch`, on the project that docs/launches.md shows."""

import json

import pytest

from tests.cli.support import markdown, notebook

TRAIN = """\
import argparse
import torch, yaml
from model import Net

parser = argparse.ArgumentParser()
parser.add_argument("--config", default="configs/base.yaml")
config = yaml.safe_load(open(parser.parse_args().config))
net = Net(**config["model"])
net(torch.ones(2, 4)).sum().backward()
"""
MODEL = """\
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, gated):
        super().__init__()
        self.mix, self.gated = nn.Linear(4, 4), gated

    def forward(self, x):
        out = self.mix(x)
        if self.gated:
            out = torch.sigmoid(out)
        out += x
        return out
"""
DISTIL = """\
import torch, backbones
teacher = backbones.build("small")
h = teacher(torch.ones(1, 3))
h += 1
h.sum().backward()
"""
SAFE = "import torch\ny = torch.ones(3, requires_grad=True) + 1\ny += 1\ny.sum().backward()\nprint(y)\nsteps = 0\n"
GATED = "train.py --config configs/gated.yaml"


@pytest.fixture
def project(folder):
    folder.write({"pyproject.toml": "", "train.py": TRAIN, "model.py": MODEL, "distil.py": DISTIL})
    folder.write({"configs/base.yaml": "model:\n  gated: false\n", "configs/gated.yaml": "model:\n  gated: true\n"})
    folder.write({"tune.py": "import torch\ndef tune(loss):\n    loss.backward()\n"})
    return folder


def answer(folder, position, *flags):
    done = folder.run("why", position, "--format", "json", *flags)
    assert done.returncode == 0
    return json.loads(done.stdout)


def test_a_finding_names_the_launch_that_it_needs(project):
    (finding,) = project.findings("--launch", GATED)
    assert (finding["severity"], finding["launch"]) == ("error", GATED)
    project.write({"pyproject.toml": f'[tool.gradguard]\nlaunches = ["{GATED}"]\n'})
    assert project.findings() == [finding]


def test_a_wrong_launch_is_named(project):
    done = project.check("--launch", "trian.py")
    assert done.returncode == 2
    assert "`trian.py`, which is not a file" in done.stderr
    assert "`--confg` is not one of its arguments" in project.check("--launch", "train.py --confg x").stderr


def test_why_has_four_answers(project):
    project.write({"safe.py": SAFE})
    fails = answer(project, "model.py:13", "--launch", GATED)
    assert (fails["verdict"], [reason["kind"] for reason in fails["reasons"]]) == ("fails", ["finding"])
    unknown = answer(project, "distil.py:4")
    assert unknown["verdict"] == "unknown"
    assert "`backbones`, which is not installed" in unknown["reasons"][0]["message"]
    assert answer(project, "safe.py:3") == {"verdict": "safe", "reasons": []}
    assert answer(project, "safe.py:6") == {"verdict": "no-write", "reasons": []}


def test_why_counts_a_notebooks_lines_in_their_cell(folder):
    cells = [
        "import torch\ny = torch.ones(3, requires_grad=True).exp()",
        markdown("Then"),
        "y += 1\ny.sum().backward()",
    ]
    folder.write({"demo.ipynb": notebook(*cells)})
    assert folder.run("why", "demo.ipynb:cell 3:1").stdout.startswith("demo.ipynb:cell 3:1 fails:")


@pytest.mark.parametrize("position", ["model.py", "model.py:99", "gone.py:1"])
def test_why_refuses_a_place_that_is_not_there(position, project):
    done = project.run("why", position)
    assert (done.returncode, done.stdout) == (2, "")
    assert position.partition(":")[0] in done.stderr


def test_coverage_lists_each_backward_with_its_reason(project):
    listed = {it["path"]: it for it in json.loads(project.run("coverage", "--format", "json").stdout)}
    statuses = {path: it["status"] for path, it in listed.items()}
    assert statuses == {"distil.py": "partly", "train.py": "followed", "tune.py": "not-reached"}
    assert (listed["train.py"]["models"], listed["train.py"]["launches"][0]) == (["Net"], "train.py")
    assert any("not installed" in reason["message"] for reason in listed["distil.py"]["reasons"])
    assert "add a launch" in listed["tune.py"]["reasons"][0]["message"]
    assert "Followed 1 of 3 backward calls" in project.check().stderr


@pytest.mark.parametrize(("least", "code"), [("33", 0), ("34%", 1), ("101", 2)])
def test_coverage_is_a_gate(least, code, project):
    assert project.run("coverage", "--fail-under", least).returncode == code


def test_a_configuration_that_does_not_parse_is_named(project):
    project.write({"configs/base.yaml": "model:\n\tgated: false\n"})
    assert "`configs/base.yaml` is not valid YAML" in project.check("train.py").stderr


@pytest.mark.parametrize(
    ("package", "made"), [("timm", 'timm.create_model("resnet18")'), ("backbones", "backbones.nets.Small().cuda()")]
)
def test_coverage_says_which_package_to_install(package, made, folder):
    script = f"""import torch, {package}
model = {made}
optimizer = torch.optim.SGD(model.parameters(), 0.1)
model(torch.ones(2, 3)).sum().backward()
optimizer.step()
"""
    folder.write({"train.py": script})
    said = folder.run("coverage").stdout
    assert f"`model`, from the package `{package}`, which is not installed" in said
    assert f"help: install {package}," in said
