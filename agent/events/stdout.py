"""Events on standard output, one a line."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class StdoutSettings:
    """The [stdout] table."""

    enabled: bool = True


class Stdout:
    name = "stdout"

    def send(self, level: str, time: str, kind: str, line: str) -> None:
        # Not through sys.stdout: a write that is stuck there holds a lock that the interpreter needs to exit.
        data = line.encode() + b"\n"
        while data:
            data = data[os.write(1, data) :]

    def close(self) -> None:
        """Standard output stays open."""
