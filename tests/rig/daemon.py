import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from agent.demo.ports import free_port
from agent.ingest.listener import Address
from tests.rig import wait_for
from tests.rig.rsyslog import Rsyslog

RINGTRUE = Path(sys.executable).with_name("ringtrue")


class Daemon:
    """`ringtrue run`, as a process, and the rsyslog that it reports to."""

    def __init__(self, rsyslog, sources, extra):
        self.syslog = rsyslog
        self.addresses = {name: Address("127.0.0.1", free_port()) for name in sources}
        tables = [f'[{name}]\nlisten = "{address}"' for name, address in self.addresses.items()]
        tables += [f'[syslog]\nurl = "{rsyslog.urls["tcp"]}"', "[pool]\nmax_wait_s = 120", extra]
        config, self.stdout = rsyslog.folder / "ringtrue.toml", rsyslog.folder / "stdout"
        config.write_text("\n".join(tables))
        with self.stdout.open("w") as stdout:
            self.process = subprocess.Popen([RINGTRUE, "run", "--config", config], stdout=stdout)

    def story(self, **fields):
        """A leg's answers and its end, once it has ended."""
        events = self.syslog.events(leg=self.syslog.first(event="leg_end", **fields)["leg"])
        return [event for event in events if event["event"] != "iss_flag"]


@contextmanager
def daemon(*sources, extra=""):
    with tempfile.TemporaryDirectory() as folder, Rsyslog(Path(folder)) as rsyslog:
        started = Daemon(rsyslog, sources, extra)
        try:
            wait_for(lambda: rsyslog.events(event="ready") or started.process.poll() is not None)
            assert started.process.returncode is None
            yield started
        finally:
            started.process.terminate()
            started.process.wait(60)
