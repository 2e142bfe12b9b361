import textwrap

from gradguard.analysis import Workspace
from gradguard.source.environment import Environment
from gradguard.source.settings import Settings

HEADER = "import torch\nfrom torch import nn\n"
ENVIRONMENT = Environment()


def program(body):
    return HEADER + textwrap.dedent(body).lstrip("\n")


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")


def project(root, files, environment=ENVIRONMENT):
    write(root, files)
    return Workspace(root, Settings(), environment)


def internal_errors(report):
    return [run.internal_error for run in report.runs if run.internal_error]


def squiggles(workspace, path, **options):
    """(file name, line, severity, rule) of each finding."""
    report = workspace.check(path, **options)
    assert report.error is None
    assert not internal_errors(report)
    return [(f.place.path.name, f.place.line, f.severity, f.rule) for f in report.findings]


def line_of(text, code):
    (number,) = (number for number, line in enumerate(text.splitlines(), 1) if code in line)
    return number
