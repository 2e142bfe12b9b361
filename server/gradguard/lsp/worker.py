"""The one thread that analyses. An urgent job interrupts a less urgent one, which starts again later."""

from __future__ import annotations

import itertools
import logging
import sys
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, TypeVar

from gradguard.analysis import Cancelled

T = TypeVar("T")
log = logging.getLogger(__name__)

# The interpreter recurses deeply. Windows takes sizes below 256 MiB only.
STACK_BYTES = (255 if sys.platform == "win32" else 256) * 2**20


class Priority(IntEnum):
    CHANGE = 0  # bring texts and settings up to date
    EDITED = 1
    HOVER = 2
    REQUEST = 3
    DEPENDANT = 4
    SCAN = 5
    IDLE = 6
    FORESIGHT = 7  # what a hover may ask for
    WORKSPACE = 8
    TIDY = 9


# Neither a parser nor the garbage collector can be interrupted, so what uses them much waits
# for a pause in typing.
SECONDS_AFTER_A_CHANGE = {Priority.IDLE: 0.5, Priority.FORESIGHT: 2.0, Priority.WORKSPACE: 0.5, Priority.TIDY: 10.0}


@dataclass
class Job:
    priority: Priority
    order: int
    key: Hashable
    work: Callable[[], Any]
    future: Future[Any] = field(default_factory=Future)

    @property
    def rank(self) -> tuple[int, int]:
        """The file that was edited last does not wait for another's launches."""
        return self.priority, -self.order if self.priority == Priority.EDITED else self.order


class Worker:
    def __init__(self) -> None:
        self._waiting: dict[Hashable, Job] = {}
        self._running: Job | None = None
        self._interrupted = False
        self._last_change = 0.0  # when it had been dealt with
        self._order = itertools.count()
        self._wake = threading.Condition()

    def start(self) -> None:
        usual = threading.stack_size(STACK_BYTES)
        threading.Thread(target=self._run, name="analysis", daemon=True).start()
        threading.stack_size(usual)

    def interrupted(self) -> bool:
        """For the running job to poll; it answers by raising Cancelled."""
        return self._interrupted

    def submit(self, priority: Priority, work: Callable[[], T], key: Hashable = None) -> Future[T]:
        """Replaces a waiting job of the same key. Cancelling the future interrupts the job."""
        with self._wake:
            order = next(self._order)
            job = Job(priority, order, order if key is None else key, work)
            if (replaced := self._waiting.get(job.key)) is not None:
                job.priority = min(priority, replaced.priority)
                replaced.future.cancel()
            self._waiting[job.key] = job
            if self._running is not None and priority < self._running.priority:
                self._interrupted = True
            job.future.add_done_callback(self._abandon)
            self._wake.notify()
        return job.future

    def _abandon(self, future: Future[Any]) -> None:
        with self._wake:
            if self._running is not None and self._running.future is future:
                self._interrupted = True

    def _run(self) -> None:
        while True:
            self._perform(self._next())

    def _next(self) -> Job:
        with self._wake:
            if self._running is not None and self._running.priority <= Priority.EDITED:
                self._last_change = time.monotonic()
            self._running = None
            while True:
                quiet = time.monotonic() - self._last_change
                waits = [(SECONDS_AFTER_A_CHANGE.get(job.priority, 0) - quiet, job) for job in self._waiting.values()]
                if due := [job for wait, job in waits if wait <= 0]:
                    job = min(due, key=lambda job: job.rank)
                    self._running, self._interrupted = self._waiting.pop(job.key), False
                    return job
                self._wake.wait(min((wait for wait, _ in waits), default=None))

    def _perform(self, job: Job) -> None:
        if job.future.cancelled():
            return
        with suppress(InvalidStateError):  # it was cancelled meanwhile
            try:
                result = job.work()
            except Cancelled:
                with self._wake:
                    newer = self._waiting.setdefault(job.key, job)
                    newer.priority = min(newer.priority, job.priority)
            except BaseException as error:  # libcst's native parser panics with a BaseException
                log.exception("A job failed; the server carries on")
                job.future.set_exception(error if isinstance(error, Exception) else RuntimeError(error))
            else:
                job.future.set_result(result)
