"""Runs the analysis over many files, in this process or in several."""

from __future__ import annotations

import gc
import os
import signal
import threading
import traceback
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

from gradguard.analysis import Report, Run, Workspace
from gradguard.analysis.cache.facts import Facts, merge
from gradguard.cli.projects import Project
from gradguard.cli.windows import on_a_deep_stack

_FILES_PER_WORKER = 16  # with fewer, starting a process and parsing shared imports again costs more than it saves
_BATCHES_PER_WORKER = 8

Batch = tuple[int, int, int]  # a project's index, and a slice of its files
Checked = tuple[Report, Facts]  # the facts of all of a project's files together are what each report rests on


class WorkerDied(Exception):
    pass


class _Checker:
    """Keeps one project's workspace, and so its parsed files, from batch to batch."""

    def __init__(self, projects: Sequence[Project]) -> None:
        self._projects = projects
        self._open: tuple[int, Workspace] | None = None

    def reports(self, batch: Batch) -> Iterator[Checked]:
        index, start, stop = batch
        if self._open is None or self._open[0] != index:
            self._open = index, self._projects[index].open()
        for path in self._projects[index].files[start:stop]:
            facts: Facts = {}
            with self._open[1].noting(facts):
                report = _check(self._open[1], path)
            yield report, facts


def all_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def relax_collector() -> None:
    """Syntax trees are millions of objects without cycles, which the default thresholds would scan over and over."""
    gc.set_threshold(100_000, 20, 100)


def reports(projects: Sequence[Project], jobs: int) -> Generator[Report]:
    """One for each file of each project, in order. Raises WorkerDied."""
    kept = [_kept_reports(project) for project in projects]
    with closing(_checked([each for each, known in zip(projects, kept, strict=True) if not known], jobs)) as fresh:
        for project, known in zip(projects, kept, strict=True):
            yield from known or _keeping(project, fresh)


def _kept_reports(project: Project) -> list[Report] | None:
    cache = None if project.texts else project.open().cache
    return cache.get(project.files) if cache else None


def _keeping(project: Project, fresh: Iterator[Checked]) -> Iterator[Report]:
    cache, made, facts = None if project.texts else project.open().cache, [], Facts()
    for report, more in islice(fresh, len(project.files)):
        if cache:
            made.append(report)
            merge(facts, more)
            is_sound = len(made) == len(project.files) and not any(run.internal_error for it in made for run in it.runs)
            if is_sound:
                cache.put(project.files, facts, made)
        yield report


def _checked(projects: Sequence[Project], jobs: int) -> Generator[Checked]:
    total = sum(len(project.files) for project in projects)
    # 61 is the most that a pool can wait for on Windows.
    workers = max(1, min(jobs, total // _FILES_PER_WORKER, 61))
    size = 1 + total // (workers * _BATCHES_PER_WORKER)
    # Neighbouring files import the same modules, so a batch is contiguous.
    batches = [
        (index, start, start + size)
        for index, project in enumerate(projects)
        for start in range(0, len(project.files), size)
    ]
    if workers > 1:
        yield from _in_parallel(projects, batches, workers)
    else:
        checker = _Checker(projects)
        for batch in batches:
            yield from checker.reports(batch)


def _check(workspace: Workspace, path: Path) -> Report:
    try:
        report = workspace.check(path)
    except Exception:
        return Report(runs=(Run(str(path), internal_error=traceback.format_exc()),))
    # Stories are large, and only hovers and fixes read them.
    return replace(report, findings=tuple(replace(finding, story=None) for finding in report.findings))


def _in_parallel(projects: Sequence[Project], batches: list[Batch], workers: int) -> Iterator[Checked]:
    import multiprocessing
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

    pool = ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(projects,))
    try:
        for future in [pool.submit(_work, batch) for batch in batches]:
            yield from future.result()
    except BrokenExecutor:
        raise WorkerDied("a worker process was killed, perhaps for lack of memory; try fewer --jobs") from None
    finally:
        # After Ctrl-C, waiting for the batches under way could take long.
        for child in multiprocessing.active_children():
            child.terminate()
        pool.shutdown()


_checker = _Checker(())  # in a worker process


def _start_worker(projects: Sequence[Project]) -> None:
    global _checker
    _checker = _Checker(projects)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_follow_parent, daemon=True).start()
    relax_collector()


def _follow_parent() -> None:
    """A pool's workers would wait forever for a parent that was killed."""
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work(batch: Batch) -> list[Checked]:
    return on_a_deep_stack(lambda: list(_checker.reports(batch)))
