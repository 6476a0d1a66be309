"""Stands in for journald behind a program's standard output and error, and can stop reading them."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


class Journal:
    """What is written to `pipe` is copied to the file."""

    def __init__(self, file: Path) -> None:
        self.pipe = file.with_suffix(".pipe")
        os.mkfifo(self.pipe)
        self._reader = os.open(self.pipe, os.O_RDWR)  # As a writer too, it never sees the end.
        self._reading, self._closing = threading.Event(), False
        self._reading.set()
        self._thread = threading.Thread(target=self._copy, args=(file,))
        self._thread.start()

    @contextmanager
    def blocked(self) -> Iterator[None]:
        self._reading.clear()
        self._fill()
        try:
            yield
        finally:
            self._reading.set()

    def close(self) -> None:
        self._closing = True
        self._fill()  # This wakes the thread.
        self._thread.join()
        os.close(self._reader)

    def _fill(self) -> None:
        """With empty lines, and twice, since a read that had begun makes room once more."""
        writer = os.open(self.pipe, os.O_WRONLY | os.O_NONBLOCK)
        for _ in range(2):
            with suppress(BlockingIOError):
                while True:
                    os.write(writer, b"\n" * 4096)
            threading.Event().wait(0.1)
        os.close(writer)

    def _copy(self, file: Path) -> None:
        with file.open("ab", buffering=0) as copy, open(self._reader, "rb", closefd=False) as lines:
            for line in lines:
                self._reading.wait()
                if self._closing:
                    return
                if line != b"\n":
                    copy.write(line)
