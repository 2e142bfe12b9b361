"""`gradguard check`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TextIO

from gradguard.analysis.baseline import BaselineError
from gradguard.cli import CLEAN, COULD_NOT_RUN, FINDINGS, formats, summary, text, workers
from gradguard.cli.baselines import Baselines
from gradguard.cli.outcome import Outcome, analyse
from gradguard.cli.project_flags import (
    UsageError,
    add_project_flags,
    check_python,
    chosen_store,
    named_python,
    project_settings,
)
from gradguard.cli.projects import Project, ProjectFinder, absolute
from gradguard.cli.sources import Sources
from gradguard.cli.terminal import Paint, complain, short_path
from gradguard.rules import RULES
from gradguard.rules.finding import Finding
from gradguard.source.settings import Settings, SettingsError, parse_settings

_FOR_PEOPLE = {"text": text.full, "concise": text.concise}
_FOR_PROGRAMS = {"json": formats.as_json, "sarif": formats.as_sarif, "github": formats.as_github}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="files, folders, or - for standard input (default: .)")

    add = parser.add_argument_group("what to check").add_argument
    add("--select", type=_list, action="extend", metavar="RULES", help="report only these rules, comma-separated")
    add("--extend-select", type=_list, action="extend", metavar="RULES", help="report these rules too")
    add("--ignore", type=_list, action="extend", metavar="RULES", help="do not report these rules")
    add("--exclude", type=_list, action="extend", metavar="PATTERNS", help="leave out these files and folders too")
    add("--force-exclude", action="store_true", help="leave out excluded files even when they are named")
    add("--report-unused", action="store_true", help="report `# gradguard: ignore` comments that hide nothing")
    add("--stdin-filename", metavar="PATH", help="the file that standard input stands for")
    add_project_flags(add)

    group = parser.add_argument_group("baseline")
    add = group.add_mutually_exclusive_group().add_argument
    add("--baseline", type=absolute, metavar="FILE", help="report only the findings that this file does not hold")
    add("--no-baseline", action="store_true", help="report every finding, whatever the setting `baseline` says")
    group.add_argument("--update-baseline", action="store_true", help="accept today's findings: write them to the file")

    add = parser.add_argument_group("fixes").add_argument
    add("--fix", action="store_true", help="apply the fixes that leave values and gradients as they are")
    add("--unsafe-fixes", action="store_true", help="with --fix or --diff: also those that change training")
    add("--diff", action="store_true", help="print the fixes as a patch and change no file")

    add = parser.add_argument_group("output").add_argument
    add("--format", "--output-format", choices=[*_FOR_PEOPLE, *_FOR_PROGRAMS], default="text", help="default: text")
    add("--statistics", action="store_true", help="list what was analysed, cut short and unknown")
    add("--exit-zero", action="store_true", help="exit with 0 even if there are findings")
    add("-j", "--jobs", type=_positive, metavar="N", help="the most processes to use (default: one for each core)")


def main(args: argparse.Namespace) -> int:
    workers.relax_collector()
    try:
        return _Command(args).run()
    except (UsageError, SettingsError, BaselineError, workers.WorkerDied) as error:
        complain(str(error))
        return COULD_NOT_RUN


class _Command:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.sources = args, Sources()
        self.finder = ProjectFinder(
            partial(_settings, args),
            named_python(args.python),
            force_exclude=args.force_exclude,
            store=chosen_store(args),
        )
        self.piped: tuple[Path, bytes] | None = None  # standard input, and the file that it stands for

    def run(self) -> int:
        args = self.args
        if args.unsafe_fixes and not (args.fix or args.diff):
            raise UsageError("--unsafe-fixes needs --fix or --diff")
        if args.update_baseline and (args.fix or args.diff or args.no_baseline or self._reads_standard_input):
            raise UsageError("--update-baseline cannot go with --fix, --diff, --no-baseline or standard input")
        projects = self._projects()
        self.baselines = Baselines(projects, update=args.update_baseline, report_unused=args.report_unused)
        outcome = self._analyse(projects)
        if args.fix or args.diff:
            return self._fix(projects, outcome)
        self._show(outcome.findings, sys.stdout)
        return self._close(outcome, failing=outcome.has_alarms)

    def _fix(self, projects: Sequence[Project], outcome: Outcome) -> int:
        from gradguard.cli import fixing  # loads libcst

        plan = fixing.plan(projects, outcome, self.piped, self.baselines.by_file, unsafe=self.args.unsafe_fixes)
        if self.args.diff:
            sys.stdout.buffer.write(plan.patch())
        else:
            if self.piped:
                fixed = plan.changes[0].after if plan.changes else self.piped[1]
                sys.stdout.buffer.write(fixed)
                projects = self._pipe(self.piped[0], fixed)
            else:
                fixing.clear_temporaries(projects)
                plan.write()
                self.sources = Sources()
            if plan.changes:
                outcome = self._analyse(projects)
            # Standard output may have taken the code.
            self._show(outcome.findings, sys.stderr if self.piped else sys.stdout)
        outcome.runs |= {run.name: run for run in plan.crashes}
        outcome.unfixed = plan.refused
        if plan.left_out:
            sys.stdout.flush()
            fixes = "1 fix that changes" if plan.left_out == 1 else f"{plan.left_out:,} fixes that change"
            print(f"Left out {fixes} training (see --diff --unsafe-fixes).", file=sys.stderr)
        return self._close(outcome, failing=bool(plan.changes) if self.args.diff else outcome.has_alarms)

    @property
    def _reads_standard_input(self) -> bool:
        return "-" in self.args.paths or bool(self.args.stdin_filename)

    def _projects(self) -> list[Project]:
        paths, name = self.args.paths, self.args.stdin_filename
        if not self._reads_standard_input:
            return self.finder.find([absolute(path) for path in paths or ["."]])
        if paths not in ([], ["-"]):
            raise UsageError("standard input cannot be checked together with other paths")
        return self._pipe(absolute(name or "-"), sys.stdin.buffer.read())

    def _pipe(self, path: Path, data: bytes) -> list[Project]:
        self.piped = path, data
        project = self.finder.project_of(path)
        if self.finder.leaves_out(path, project):
            return []
        return [replace(project, files=[path], texts={path: self.sources.supply(path, data)})]

    def _analyse(self, projects: Sequence[Project]) -> Outcome:
        check_python(self.args, projects)
        jobs = self.args.jobs or workers.all_cores()
        outcome = analyse(projects, self.sources, jobs=jobs, report_unused=self.args.report_unused)
        outcome.refused |= self.finder.unreadable
        self.baselines.apply(outcome, self.sources)
        return outcome

    def _show(self, findings: Sequence[Finding], stream: TextIO) -> None:
        if self.args.format in _FOR_PEOPLE:
            stream.write(_FOR_PEOPLE[self.args.format](findings, self.sources, Paint(stream)))
        else:
            stream.write(_FOR_PROGRAMS[self.args.format](findings, self.sources))

    def _close(self, outcome: Outcome, *, failing: bool) -> int:
        sys.stdout.flush()
        for path, cause in sorted((outcome.refused | outcome.unfixed).items()):
            complain(f"{short_path(path)}: {cause}")
        for complaint in dict.fromkeys(it for run in outcome.runs.values() for it in (*run.complaints, *run.malformed)):
            complain(complaint)
        if self.args.statistics:
            print(summary.statistics(outcome), file=sys.stderr)
        print(summary.closing_line(outcome, with_statistics=self.args.statistics), file=sys.stderr)
        if outcome.refused:
            return COULD_NOT_RUN
        return FINDINGS if failing and not self.args.exit_zero else CLEAN


def _settings(args: argparse.Namespace, root: Path) -> Settings:
    written = project_settings(args, root)
    written = replace(written, baseline=None if args.no_baseline else args.baseline or written.baseline)
    keys = ("select", "extend-select", "ignore", "exclude")
    flags = {key: value for key in keys if (value := getattr(args, key.replace("-", "_"))) is not None}
    given = parse_settings(flags, RULES, Settings(folder=written.folder))
    # As in ruff, --select starts afresh, the other flags add to the file's lists, and a flag outweighs the file.
    if given.select is not None:
        written = replace(written, select=given.select, extend_select=frozenset(), ignore=frozenset())
    return replace(
        written,
        extend_select=written.extend_select | given.extend_select,
        ignore=(written.ignore - given.extend_select) | given.ignore,
        exclude=written.exclude + given.exclude,
    )


def _list(value: str) -> list[str]:
    return [item.strip() for item in value.split(",") if item.strip()]


def _positive(value: str) -> int:
    if not value.isdecimal() or int(value) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number, 1 or more, not {value!r}")
    return int(value)
