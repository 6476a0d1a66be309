"""Events on standard output, one a line."""

import os
from dataclasses import dataclass

from agent.events.destination import Destination, Record


@dataclass(frozen=True)
class StdoutSettings:
    """The [stdout] table."""

    enabled: bool = True


class Stdout(Destination):
    name = "stdout"

    def send(self, record: Record) -> None:
        # Not through sys.stdout: a write that is stuck there holds a lock that the interpreter needs to exit.
        data = record.line.encode() + b"\n"
        while data:
            data = data[os.write(1, data) :]
