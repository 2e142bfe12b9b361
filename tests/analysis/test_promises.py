"""The findings and hovers that tests/corpus/promises asks for.

benchmarks/scorers/score_promises.py describes the files, and also runs the fixed programs in PyTorch.
"""

import json
import shutil

import pytest
from gradguard.analysis import Workspace
from gradguard.analysis.policy import apply_policy
from gradguard.rules import RULES
from gradguard.rules.insight import insight_hover
from gradguard.source.environment import Environment
from gradguard.source.settings import load_settings

from benchmarks.cases import CORPUS
from tests.analysis.support import internal_errors

CAUSES = ("write", "cause", "carried")
KNOWN_FAILURES = {}


def expecting(name):
    reason = KNOWN_FAILURES.get(name)
    return pytest.param(name, marks=[pytest.mark.xfail(reason=reason)] * bool(reason))


def is_called_safe(workspace, path, line, column):
    insight = workspace.inspect(workspace.root / path, line, column)
    return insight is not None and "is safe" in insight_hover(insight, lambda place: ("here", ""))


@pytest.mark.parametrize("name", [expecting(path.name) for path in sorted((CORPUS / "promises").iterdir())])
def test_a_promise_is_kept(name, tmp_path_factory):
    root = shutil.copytree(CORPUS / "promises" / name, tmp_path_factory.mktemp("p") / "project")
    promise = json.loads((root / "promise.json").read_text("utf-8"))
    (root / "promise.json").unlink()
    if "torch" in promise:
        (root / "pyproject.toml").write_text(f'[tool.gradguard]\ntorch-version = "{promise["torch"]}"\n')
    settings = load_settings(root, RULES)
    workspace = Workspace(root, settings, Environment(None, settings.torch_version))
    reports = [workspace.check(path) for path in sorted(root.rglob("*.py"))]
    assert not any(map(internal_errors, reports))

    findings = apply_policy((it for report in reports for it in report.findings), settings, workspace.source)
    alarms = [finding for finding in findings if finding.severity != "information"]
    assert not (promise.get("quiet") and alarms)
    assert not (promise.get("no_error") and any(finding.severity == "error" for finding in alarms))
    marked = [
        [place.path.relative_to(root).as_posix(), place.line]
        for finding in alarms
        if promise.get("rule") in (None, finding.rule)
        for place in (finding.place, *(other.place for other in finding.related if other.role in CAUSES))
    ]
    assert "squiggle" not in promise or any(place in marked for place in promise["squiggle"])
    assert all(is_called_safe(workspace, *at) for at in promise.get("safe", []))
    assert not any(is_called_safe(workspace, *at) for at in promise.get("not_safe", []))
