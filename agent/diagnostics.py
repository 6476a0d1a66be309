"""Messages for the admin, on standard error. Logging never waits, even if nothing reads them."""

import logging
import os
import queue
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import structlog
from structlog.typing import EventDict, WrappedLogger

WAITING_MESSAGES = 1000
MESSAGE_CHARACTERS = 2000
TRACEBACK_LINES = 60
FLUSH_S = 1.0

log = logging.getLogger(__name__)


def write_all(descriptor: int, data: bytes) -> None:
    """Not through sys.stdout or sys.stderr: a write that is stuck there holds a lock needed for exit."""
    while data:
        data = data[os.write(descriptor, data) :]


def _render(logger: WrappedLogger, method: str, entry: EventDict) -> str:
    """A caller's text may be in a message, so control characters are escaped and tracebacks indented."""
    traceback = entry.get("exception", "").splitlines()[-TRACEBACK_LINES:]
    lines = [f"ringtrue: {entry['event']}", *(f"    {line}" for line in traceback)]
    return "".join(printable(line[:MESSAGE_CHARACTERS]) + "\n" for line in lines)


def printable(text: str, keep: str = "") -> str:
    """With each control character, other than those in `keep`, written as its escape sequence."""
    return "".join(each if each.isprintable() or each in keep else ascii(each)[1:-1] for each in text)


class _BackgroundHandler(logging.Handler):
    """A thread of its own does the writing. Messages that find its queue full are only counted."""

    def __init__(self) -> None:
        super().__init__()
        self._waiting: queue.Queue[str | threading.Event] = queue.Queue(WAITING_MESSAGES)
        self._lost = 0
        threading.Thread(target=self._write, name="diagnostics", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        notice = f"ringtrue: {self._lost} messages could not be written\n" if self._lost else ""
        try:
            self._waiting.put_nowait(notice + self.format(record))
            self._lost = 0
        except Exception:  # A full queue, or a message that cannot be formatted.
            self._lost += 1

    def drain(self) -> None:
        with suppress(queue.Full):
            self._waiting.put(drained := threading.Event(), timeout=FLUSH_S)
            drained.wait(FLUSH_S)

    def _write(self) -> None:
        while isinstance(item := self._waiting.get(), str):
            with suppress(OSError):
                write_all(2, item.encode())
        item.set()


@contextmanager
def to_stderr() -> Iterator[None]:
    """Take over what any module or library logs, Python's warnings, and threads' uncaught exceptions."""
    handler = _BackgroundHandler()
    processors = [structlog.processors.format_exc_info, _render]
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processors=processors))  # type: ignore[arg-type]
    hooks = threading.excepthook, sys.unraisablehook
    threading.excepthook = lambda failure: log.error("a thread failed", exc_info=failure.exc_value)
    sys.unraisablehook = lambda failure: log.error("a clean-up failed", exc_info=failure.exc_value)
    logging.captureWarnings(True)
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
        logging.captureWarnings(False)
        threading.excepthook, sys.unraisablehook = hooks
        handler.drain()
