import json
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from unittest import mock

from jsonschema import Draft202012Validator

from agent.addresses import Address
from agent.demo.ports import free_port
from tests.rig import wait_for
from tests.rig.rsyslog import Rsyslog

RINGTRUE = Path(sys.executable).with_name("ringtrue")
SCHEMA = Draft202012Validator(json.loads((Path(__file__).parents[2] / "docs/events.schema.json").read_text()))


def get(address, path):
    with closing(HTTPConnection(*address, timeout=60)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()


class Daemon:
    """`ringtrue run`, as a process with a home of its own, and the rsyslog that it reports to."""

    def __init__(self, rsyslog, sources, extra):
        self.syslog = rsyslog
        self.addresses = {name: Address("127.0.0.1", free_port()) for name in sources}
        tables = [f'[{name}]\nlisten = "{address}"' for name, address in self.addresses.items()]
        tables += [f'[syslog]\nurl = "{rsyslog.urls["tcp"]}"', "[pool]\nmax_wait_s = 120", extra]
        self.config, self.stdout = rsyslog.folder / "ringtrue.toml", rsyslog.folder / "stdout"
        self.stderr = None
        self.config.write_text("\n".join(tables))

    def start(self):
        before = {event["id"] for event in self.syslog.events(event="ready")}
        with self.stdout.open("a") as stdout, mock.patch.dict("os.environ", HOME=str(self.syslog.folder)):
            self.process = subprocess.Popen(
                [RINGTRUE, "run", "--config", self.config], stdout=stdout, stderr=self.stderr
            )
        wait_for(
            lambda: (
                {event["id"] for event in self.syslog.events(event="ready")} - before
                or self.process.poll() is not None
            )
        )
        assert self.process.returncode is None

    def get(self, path):
        return get(self.addresses["metrics"], path)

    def story(self, **fields):
        """A leg's answers and its end, once it has ended."""
        events = self.syslog.events(leg=self.syslog.first(event="leg_end", **fields)["leg"])
        return [event for event in events if event["event"] != "iss_flag"]

    def spooled(self, shelf):
        (path,) = self.syslog.folder.rglob("spool.sqlite3")
        with closing(sqlite3.connect(path)) as database:
            return [text for (text,) in database.execute("SELECT text FROM kept WHERE shelf = ?", [shelf])]


@contextmanager
def daemon(*sources, extra=""):
    """Afterwards, every event that it gave must fit the published schema."""
    with tempfile.TemporaryDirectory() as folder, Rsyslog(Path(folder)) as rsyslog:
        running = Daemon(rsyslog, sources, extra)
        try:
            running.start()
            yield running
        finally:
            running.process.terminate()
            running.process.wait(60)
        for line in running.stdout.read_text().splitlines():
            SCHEMA.validate(json.loads(line))
