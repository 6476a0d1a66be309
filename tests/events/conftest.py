from contextlib import closing

import pytest

from agent.errors import InputError
from scripts.load.disk import Disk


@pytest.fixture
def disk(tmp_path):
    try:
        mounted = Disk(tmp_path / "disk")
    except InputError as error:
        pytest.skip(str(error))
    with closing(mounted):
        yield mounted


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    for name in ("CHECK_S", "FIRST_BACKOFF_S", "LONGEST_BACKOFF_S"):
        monkeypatch.setattr(f"agent.events.outbox.{name}", 0.04 if name == "LONGEST_BACKOFF_S" else 0.02)
    monkeypatch.setattr("agent.events.spool.WRITE_EVERY_S", 0.02)
    monkeypatch.setattr("agent.events.spool.RETRY_S", 0.02)
