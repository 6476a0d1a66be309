"""The agent, rsyslog and Kamailio, as processes that can be stopped and started."""

import json
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from agent.addresses import Address
from agent.demo.ports import HOST, free_port
from agent.errors import InputError
from agent.events.record import Fields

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
        time.sleep(0.02)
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
        self.journal: Path | None = None
        """A pipe that takes its standard output and error, in place of the file and the terminal."""

    def start(self) -> None:
        before = self._starts()
        with (self.journal or self._output).open("a") as output:
            self.process = subprocess.Popen(
                self._command, stdout=output, stderr=output if self.journal else None
            )
        if not wait_for(lambda: self._starts() != before or not self.running) or not self.running:
            self.stop()
            raise InputError(f"{self._command[0]} did not start")

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        self.process.send_signal(how)
        self.process.wait()
        self._output.with_suffix(".pid").unlink(missing_ok=True)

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

    def events(self) -> list[Fields]:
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

    def _starts(self) -> object:
        """It writes its pid before it listens."""
        return f"0100007F:{self.address.port:04X} 00000000:0000" in Path("/proc/net/udp").read_text()


class Usage(NamedTuple):
    """Of a process and its children. The anonymous part of PSS does not move with what else is running."""

    pss_mb: float
    rss_mb: float
    anonymous_mb: float
    descriptors: int


class Agent(Program):
    """With default settings, but for its addresses and any further `tables` of TOML."""

    def __init__(
        self,
        folder: Path,
        node: str,
        sources: Sequence[str],
        syslog: str,
        tables: str = "",
        sip_workers: int = 1,
        spool: Path | None = None,
    ) -> None:
        self.addresses = {source: Address(HOST, free_port(sip_workers)) for source in sources}
        for source, address in self.addresses.items():
            keys = {"mirror": 'interface = "lo"', "sip": f'listen = "{address}"\nworkers = {sip_workers}'}
            tables += f"\n[{source}]\n" + keys.get(source, f'listen = "{address}"')
        tables += f'\n[syslog]\nurl = "{syslog}"\n[events]\nnode = "{node}"\nspool = "{spool or node}"'
        (settings := folder / f"{node}.toml").write_text(tables)
        ringtrue = str(Path(sys.executable).with_name("ringtrue"))
        super().__init__(folder / f"{node}.out", ringtrue, "run", "--config", settings)

    def events(self, name: str = "") -> list[Fields]:
        """Those that it printed, or those of one name."""
        start = f'{{"event":"{name}"' if name else "{"
        return [json.loads(line) for line in lines(self._output) if line.startswith(start)]

    def usage(self) -> Usage:
        return Usage(*map(sum, zip(*map(_usage, self._pids()), strict=True)))

    def cpu_s(self) -> float:
        """By each process's CPU clock, whose number is the one that clock_getcpuclockid(3) gives."""
        return sum(time.clock_gettime(~pid << 3 | 2) for pid in self._pids())

    def _pids(self) -> list[int]:
        return [self.process.pid, *self.events("ready")[-1]["sources"].get("sip", {}).get("pids", [])]

    def _starts(self) -> object:
        return len(self.events("ready"))


def _usage(pid: int) -> Usage:
    folder = Path(f"/proc/{pid}")
    mb = {line.split()[0]: int(line.split()[1]) * 1024e-6 for line in lines(folder / "smaps_rollup")[1:]}
    return Usage(mb["Pss:"], mb["Rss:"], mb["Pss_Anon:"], len(list((folder / "fd").iterdir())))
