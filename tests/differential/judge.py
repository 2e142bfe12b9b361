"""What real PyTorch says of a program, what gradguard says, and how the two compare."""

import ast
import random
import warnings
from dataclasses import dataclass
from pathlib import Path

import torch
from gradguard.analysis import Workspace
from gradguard.source.environment import Environment
from gradguard.source.settings import Settings

KINDS = {
    "modified by an inplace operation": "saved-modified",
    "leaf Variable that requires grad": "leaf-write",
    "is a view and": "forbidden-view",
    "view was created in": "forbidden-view",
    "backward through the graph a second time": "freed-graph",
    "refers to a single memory location": "overlap",
    "refer to a single memory location": "overlap",
    "functions with out=": "out-argument",
    "nference tensor": "inference-tensor",
    "does not require grad and does not have a grad_fn": "cut-graph",
    "can't optimize a non-leaf": "non-leaf",
    "The .grad attribute of a Tensor that is not a leaf": "non-leaf",
    "appears to not have been used in the graph": "unused-input",
    "One of the differentiated Tensors does not require grad": "unused-input",
    "optimizer got an empty parameter list": "lost-gradient",
}
RUNS, UNRELATED = "runs", "unrelated"
DISAGREEMENTS = ("internal-error", "false-error", "missed", "false-warning", "found-as-another-rule")
OTHER_PATHS = 12
_ENVIRONMENT = Environment()


def kind_of(error, warned=()):
    """For the `.grad` of a tensor that is no leaf PyTorch only warns. Python then fails on the None."""
    said = str(warned[-1].message if warned and "NoneType" in str(error) else error)
    return next((kind for text, kind in KINDS.items() if text in said), UNRELATED)


def raises_nothing(finding):
    """PyTorch cannot judge these by running the program, so they are neither finds nor false alarms."""
    breach = finding.story and finding.story.breach
    return finding.rule == "silent-write" or bool(breach and breach.effect != "raises")


def kind_of_rule(rule):
    """PyTorch has one message for a stepped weight and for any other saved tensor."""
    return "saved-modified" if rule == "stale-graph" else rule


def torch_verdict(program, **variables):
    """RUNS, UNRELATED or the kind of autograd error, and the error's first line."""
    torch.set_num_threads(1)
    torch.default_generator.manual_seed(0)
    try:
        with warnings.catch_warnings(record=True) as warned, torch.enable_grad():
            warnings.simplefilter("always")
            exec(compile(program, "main.py", "exec"), {"__name__": "__main__", **variables})
    except Exception as error:
        return kind_of(error, warned), f"{type(error).__name__}: {error}".partition("\n")[0]
    return RUNS, ""


def fails_on_other_data(text):
    """Whether it breaks autograd when its tests on data come out otherwise."""
    tree = ast.parse(text)
    branches = [node for node in ast.walk(tree) if isinstance(node, ast.If) and _reads_data(node.test)]
    for branch in branches:
        branch.test = ast.Call(ast.Name("decide", ast.Load()), [branch.test], [])
    ast.fix_missing_locations(tree)
    coin = random.Random(0)
    deciders = [lambda _: True, lambda _: False] + [lambda _: coin.random() < 0.5] * OTHER_PATHS
    return bool(branches) and any(torch_verdict(tree, decide=decide)[0] not in (RUNS, UNRELATED) for decide in deciders)


def _reads_data(test):
    return any(isinstance(node, ast.Attribute) and node.attr in ("sum", "item", "any") for node in ast.walk(test))


def analyse(text):
    workspace, path = Workspace(None, Settings(), _ENVIRONMENT), Path("main.py").absolute()
    workspace.set_text(path, text)
    return workspace.check(path)


@dataclass(frozen=True)
class Comparison:
    kind: str
    message: str
    outcome: str
    findings: tuple = ()


def compare(text):
    kind, message = torch_verdict(text)
    if kind == UNRELATED:
        return Comparison(kind, message, "discarded")
    report = analyse(text)
    findings = tuple(finding for finding in report.findings if not raises_nothing(finding))
    alarms = [finding for finding in findings if finding.severity != "information"]
    if crash := next((run.internal_error for run in report.runs if run.internal_error), None):
        return Comparison(kind, crash, "internal-error", findings)
    if kind != RUNS:
        same_kind = any(kind_of_rule(finding.rule) == kind for finding in alarms)
        outcome = "found" if same_kind else "found-as-another-rule" if alarms else "missed"
    elif any(finding.severity == "error" for finding in alarms):
        outcome = "false-error"
    elif alarms:
        outcome = _sort_of_warning(text, alarms)
    else:
        outcome = "quiet"
    return Comparison(kind, message, outcome, findings)


def _sort_of_warning(text, alarms):
    if all(any(assumption.kind == "entry" for assumption in finding.story.assumptions) for finding in alarms):
        return "warning-for-other-callers"
    return "warning-for-other-data" if fails_on_other_data(text) else "false-warning"
