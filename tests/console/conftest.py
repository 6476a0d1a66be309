import re
from contextlib import closing
from dataclasses import replace

import pytest

from agent.console import accounts
from agent.console.app import create_app
from agent.console.context import Console
from agent.console.database import Database
from agent.settings import ConsoleSettings
from tests.console.events import PASSWORD, SECRET


@pytest.fixture
def quick_hash(monkeypatch):
    monkeypatch.setattr(accounts, "HASH", "scrypt:256:1:1")


@pytest.fixture
def console(request, tmp_path, quick_hash):
    """A test module's `SETTINGS` change the defaults."""
    settings = ConsoleSettings(database=tmp_path / "console.sqlite3", secrets=(SECRET,), timezone="UTC")
    with closing(Database(settings.database)) as database:
        accounts.Accounts(database).set_password("reviewer", PASSWORD, new=True)
        yield Console(replace(settings, **getattr(request.module, "SETTINGS", {})), database)


@pytest.fixture
def stranger(console):
    """A client that has not logged in. Its `submit` posts a form as a browser would, with the CSRF token."""
    client = create_app(console).test_client()

    def submit(path, **fields):
        token = re.search(r'name="csrf_token" value="(.*?)"', client.get("/login").text)[1]
        return client.post(path, data={"csrf_token": token, **fields})

    client.submit = submit
    return client


@pytest.fixture
def reviewer(stranger):
    assert stranger.submit("/login", name="reviewer", password=PASSWORD).status_code == 303
    return stranger
