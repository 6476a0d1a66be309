"""Events on standard output, one a line."""

from dataclasses import dataclass

from agent.diagnostics import write_all
from agent.events.destination import Destination, Record


@dataclass(frozen=True)
class StdoutSettings:
    """The [stdout] table."""

    enabled: bool = True


class Stdout(Destination):
    name = "stdout"
    max_bytes = 40_000
    """Under journald's limit for a line."""

    def send(self, record: Record) -> None:
        write_all(1, record.line.encode() + b"\n")
