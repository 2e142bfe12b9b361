"""Runs the analysis over many files, in this process or in several."""

from __future__ import annotations

import gc
import os
import signal
import threading
import traceback
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from gradguard.analysis import Report, Run, Workspace
from gradguard.cli.projects import Project
from gradguard.cli.windows import on_a_deep_stack

_FILES_PER_WORKER = 16  # with fewer, starting a process and parsing shared imports again costs more than it saves
_BATCHES_PER_WORKER = 8

Batch = tuple[int, int, int]  # a project's index, and a slice of its files


class WorkerDied(Exception):
    pass


class _Checker:
    """Keeps one project's workspace, and so its parsed files, from batch to batch."""

    def __init__(self, projects: Sequence[Project]) -> None:
        self._projects = projects
        self._open: tuple[int, Workspace] | None = None

    def reports(self, batch: Batch) -> Iterator[Report]:
        index, start, stop = batch
        if self._open is None or self._open[0] != index:
            self._open = index, self._projects[index].open()
        for path in self._projects[index].files[start:stop]:
            yield _check(self._open[1], path)


def all_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def relax_collector() -> None:
    """Syntax trees are millions of objects without cycles, which the default thresholds would scan over and over."""
    gc.set_threshold(100_000, 20, 100)


def reports(projects: Sequence[Project], jobs: int) -> Generator[Report]:
    """One for each file of each project, in order. Raises WorkerDied."""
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


def _in_parallel(projects: Sequence[Project], batches: list[Batch], workers: int) -> Iterator[Report]:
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


def _work(batch: Batch) -> list[Report]:
    return on_a_deep_stack(lambda: list(_checker.reports(batch)))
