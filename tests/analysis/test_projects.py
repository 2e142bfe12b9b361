"""Several files: what each one shows, and what an edit to one does to the others."""

import random

import pytest
from gradguard.analysis import Workspace
from gradguard.analysis.results import Cancelled
from gradguard.source.environment import Environment
from gradguard.source.settings import Settings

from tests.analysis.support import ENVIRONMENT, line_of, program, project, squiggles, write

FILES = {
    "utils.py": "def rescale(scores):\n    scores *= 2\n    return scores\n",
    "model.py": program("""
        from utils import rescale

        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = nn.Linear(4, 4)
                self.act = nn.Sigmoid()

            def forward(self, x):
                return rescale(self.act(self.layer(x)))
    """),
    "train.py": program("""
        from model import Net

        net = Net()
        net(torch.randn(4)).sum().backward()
    """),
}
FAULT = [("utils.py", 2, "error", "saved-modified")]
CURES = {
    "utils.py": ("scores *= 2", "scores = scores * 2"),
    "model.py": ("nn.Sigmoid()", "nn.GELU()"),
    "train.py": ("net(torch.randn(4))", "nn.Linear(4, 4)(net.requires_grad_(False)(torch.randn(4)))"),
}


def cured(name):
    return FILES[name].replace(*CURES[name])


def everything(workspace, names=FILES):
    return {name: squiggles(workspace, workspace.root / name) for name in names}


@pytest.mark.parametrize("name", FILES)
def test_a_fault_across_three_files_shows_from_each(name, tmp_path):
    workspace = project(tmp_path, FILES)
    assert squiggles(workspace, tmp_path / name) == FAULT
    (finding,) = workspace.check(tmp_path / name).findings
    places = {other.role: other.place.path.name for other in finding.related}
    assert (places["saved"], places["backward"]) == ("model.py", "train.py")


@pytest.mark.parametrize("name", FILES)
def test_an_unsaved_edit_updates_every_file_until_it_is_dropped(name, tmp_path):
    workspace = project(tmp_path, FILES)
    assert everything(workspace) == dict.fromkeys(FILES, FAULT)
    workspace.set_text(tmp_path / name, cured(name))
    assert everything(workspace) == {name: [] for name in FILES}
    workspace.set_text(tmp_path / name, None)
    assert everything(workspace) == dict.fromkeys(FILES, FAULT)


@pytest.mark.parametrize("name", FILES)
def test_a_change_on_disk_updates_every_file(name, tmp_path):
    workspace = project(tmp_path, FILES)
    assert everything(workspace) == dict.fromkeys(FILES, FAULT)
    write(tmp_path, {name: cured(name)})
    workspace.changed_on_disk(tmp_path / name)
    assert everything(workspace) == {name: [] for name in FILES}


def test_a_script_that_appears_and_goes_changes_the_severity(tmp_path):
    workspace = project(tmp_path, {name: FILES[name] for name in ("utils.py", "model.py")})
    alone = [("utils.py", 2, "warning", "saved-modified")]
    assert squiggles(workspace, tmp_path / "model.py") == alone
    write(tmp_path, FILES)
    workspace.changed_on_disk(tmp_path / "train.py")
    assert squiggles(workspace, tmp_path / "model.py") == FAULT
    (tmp_path / "train.py").unlink()
    workspace.changed_on_disk(tmp_path / "train.py")
    assert squiggles(workspace, tmp_path / "model.py") == alone


def test_a_missing_module_is_read_once_it_exists(tmp_path):
    workspace = project(tmp_path, {name: FILES[name] for name in ("train.py", "model.py")})
    assert squiggles(workspace, tmp_path / "train.py") == []
    write(tmp_path, FILES)
    workspace.changed_on_disk(tmp_path / "utils.py")
    assert squiggles(workspace, tmp_path / "train.py") == FAULT


def test_without_callers_a_module_is_judged_on_its_own(tmp_path):
    workspace = project(tmp_path, FILES)
    assert squiggles(workspace, tmp_path / "model.py", callers=False) == [("utils.py", 2, "warning", "saved-modified")]
    assert squiggles(workspace, tmp_path / "model.py") == FAULT


def test_a_file_that_does_not_parse_costs_only_itself(tmp_path):
    workspace = project(tmp_path, {**FILES, "train.py": "from model import Net\nNet(.backward()\n"})
    assert workspace.check(tmp_path / "train.py").error.syntax
    assert squiggles(workspace, tmp_path / "model.py") == [("utils.py", 2, "warning", "saved-modified")]


def test_each_script_imports_from_its_own_folder(tmp_path):
    files = {f"{folder}/{name}": text for folder in ("bad", "good") for name, text in FILES.items()}
    workspace = project(tmp_path, {**files, "good/model.py": cured("model.py")})
    assert everything(workspace, files) == {name: FAULT if name.startswith("bad") else [] for name in files}


def test_dependence_follows_what_was_read(tmp_path):
    workspace = project(tmp_path, {**FILES, "plots.py": "WIDTH = 3\n"})
    workspace.set_text(train := tmp_path / "train.py", FILES["train.py"])
    workspace.check(train)
    assert workspace.depends_on(train, tmp_path / "utils.py")
    assert not workspace.depends_on(train, tmp_path / "plots.py")


def test_an_edit_runs_again_only_the_definitions_that_it_touches(tmp_path):
    function = "def {}(x):\n    y = torch.sigmoid(x)\n    y += {}\n    return y\n"
    workspace, path = project(tmp_path, {}), tmp_path / "losses.py"

    def runs(amount):
        workspace.set_text(path, program(function.format("first", 1) + function.format("second", amount)))
        return {run.name.rpartition(":")[2]: run for run in workspace.check(path).runs}

    before, after = runs(1), runs(2)
    assert after["first"] is before["first"]
    assert after["second"] is not before["second"]


EDITS = [
    *CURES.values(),
    ("import", "\n\nimport"),
    ("class Net", "# A note.\nclass Net"),
    ("def rescale", "\ndef rescale"),
    ("def rescale", "def renamed"),
    ("return scores", "return scores.detach()"),
    ("return rescale(", "x += 1\n        return rescale("),
    ("return rescale(", "return ("),
    ("self.layer = ", "self.other = "),
    ("from utils import rescale", "rescale = torch.relu_"),
    ("from model import Net", "Net = nn.Identity"),
    (".backward()", ""),
    (":\n", "(:\n"),
]


@pytest.mark.parametrize("seed", range(8))
def test_after_any_edits_a_kept_result_equals_a_fresh_one(seed, tmp_path):
    chance, workspace, unsaved = random.Random(seed), project(tmp_path, FILES), {}
    for _ in range(20):
        name = chance.choice(list(FILES))
        text = FILES[name]
        for old, new in chance.sample([edit for edit in EDITS if edit[0] in text], chance.randint(0, 2)):
            text = text.replace(old, new, 1)
        if chance.random() < 0.25:
            write(tmp_path, {name: text})
            workspace.changed_on_disk(tmp_path / name)
        else:
            unsaved[name] = text if chance.random() < 0.8 else None
            workspace.set_text(tmp_path / name, unsaved[name])
        for checked in chance.sample(list(FILES), 2):
            fresh = Workspace(tmp_path, Settings(), ENVIRONMENT)
            for other, text in unsaved.items():
                fresh.set_text(tmp_path / other, text)
            assert workspace.check(tmp_path / checked).findings == fresh.check(tmp_path / checked).findings


@pytest.mark.parametrize("polls", range(3))
def test_a_cancelled_check_leaves_the_workspace_usable(polls, tmp_path):
    workspace, answers = project(tmp_path, FILES), iter([False] * polls)
    workspace.cancelled = lambda: next(answers, True)
    with pytest.raises(Cancelled):
        workspace.check(tmp_path / "utils.py")
    workspace.cancelled = lambda: False
    assert everything(workspace) == dict.fromkeys(FILES, FAULT)


BACKBONE = program("""
    class Stage(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(4, 4)

        def forward(self, x):
            return torch.relu(self.layer(x))

    def sharpen(scores):
        return scores.mul_(2)
""")


@pytest.mark.parametrize("line", ["out += 1", "sharpen(out)"])
def test_an_installed_package_is_read_and_the_finding_stays_in_the_users_file(line, tmp_path):
    write(tmp_path / "env", {"pyvenv.cfg": "", "lib/python3.11/site-packages/backbones/__init__.py": BACKBONE})
    text = program(f"from backbones import Stage, sharpen\nout = Stage()(torch.randn(4))\n{line}\nout.sum().backward()")
    workspace = project(tmp_path / "work", {"main.py": text}, Environment(tmp_path / "env"))
    found = squiggles(workspace, tmp_path / "work" / "main.py")
    assert found == [("main.py", line_of(text, line), "error", "saved-modified")]


def test_checked_code_is_never_run(tmp_path):
    trace = tmp_path / "ran"
    files = {name: f"open({str(trace)!r}, 'w').close()\n{text}" for name, text in FILES.items()}
    assert squiggles(project(tmp_path, files), tmp_path / "train.py") == [("utils.py", 3, "error", "saved-modified")]
    assert not trace.exists()


def test_a_folder_without_an_init_file_is_imported_by_its_own_name(tmp_path):
    model = program("""
        from nets.parts import squash
        class Block(nn.Module):
            def forward(self, x):
                out = squash(x)
                out += 1
                return out
    """)
    root = tmp_path / "nets"
    workspace = project(root, {"model.py": model, "parts.py": "def squash(t):\n    return t.tanh()\n"})
    assert squiggles(workspace, root / "model.py") == [("model.py", line_of(model, "+="), "warning", "saved-modified")]


def test_a_long_launch_tells_of_a_new_fault_before_it_ends(tmp_path):
    depth = "".join("    h = layer(h).tanh() * 2 + h\n" for _ in range(1200))
    text = program(
        "layer = nn.Linear(4, 4)\ndef head(h):\n    h = h.exp()\n    h = h + 1\n    return h\n"
        "head(layer(torch.randn(4))).sum().backward()\n"
        f"with torch.no_grad():\n    h = torch.randn(4)\n{depth}"
    )
    path, workspace, told = tmp_path / "main.py", project(tmp_path, {"main.py": text}), []
    workspace.set_text(path, text)
    assert not workspace.check(path, preview=told.append).findings
    polls = []
    workspace.cancelled = lambda: bool(polls.append(None))
    workspace.set_text(path, text.replace("h = h + 1", "h += 1"))
    report = workspace.check(path, preview=lambda it: told.append((len(polls), [f.severity for f in it.findings])))
    assert [finding.severity for finding in report.findings] == ["error"]
    assert next(when for when, severities in told if "error" in severities) < len(polls) / 4


@pytest.mark.parametrize(("script", "is_run"), [("__main__.py", False), ("export.py", False), ("train.py", True)])
def test_a_large_librarys_tools_are_not_taken_for_its_training(script, is_run, tmp_path):
    parts = {f"lib/part{number}.py": "" for number in range(50)}
    imports = "".join(f"import lib.part{number}\n" for number in range(50))
    files = {
        "lib/__init__.py": "",
        "lib/engine.py": "import importlib\n\ndef fit(loss):\n    loss.backward()\n",
        f"lib/{script}": f"{imports}import lib.engine\n\nif __name__ == '__main__':\n    print()\n",
        "lib/model.py": program("class Net(nn.Module):\n    def forward(self, x):\n        x += 1\n        return x\n"),
    }
    report = project(tmp_path, parts | files).check(tmp_path / "lib/model.py")
    assert any(f"{script}:<script>" in run.name for run in report.runs) == is_run


def test_a_script_may_import_itself(tmp_path):
    text = program("""
        class Workspace:
            def train(self):
                out = nn.Linear(4, 4)(torch.ones(4)).exp()
                out += 1
                out.sum().backward()

        if __name__ == "__main__":
            from train import Workspace as Named
            Named().train()
    """)
    found = squiggles(project(tmp_path, {"train.py": text}), tmp_path / "train.py")
    assert found == [("train.py", line_of(text, "+="), "error", "saved-modified")]
