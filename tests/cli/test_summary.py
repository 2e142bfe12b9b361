"""No input is meant to cause an internal error, so these run the command in-process on a faulty analysis."""

from collections import Counter

from gradguard.analysis import Report, Run, Workspace
from gradguard.cli import main, workers


def test_crashes_and_budgets_are_counted_and_cost_no_other_file(folder, monkeypatch, capsys):
    def check(self, path):
        if path.name == "a.py":
            raise KeyError("boom")
        return Report(runs=(Run("shared", budget_hit=True, unknowns=Counter({"call to `f`": 2})),))

    folder.write(dict.fromkeys(["a.py", "b.py", "c.py"], ""))
    monkeypatch.setattr(Workspace, "check", check)
    monkeypatch.setattr(workers, "relax_collector", lambda: None)
    assert main(["check", str(folder.path)]) == 0
    assert capsys.readouterr().err == (
        "Checked 3 files (2 entry points): no findings. 1 entry point cut short, 1 internal error (see --statistics).\n"
    )
    main(["check", "--statistics", str(folder.path)])
    statistics = capsys.readouterr().err
    assert "Budgets hit: 1\n  shared\nInternal errors: 1\n" in statistics
    assert "    KeyError: 'boom'\nUnknown values: 2\n        2  call to `f`\n" in statistics
