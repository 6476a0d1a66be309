"""The agent, rsyslog and Kamailio, as processes that can be stopped and started."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from agent.demo.ports import HOST, free_port
from agent.errors import InputError
from agent.ingest.listener import Address
from agent.leg import Event

RECIPES = Path(__file__).parents[2] / "docs/pbx"
RSYSLOG = """
global(workDirectory="{folder}")
module(load="imtcp")
input(type="imtcp" address="127.0.0.1" port="{port}")
template(name="timed" type="string" string="%timegenerated:::date-rfc3339% %msg%\\n")
if $app-name == "ringtrue" then action(type="omfile" file="{folder}/received" template="timed")
"""


def wait_for(condition: Callable[[], object], patience_s: float = 60) -> bool:
    deadline = time.monotonic() + patience_s
    while not (met := bool(condition())) and time.monotonic() < deadline:
        time.sleep(0.2)
    return met


def lines(path: Path) -> list[str]:
    """Those that are whole."""
    return path.read_text().split("\n")[:-1] if path.exists() else []


class Program:
    def __init__(self, output: Path, name: str, *arguments: str | Path) -> None:
        found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
        if not found:
            raise InputError(f"this needs {name}: run scripts/setup --test")
        self._command, self._output = [found, *arguments], output

    def start(self) -> None:
        before = self._starts()
        with self._output.open("a") as output:
            self.process = subprocess.Popen(self._command, stdout=output)
        if not wait_for(lambda: self._starts() != before or not self.running) or not self.running:
            self.stop()
            raise InputError(f"{self._command[0]} did not start")

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        self.process.send_signal(how)
        self.process.wait()

    def _starts(self) -> object:
        """Something that changes when the program is up."""
        return self._output.with_suffix(".pid").exists()


class Rsyslog(Program):
    def __init__(self, folder: Path) -> None:
        self.port, self._received = free_port(), folder / "received"
        (settings := folder / "rsyslog.conf").write_text(RSYSLOG.format(folder=folder, port=self.port))
        super().__init__(
            folder / "rsyslog.out", "rsyslogd", "-n", "-f", settings, "-i", folder / "rsyslog.pid"
        )

    def events(self) -> list[Event]:
        """With the time at which each was `received`. A resent one is there again."""
        return [
            json.loads(text) | {"received": datetime.fromisoformat(when).timestamp()}
            for when, text in (line.split(" ", 1) for line in lines(self._received))
        ]


class Kamailio(Program):
    """With the configuration that the manual gives."""

    def __init__(self, folder: Path, agents: list[Address]) -> None:
        self.address = Address(HOST, free_port())
        (folder / "dispatcher.list").write_text("".join(f"1 sip:{agent}\n" for agent in agents))
        text = (RECIPES / "kamailio.cfg").read_text().replace("127.0.0.1:5060", str(self.address))
        (settings := folder / "kamailio.cfg").write_text(text.replace("/etc/kamailio", str(folder)))
        options = "-DD", "-E", "-n", "2", "-f", settings, "-Y", folder, "-P", folder / "kamailio.pid"
        super().__init__(folder / "kamailio.out", "kamailio", *options)


class Usage(NamedTuple):
    """Of a process and its children. The anonymous part of PSS does not move with what else is running."""

    pss_mb: float
    anonymous_mb: float
    descriptors: int
    cpu_s: float


class Agent(Program):
    """With default settings, but for its addresses."""

    def __init__(self, folder: Path, node: str, sources: list[str], syslog: Rsyslog) -> None:
        self.addresses = {source: Address(HOST, free_port()) for source in sources}
        tables = [
            '[mirror]\ninterface = "lo"' if source == "mirror" else f'[{source}]\nlisten = "{address}"'
            for source, address in self.addresses.items()
        ]
        tables += [
            f'[syslog]\nurl = "tcp://{HOST}:{syslog.port}"',
            f'[events]\nnode = "{node}"\nspool = "{node}"',
        ]
        (settings := folder / f"{node}.toml").write_text("\n".join(tables))
        ringtrue = str(Path(sys.executable).with_name("ringtrue"))
        super().__init__(folder / f"{node}.out", ringtrue, "run", "--config", settings)

    def events(self) -> list[Event]:
        """Those that it printed."""
        return [json.loads(line) for line in lines(self._output)]

    def usage(self) -> Usage:
        own = Path(f"/proc/{self.process.pid}")
        workers = self._ready()[-1]["sources"].get("sip", {}).get("pids", [])
        each = [_usage(folder) for folder in (own, *(own.with_name(str(pid)) for pid in workers))]
        return Usage(*map(sum, zip(*each, strict=True)))

    def _ready(self) -> list[Event]:
        return [json.loads(line) for line in lines(self._output) if line.startswith('{"event":"ready"')]

    def _starts(self) -> object:
        return len(self._ready())


def _usage(folder: Path) -> Usage:
    kib = {line.split()[0]: int(line.split()[1]) for line in lines(folder / "smaps_rollup")[1:]}
    ticks = sum(map(int, (folder / "stat").read_text().rpartition(")")[2].split()[11:13]))
    descriptors = len(list((folder / "fd").iterdir()))
    return Usage(
        kib["Pss:"] * 1024e-6, kib["Pss_Anon:"] * 1024e-6, descriptors, ticks / os.sysconf("SC_CLK_TCK")
    )
