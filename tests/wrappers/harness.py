"""Programs whose comments say what is found, and PyTorch's own verdict on them.

A line that ends in `# error: stale-graph` must get that finding, and no other line may get an error or a warning.
"""

import re
import textwrap

import torch
from gradguard.analysis import Workspace
from gradguard.source.environment import Environment
from gradguard.source.settings import Settings

HEADER = "import torch\nfrom torch import nn\n"
ERRORS = {
    "modified by an inplace operation": {"saved-modified", "stale-graph"},
    "a second time": {"freed-graph"},
    "leaf Variable": {"leaf-write"},
    "is a view and": {"forbidden-view"},
    "nference tensor": {"inference-tensor"},
}
_MARK = re.compile(r"# (error|warning): ([a-z-]+)$")


def program(*parts):
    return HEADER + "".join(map(textwrap.dedent, parts))


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")


def alarms(root, files, environment=None, opened="main.py"):
    write(root, files)
    report = Workspace(root, Settings(), environment or Environment()).check(root / opened)
    assert report.error is None
    assert not any(run.internal_error or run.budget_hit for run in report.runs), report.runs
    return {
        (finding.place.path.relative_to(root).as_posix(), finding.place.line, finding.severity, finding.rule)
        for finding in report.findings
        if finding.severity != "information"
    }


def marked(files):
    return {
        (name, number, *mark.groups())
        for name, text in files.items()
        for number, line in enumerate(text.splitlines(), 1)
        if (mark := _MARK.search(line))
    }


def assert_marks(root, files, **options):
    files = {"main.py": files} if isinstance(files, str) else files
    found, expected = alarms(root, files, **options), marked(files)
    assert found == expected, f"missed: {expected - found}; false alarms: {found - expected}"


def raised(text):
    """The rules that could explain the error that PyTorch raises; none if the program runs."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    try:
        exec(compile(text, "main.py", "exec"), {"__name__": "__main__"})
    except RuntimeError as error:
        for words, rules in ERRORS.items():
            if words in str(error):
                return rules
        raise
    return set()


def assert_confirmed(text):
    """PyTorch fails as the marks say. It does not notice a silent write."""
    loud, rules = {rule for *_, rule in marked({"": text})} - {"silent-write"}, raised(text)
    assert loud & rules if loud else not rules, f"marked: {loud}; PyTorch: {rules}"


def disagreements(root, programs):
    """Of programs that carry no marks, those on which the analysis and PyTorch differ."""
    found = {}
    for number, (name, text) in enumerate(programs.items()):
        actual = raised(text)
        reported = {rule for *_, rule in alarms(root / str(number), {"main.py": text})}
        if not (reported & actual if actual else not reported):
            found[name] = f"PyTorch: {sorted(actual)}; found: {sorted(reported)}"
    return found
