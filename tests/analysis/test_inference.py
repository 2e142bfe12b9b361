"""What jedi's inference adds and withdraws. PyTorch confirms each case, by a call that the analysis is not shown."""

import importlib.machinery
import py_compile
import subprocess
import sys

import pytest
from gradguard.analysis.inquiry import Inquiries
from gradguard.project.evidence import Evidence

from tests.analysis.support import line_of, program, project, squiggles, write
from tests.cli.support import Folder

GATES = program("""
    class Gate(nn.Module):
        def forward(self, x):
            return torch.sigmoid(x)

    class Shift(nn.Module):
        def forward(self, x):
            return x + 1
""")
BLOCK = """
    {imports}

    class Block(nn.Module):
        {docstring}
        def __init__(self, act{annotation}):
            super().__init__()
            self.mix, self.act = nn.Linear(4, 4), act

        def forward(self, x):
            out = self.act(self.mix(x))
            out += x
            return out
"""
TRAIN_BLOCK = "import gates, block; block.Block(gates.Gate())(x).sum().backward()"
PENALTY = """
    {imports}

    class Penalty(nn.Module):
        def forward(self, logits, decay{annotation}):
            {docstring}
            first = logits.exp() * decay
            decay *= 0.5
            return first + logits * decay
"""
CALL_PENALTY = "import lib; lib.Penalty()(x, 0.5).sum().backward()"
HEAD = program("""
    class Head:
        def finish(self, scores):
            return scores
""")
SHIFTING_HEAD = program("""
    from heads import Head

    class Shifting(Head):
        def finish(self, scores):
            scores += 1
            return scores
""")


def block(imports="", docstring="", annotation=""):
    return {"block.py": program(BLOCK.format(**locals())), "gates.py": GATES}


def penalty(imports="", docstring="", annotation=""):
    return {"lib.py": program(PENALTY.format(**locals()))}


# The first file is the one that is checked.
ADDED = {
    "call site": (
        {**block(), "zoo.py": "import gates\nfrom block import Block\n\nBLOCKS = {'gated': Block(gates.Gate())}\n"},
        TRAIN_BLOCK,
    ),
    "passed on by a factory": (
        {
            **block(),
            "zoo.py": "import block, gates\ndef make(act):\n    return block.Block(act)\nZOO = [make(gates.Gate())]",
        },
        TRAIN_BLOCK,
    ),
    "layer at a call site": (
        {**block(), "zoo.py": "from torch import nn\nimport block\n\nBLOCKS = [block.Block(act=nn.Tanh())]\n"},
        "import zoo; zoo.BLOCKS[0](x).sum().backward()",
    ),
    "sphinx": (block(docstring='""":type act: gates.Gate"""'), TRAIN_BLOCK),
    "google": (
        block("from gates import Gate", '"""Args:\n            act (Gate): Squashes.\n        """'),
        TRAIN_BLOCK,
    ),
    "stub": (
        {**block(), "block.pyi": "from gates import Gate\nclass Block:\n    def __init__(self, act: Gate): ...\n"},
        TRAIN_BLOCK,
    ),
    "annotation": (
        {
            "lib.py": program("""
                import gates

                def gated_loss(x, gate: "gates.Gate"):
                    out = gate(x)
                    out += 1
                    return out
            """),
            "gates.py": GATES,
        },
        "import gates, lib; lib.gated_loss(x, gates.Gate()).sum().backward()",
    ),
    "caller of the overridden method": (
        {
            "shifting.py": SHIFTING_HEAD,
            "heads.py": HEAD + "\n    def loss(self, x):\n        return self.finish(torch.exp(x))\n",
        },
        "import shifting; shifting.Shifting().loss(x).sum().backward()",
    ),
    "caller that is handed the object": (
        {
            "shifting.py": SHIFTING_HEAD,
            "heads.py": HEAD,
            "losses.py": program("def loss(x, head):\n    return head.finish(torch.exp(x))\n"),
            "tasks.py": "import losses, shifting\n\ndef task(x):\n    return losses.loss(x, shifting.Shifting())\n",
        },
        "import tasks; tasks.task(x).sum().backward()",
    ),
    "override of an abstract method": (
        {
            "base.py": program("""
                class Base(nn.Module):
                    def encode(self, x):
                        raise NotImplementedError

                    def forward(self, x):
                        out = self.encode(x)
                        out += 1
                        return out
            """),
            "tanh.py": "import base\n\nclass Tanh(base.Base):\n    def encode(self, x):\n        return x.tanh()\n",
        },
        "import tanh; tanh.Tanh()(x).sum().backward()",
    ),
}
WITHDRAWN = {
    "sphinx": (penalty(docstring='""":param float decay: How fast."""'), CALL_PENALTY),
    "numpy": (penalty(docstring='"""Parameters\n        ----------\n        decay : float\n        """'), CALL_PENALTY),
    "stub": (
        {**penalty(), "lib.pyi": "class Penalty:\n    def forward(self, logits, decay: float): ...\n"},
        CALL_PENALTY,
    ),
    "caller without grad": (
        {
            "scorer.py": program("""
                class Scorer(nn.Module):
                    def score(self, x):
                        out = torch.sigmoid(x)
                        out += 1
                        return out
            """),
            "report.py": program(
                "def summary(scorer, x):\n    with torch.no_grad():\n        return scorer.score(x)\n"
            ),
            "jobs.py": "import report, scorer\n\nJOBS = [lambda x: report.summary(scorer.Scorer(), x)]\n",
        },
        "import jobs; (jobs.JOBS[0](x) + x).sum().backward()",
    ),
}


def alarms(root, files, **options):
    found = squiggles(project(root, files), root / next(iter(files)), **options)
    return [(name, line, severity) for name, line, severity, _ in found if severity != "information"]


def without_inference(root, files):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Inquiries, "revise", lambda *arguments, **keywords: None)
        return alarms(root, files)


def run_in_pytorch(root, code):
    import torch

    before = set(sys.modules)
    sys.path.insert(0, str(root))
    try:
        exec(code, {"x": torch.ones(2, 4, requires_grad=True) * 2})
    finally:
        sys.path.remove(str(root))
        for name in {path.stem for path in root.glob("*.py")} - before:
            sys.modules.pop(name, None)


@pytest.fixture
def questions(monkeypatch):
    asked, infer = [], Evidence._infer
    monkeypatch.setattr(Evidence, "_infer", lambda *arguments: asked.append(arguments) or infer(*arguments))
    return asked


@pytest.mark.parametrize("case", ADDED)
def test_it_adds_a_finding(case, tmp_path):
    files, training = ADDED[case]
    name, text = next(iter(files.items()))
    assert without_inference(tmp_path, files) == []
    assert alarms(tmp_path, files) == [(name, line_of(text, "+="), "warning")]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        run_in_pytorch(tmp_path, training)


@pytest.mark.parametrize("case", WITHDRAWN)
def test_it_withdraws_a_finding(case, tmp_path):
    files, training = WITHDRAWN[case]
    assert without_inference(tmp_path, files) != []
    assert alarms(tmp_path, files) == []
    run_in_pytorch(tmp_path, training)


def test_a_finding_names_the_class_that_it_rests_on(tmp_path):
    files, _ = ADDED["call site"]
    (finding,) = project(tmp_path, files).check(tmp_path / "block.py").findings
    assert "`act` is `Gate(...)`" in finding.message


def test_a_harmless_class_gives_neither_a_finding_nor_a_promise(tmp_path):
    files = block(docstring='""":type act: gates.Shift"""')
    assert alarms(tmp_path, files) == []
    answer = project(tmp_path, files).why(tmp_path / "block.py", line_of(files["block.py"], "+="))
    assert answer.verdict == "unknown"
    assert "`act` is inferred to be `Shift`" in [reason.reason for reason in answer.reasons]


@pytest.mark.parametrize(
    "files",
    [
        penalty(docstring='""":type decay: torch.Tensor"""'),
        penalty("from typing import Union", '""":type decay: Union[float, torch.Tensor]"""'),
        # jedi takes this sum for an int.
        {
            **penalty(),
            "use.py": "import lib\n\nUSES = [lambda x: lib.Penalty().forward(x, total) for total in [0 + other()]]\n",
        },
    ],
)
def test_a_finding_stays_if_the_argument_may_be_a_tensor(files, tmp_path):
    assert alarms(tmp_path, files) == without_inference(tmp_path, files) != []


def test_nothing_is_asked_unless_a_finding_hangs_on_it(tmp_path, questions):
    files = block(docstring='""":type act: gates.Gate"""')
    files["block.py"] = files["block.py"].replace("out += x", "out = out + x\n        out += x")
    assert alarms(tmp_path, files) == []
    assert questions == []


def test_a_keystroke_goes_by_the_last_answer(tmp_path, questions):
    files, path = ADDED["sphinx"][0], tmp_path / "block.py"
    workspace, typing = project(tmp_path, files), {"preview": lambda _: None}
    assert squiggles(workspace, path, **typing) == questions == []
    assert len(squiggles(workspace, path)) == 1
    questions.clear()
    workspace.set_text(path, "\n" + files["block.py"].replace("gates.Gate", "gates.Shift"))
    assert len(squiggles(workspace, path, **typing)) == len(workspace.trial(path, {}).findings) == 1
    assert workspace.saves(path)
    assert questions == []
    assert squiggles(workspace, path) == []


def test_unsaved_text_of_other_files_is_what_jedi_reads(tmp_path):
    files = {**block(docstring='""":type act: kinds.Act"""'), "kinds.py": "from gates import Shift as Act\n"}
    workspace, path = project(tmp_path, files), tmp_path / "block.py"
    workspace.set_text(path, files["block.py"])
    assert squiggles(workspace, path) == []
    assert workspace.depends_on(path, tmp_path / "kinds.py")
    workspace.set_text(tmp_path / "kinds.py", "from gates import Gate as Act\n")
    assert len(squiggles(workspace, path)) == 1


def test_jedi_runs_and_writes_nothing(tmp_path):
    """Left to itself it imports `gi`, and any module that has no source."""
    root, mark = tmp_path / "project", f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    files = block("import gi, compiled, native, gates", '""":type act: gi.A or compiled.B"""')
    files["zoo.py"] = "import gi, compiled, native, gates\nfrom block import Block\n" + "".join(
        f"ZOO = [Block({module}.Gate())]\n" for module in ("gi", "compiled", "native", "gates")
    )
    write(root, {**files, "gi.py": mark, "source.txt": mark, f"native{importlib.machinery.EXTENSION_SUFFIXES[0]}": ""})
    py_compile.compile(root / "source.txt", root / "compiled.pyc")
    watched = """if True:
        import sys
        from gradguard.cli import main
        def refuse(event, arguments):
            is_own = event == "import" and arguments[0] in ("gi", "compiled", "native", "gates", "torch", "numpy")
            is_write = event == "open" and "w" in str(arguments[1])
            if is_own or is_write or event in ("subprocess.Popen", "pickle.find_class"):
                print("FORBIDDEN", event, arguments)
        sys.addaudithook(refuse)
        sys.path.append(".")
        main(["check", "--no-cache", "block.py"])
    """
    done = subprocess.run([sys.executable, "-B", "-c", watched], cwd=root, capture_output=True, text=True)
    assert "`act` is `Gate(...)`" in " ".join(done.stdout.split())
    assert "FORBIDDEN" not in done.stdout
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("case", ["call site", "caller of the overridden method"])
def test_an_inferred_finding_is_fixed(case, tmp_path):
    files, training = ADDED[case]
    folder = Folder(tmp_path)
    folder.write(files)
    assert folder.check("--fix", "--unsafe-fixes").returncode == 0
    run_in_pytorch(tmp_path, training)
