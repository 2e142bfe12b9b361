import threading
import time

import pytest
from gradguard.analysis import Cancelled
from gradguard.lsp.worker import Priority, Worker


@pytest.fixture
def worker():
    worker = Worker()
    worker.start()
    return worker


def scan_until(worker, started, finished):
    def scan():
        started.set()
        while not finished.is_set():
            if worker.interrupted():
                raise Cancelled
            time.sleep(0.001)
        return "scanned"

    return scan


def test_a_hover_interrupts_a_scan_which_then_goes_on(worker):
    started, finished = threading.Event(), threading.Event()
    scan = worker.submit(Priority.SCAN, scan_until(worker, started, finished))
    assert started.wait(30)
    assert worker.submit(Priority.HOVER, scan.done).result(30) is False
    finished.set()
    assert scan.result(30) == "scanned"


def test_a_cancelled_request_stops_and_is_not_run_again(worker):
    started = threading.Event()
    request = worker.submit(Priority.HOVER, scan_until(worker, started, threading.Event()))
    assert started.wait(30)
    request.cancel()
    assert worker.submit(Priority.WORKSPACE, lambda: "next").result(30) == "next"


def test_urgent_jobs_go_first_and_a_newer_job_replaces_one_of_its_key():
    worker, ran = Worker(), []
    last = worker.submit(Priority.SCAN, lambda: ran.append("scan"))
    worker.submit(Priority.EDITED, lambda: ran.append("old"), "file")
    worker.submit(Priority.HOVER, lambda: ran.append("hover"))
    worker.submit(Priority.DEPENDANT, lambda: ran.append("new"), "file")
    worker.start()
    last.result(30)
    assert ran == ["new", "hover", "scan"]


def test_a_failure_costs_one_job(worker):
    assert isinstance(worker.submit(Priority.HOVER, lambda: 1 / 0).exception(30), ZeroDivisionError)
    assert worker.submit(Priority.HOVER, lambda: 1).result(30) == 1
