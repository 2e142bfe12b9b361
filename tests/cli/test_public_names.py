"""What docs/usage.md calls public keeps its name. Add to these lists, and never take from them."""

import inspect
import json
from pathlib import Path

import gradguard
import pytest
from gradguard.rules import RULES
from gradguard.source.settings import KEYS

from tests.cli.support import BUG

FLAGS = {
    "check": """--select --extend-select --ignore --exclude --force-exclude --report-unused --stdin-filename --python
        --launch --no-cache --baseline --no-baseline --update-baseline --fix --unsafe-fixes --diff --format
        --output-format --statistics --exit-zero -j --jobs {text,concise,json,sarif,github}""",
    "why": "--format --output-format --python --launch --no-cache",
    "coverage": "--format --output-format --fail-under --python --launch --no-cache",
    "explain": "RULE",
    "run": "--silent-writes -m",
    "clean": "--help",
    "server": "--stdio",
}
RULE_NAMES = """argument-write forbidden-view freed-graph inference-tensor invalid-syntax leaf-write out-argument
    overlap rnn-reflatten saved-modified silent-write stale-graph unused-suppression"""
SETTINGS = "select extend-select ignore severity per-file-ignores exclude source-roots torch-version device launches"
PLACE = {"path", "cell", "line", "column", "end_line", "end_column"}
EDITOR_COMMANDS = "checkWorkspace explainError explainTerminalError restart showLog"
EDITOR_SETTINGS = "python serverPython diagnosticMode codeLens inlayHints trace.server"


@pytest.mark.parametrize("command", FLAGS)
def test_flags(command, folder):
    words = {word.strip(",") for word in folder.run(command, "--help").stdout.split()}
    assert set(FLAGS[command].split()) <= words


def test_rules_and_settings():
    assert set(RULE_NAMES.split()) <= set(RULES)
    assert {*SETTINGS.split(), "baseline"} <= set(KEYS)


def test_json_keys(folder):
    folder.write({"bug.py": BUG})
    (finding,) = folder.findings()
    assert {"rule", "severity", "message", "related", *PLACE} <= finding.keys()
    assert {"role", "message", *PLACE} <= finding["related"][0].keys()


def test_exports():
    assert {"__version__", "watch"} <= set(gradguard.__all__)
    assert inspect.signature(gradguard.watch).parameters["silent_writes"].default is False


def test_the_extensions_commands_and_settings():
    offered = json.loads((Path(__file__).parents[2] / "package.json").read_text("utf-8"))["contributes"]
    assert {f"gradguard.{name}" for name in EDITOR_COMMANDS.split()} <= {it["command"] for it in offered["commands"]}
    assert {f"gradguard.{name}" for name in EDITOR_SETTINGS.split()} <= offered["configuration"]["properties"].keys()
