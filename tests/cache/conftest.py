import pytest
from gradguard.analysis import outcomes
from gradguard.analysis.cache.store import Store

from tests.cache.support import keep_every_run, start


@pytest.fixture
def root(tmp_path, monkeypatch):
    keep_every_run(monkeypatch)
    return start(tmp_path.resolve() / "project")


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "cache")


@pytest.fixture
def ran(monkeypatch):
    """The entry points that the interpreter has run."""
    entries, execute = [], outcomes.execute

    def counted(files, entry, *rest, **named):
        entries.append(entry)
        return execute(files, entry, *rest, **named)

    monkeypatch.setattr(outcomes, "execute", counted)
    return entries
