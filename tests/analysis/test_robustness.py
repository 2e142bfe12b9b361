"""No construct crashes the analysis, and no program makes it work without end."""

import importlib.util
import subprocess
import sys
import sysconfig
import weakref
from pathlib import Path

import pytest
from gradguard.analysis import Workspace, entries
from gradguard.analysis.entries import Entry
from gradguard.analysis.garbage import collected_at_once
from gradguard.analysis.running import BUDGETS, execute
from gradguard.project.files import Files
from gradguard.source.settings import Settings

from tests.analysis.support import ENVIRONMENT, internal_errors, line_of, program, project, squiggles

TORCH = Path(importlib.util.find_spec("torch").origin).parent
FAULT = "def faulty(x):\n    y = torch.sigmoid(x)\n    y += 1\n    return y\n"
SCRIPT = "w = torch.randn(4, requires_grad=True)\ny = w.exp()\n{}\ny += 1\ny.sum().backward()\n"

HUGE = [
    "n = 9 ** 9 ** 9",
    "n = 1 << 10 ** 12",
    "n = pow(7, 10 ** 12)",
    "s = 'ab' * 10 ** 12",
    "s = [w] * 10 ** 12",
    "s = list(range(10 ** 12))",
    "s = sum(range(10 ** 12))",
    "s = [i for i in range(10 ** 12)]",
    "s = f'{1:>100000000000}'",
    "s = '%100000000000d' % 1",
    "s = '{:100000000000}'.format(1)",
    "s = 'a'.ljust(10 ** 12)",
    "s = bytes(10 ** 12)",
    "import math\nn = math.factorial(10 ** 9)",
    "import itertools\ns = list(itertools.product(range(100), repeat=20))",
    "s = 'ab'\n" + "s = s + s\n" * 60,
    "s = [w]\n" + "s = s + s\n" * 60,
    "s = (1,)\n" + "s = (s, s)\n" * 60 + "t = {s: s == s, 'text': str(s)}",
    "n = 3\n" + "n = n * n\n" * 60,
    "s = []\ns.append(s)\nt = str(s), s == s, s in s",
    "import copy\ns = {}\ns['s'] = s\nt = copy.deepcopy(s)",
    "for i in range(10 ** 9):\n    for j in range(10 ** 9):\n        n = i * j",
    "def f(n):\n    return n if n < 2 else f(n - 1) + f(n - 2)\nf(90)",
    "def ones():\n    while True:\n        yield 1\nnext(ones())",
    "n = 0\n" + "".join(f"if undefined{i}:\n    n = n + {i}\n" for i in range(100)),
    "n = " + " + ".join(["w"] * 300),
]
UNUSUAL = [
    "async def f(a):\n    async with a as b:\n        async for c in b:\n            yield await c\nf(w)",
    "async def f(a):\n    return [b async for b in a]\nf(w)",
    "def f():\n    x = yield\n    return (yield from x)\ng = f()\ng.send(None)",
    "class M(type):\n    def __call__(cls, *a):\n        return super().__call__()\nclass A(metaclass=M): ...\nA(1)",
    "class A:\n    __slots__ = ()\n    def __init_subclass__(cls, **k): ...\nclass B(A, flag=1): ...\nB()",
    "class A(*undefined, **undefined):\n    def __new__(cls):\n        return super().__new__(cls)\nA().b.c[1]()",
    "A = type('A', (), {'b': lambda self: self})\nA().b().b",
    "a = b = c = [1, 2]\ndel a, b[0], c[:]",
    "a: int\nb: 'list[int]' = []\nassert b is not None, f'{b!r:>{3}} {w=}'",
    "a = {1, *[2]} | {i for i in 'ab'} - frozenset()\nb = 1j ** 0.5, b'a'[0], ..., ~True, 7 // -2",
    "a = w[..., None, ::-1, (0, 1), undefined]",
    "match undefined:\n    case int(a) | [a, *_] | {'k': a, **b} if a:\n        pass",
    "match w.dtype:\n    case torch.float32 | None as c:\n        pass",
    "try:\n    n = 1 / 0\nexcept (ZeroDivisionError, undefined) as error:\n    pass\nelse:\n    pass",
    "a = locals(), globals(), vars(), dir(w), eval('1'), id(w), hash(w), type(w).__name__",
    "def f(*, a=lambda *b, **c: (b, c)):\n    return a(*undefined, **undefined)\nf()",
    "with open('a') as f, undefined() as (a, b.c, d[0]):\n    pass",
]
# These raise when run, so nothing is asked of what follows them.
WRONG = [
    "a, b = 1, 2, 3",
    "a, b = None",
    "[][0]; {}['a']; ().a; None(); 1 + 'a'; int('a'); range(0, 1, 0); [1][::0]; {[]: 1}",
    "def f(a): ...\nf(); f(1, 2); f(b=1); f(1, a=1)",
    "class A(A): ...\nclass B: ...\nclass C(B): ...\nclass D(B, C): ...\nD()",
    "from .... import nothing\nsuper().f()",
    "torch.cat(); w.view(); w.add_(); nn.Linear()(); nn.Sequential(1)(w); w.backward(1, 2, 3, 4, 5); torch.no_grad(1)",
    "torch.optim.SGD().step(); torch.optim.Adam(1).step(2); torch.autograd.grad(); nn.Parameter().data = 1",
    "class A:\n    def __getattr__(self, name):\n        return self.other\nA().b",
    "isinstance(); len(); zip(1); getattr(w); sorted(None); max([]); dict(1); enumerate(); map(); next(iter([]))",
]


def short(code):
    return code[:40]


@pytest.mark.parametrize("code", HUGE + UNUSUAL, ids=short)
def test_the_fault_after_it_is_still_found(code, tmp_path):
    text = program(SCRIPT.format(code))
    found = squiggles(project(tmp_path, {"main.py": text}), tmp_path / "main.py")
    assert found == [("main.py", line_of(text, "y += 1"), "error", "saved-modified")]


@pytest.mark.parametrize("code", WRONG, ids=short)
def test_wrong_code_is_no_internal_error(code, tmp_path):
    for part in code.split("; "):
        report = project(tmp_path, {"main.py": program(SCRIPT.format(part))}).check(tmp_path / "main.py")
        assert report.runs
        assert not internal_errors(report), part


def test_a_budget_costs_one_entry_point_and_is_counted(tmp_path):
    calls = "".join(f"def f{i}(x):\n    return {' + '.join([f'f{i + 1}(x * 2)'] * 4)}\n" for i in range(14))
    text = program(f"{calls}def f14(x):\n    return x\ndef endless(x):\n    return f0(torch.exp(x)).add_(1)\n{FAULT}")
    first, second = (project(tmp_path, {"main.py": text}).check(tmp_path / "main.py") for _ in range(2))
    assert [run.name.rpartition(":")[2] for run in first.runs if run.budget_hit] == ["endless"]
    assert [finding.place.line for finding in first.findings] == [line_of(text, "y += 1")]
    assert first == second


def test_an_internal_error_costs_one_entry_point_and_is_counted(tmp_path, monkeypatch):
    run = entries.Start.run
    monkeypatch.setattr(entries.Start, "run", lambda start: 1 / 0 if start.entry.name == "broken" else run(start))
    text = program(FAULT + FAULT.replace("faulty", "broken").replace("+=", "-="))
    report = project(tmp_path, {"main.py": text}).check(tmp_path / "main.py")
    (error,) = internal_errors(report)
    assert "ZeroDivisionError" in error
    assert [finding.place.line for finding in report.findings] == [line_of(text, "y += 1")]


@pytest.mark.parametrize("folder", ["nn", "optim"])
def test_pytorchs_own_code_gives_no_internal_error(folder):
    workspace = Workspace(TORCH / folder, Settings(), ENVIRONMENT)
    reports = [workspace.check(path) for path in sorted((TORCH / folder).rglob("*.py"))]
    assert sum(len(report.runs) for report in reports) > 20
    assert [error for report in reports for error in internal_errors(report)] == []


STANDARD = "argparse asyncio/tasks collections/__init__ contextlib dataclasses enum fractions functools heapq"


@pytest.mark.parametrize("module", STANDARD.split())
def test_the_standard_library_gives_no_internal_error(module, tmp_path):
    """`check` would skip code that has no tensors, so each definition is run by hand."""
    path, files = tmp_path / "copied.py", Files(tmp_path, Settings(), ENVIRONMENT)
    files.set_text(path, (Path(sysconfig.get_path("stdlib")) / f"{module}.py").read_text("utf-8"))
    starts = [Entry(path, "script")]
    for name, unit in files.survey(path).units.items():
        starts += [Entry(path, "method", name, method) for method in unit.methods]
        starts.append(Entry(path, "class" if type(unit.node).__name__ == "ClassDef" else "function", name))
    runs = [execute(files, entry, lambda: None).run for entry in starts]
    assert len(runs) > 10
    assert [run.internal_error for run in runs if run.internal_error] == []


def test_the_analysis_does_not_import_torch(tmp_path):
    (tmp_path / "main.py").write_text(program(FAULT), encoding="utf-8")
    code = (
        "import sys\nfrom pathlib import Path\nfrom tests.analysis.support import project\n"
        "root = Path(sys.argv[1])\n"
        "print(len(project(root, {}).check(root / 'main.py').findings), 'torch' in sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, tmp_path], cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert done.stdout == "1 False\n", done.stderr


def test_tangled_conditions_end_no_run(tmp_path):
    tests = [f"t{i} = bool(x.max() > {i})" for i in range(12)]
    tangle = "if " + " or ".join(f"(t{i} and t{i + 6})" for i in range(6)) + ":"
    body = [*tests, tangle, *(f"    if t{i}: x.sum()" for i in range(12))] * 10
    lines = [*body, "out = x.exp()", "out += 1", "return out"]
    text = program("class Net(nn.Module):\n    def forward(self, x):\n" + "".join(f"        {it}\n" for it in lines))
    report = project(tmp_path, {"main.py": text}).check(tmp_path / "main.py")
    assert [run.budget_hit for run in report.runs] == [False]
    assert [(finding.place.line, finding.severity) for finding in report.findings] == [(line_of(text, "+="), "warning")]


def test_a_run_that_stops_in_an_inherited_method_names_a_line_of_its_own_file(tmp_path, monkeypatch):
    monkeypatch.setitem(BUDGETS, "class", 300)
    steps = "        x = x.exp()\n" * 400
    base = program("\n" + "#\n" * 50 + "class Base(nn.Module):\n    def forward(self, x):\n" + steps)
    child = program("""
        from base import Base
        class Child(Base):
            def __init__(self):
                super().__init__()
                self.act = nn.ReLU(inplace=True)
    """)
    report = project(tmp_path, {"base.py": base, "child.py": child}).check(tmp_path / "child.py")
    assert [(run.budget_hit, run.internal_error) for run in report.runs] == [(True, None)]


def test_a_check_leaves_no_tree_to_the_collector(tmp_path):
    workspace = project(tmp_path, {"main.py": program(FAULT)})
    with collected_at_once():
        assert workspace.check(tmp_path / "main.py").findings
        survey = weakref.ref(workspace._files.survey(tmp_path / "main.py"))
        workspace.changed_on_disk(tmp_path / "main.py")
        assert survey() is None
