"""Events on standard output, one a line."""

from agent.diagnostics import write_all
from agent.events.destination import Destination, Record


class Stdout(Destination):
    name = "stdout"
    max_bytes = 40_000
    """Under journald's limit for a line."""

    def send(self, record: Record) -> None:
        write_all(1, record.line.encode() + b"\n")
