"""Runs the daemon's pipeline over recordings and captures, on every core."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from agent.engine import Engine
from agent.errors import InputError
from agent.events.record import Fields
from agent.ingest import recordings
from agent.ingest.capture import files
from agent.ingest.capture.reader import read_capture
from agent.ingest.duplex import Duplex
from agent.ingest.recordings.survey import Target
from agent.offline import playback
from agent.offline.backlog import Backlog
from agent.offline.dates import dated

FILES_AHEAD = 256
"""How many files may wait behind a slow one, since their results come out in order."""

Progress = Callable[[int], object]
"""Told of each further number of bytes read."""


@dataclass(frozen=True)
class ScanResult:
    """One leg's events, or else what was wrong with a file, after the legs from before the damage.

    A leg whose analysis failed has both.
    """

    path: str
    events: list[Fields]
    error: str | None = None


def scan(
    targets: Iterable[Target], engine: Engine, progress: Progress = lambda _: None, channel: int | None = None
) -> Generator[ScanResult, None, None]:
    """The targets' results, in their order. A file without legs has one, with no events.

    `channel` chooses one channel of each recording, counted from 1.
    """
    cores = len(os.sched_getaffinity(0))
    with ThreadPoolExecutor(cores, "model") as workers, ThreadPoolExecutor(cores + 1, "read") as readers:
        pending: deque[_Job] = deque()
        try:
            for target in targets:
                pending.append(_Job(target, Backlog(engine, workers), readers, progress, channel))
                if len(pending) > FILES_AHEAD:
                    yield from pending[0].results()
                    pending.popleft()
            while pending:
                yield from pending[0].results()
                pending.popleft()
        finally:
            for job in pending:
                job.cancel()


class _Job:
    """One file, which is read on another thread."""

    def __init__(
        self, target: Target, backlog: Backlog, readers: Executor, progress: Progress, channel: int | None
    ) -> None:
        self._path, self._backlog = target.path, backlog
        self._reading = readers.submit(_read, target, backlog, progress, channel)
        self._reading.add_done_callback(lambda _: backlog.close())

    def results(self) -> Iterator[ScanResult]:
        events = None
        for events in self._backlog.legs():
            yield ScanResult(self._path, dated(self._path, events), playback.failure_of(events))
        if (error := self._reading.result()) or not events:
            yield ScanResult(self._path, [], error)

    def cancel(self) -> None:
        self._backlog.fail(CancelledError())


def _read(target: Target, backlog: Backlog, progress: Progress, channel: int | None) -> str | None:
    """Returns what was wrong with the file."""
    backlog.check()
    if target.error:
        return target.error
    done, error = 0, None

    def reached(position: float) -> None:
        nonlocal done
        backlog.check()
        step = min(round(position), target.size) - done
        done += step
        progress(step)

    try:
        with Path(target.path).open("rb") as file:
            if files.is_capture(file.peek(4)) or files.is_capture_name(Path(target.path).name):
                read_capture(file, Duplex(backlog.open), target.path, reached)
            else:
                _read_recording(target, backlog, reached, channel)
    except InputError as fault:
        error = str(fault)
    except OSError as fault:
        error = fault.strerror or str(fault)
    except CancelledError:
        raise
    except Exception as fault:  # One odd file must not cost the rest of an archive.
        error = f"it could not be read: {fault!r}"
    reached(target.size)
    return error


def _read_recording(
    target: Target, backlog: Backlog, reached: Callable[[float], None], channel: int | None
) -> None:
    with recordings.open_recording(Path(target.path)) as recording:
        for seconds in accumulate(playback.feed_channels(recording, target.path, backlog.open, channel)):
            reached(target.size * seconds / recording.seconds)
