"""Runs the daemon's pipeline over recordings and captures, on every core."""

import os
import stat
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from agent.engine import Engine
from agent.errors import InputError
from agent.ingest import recordings
from agent.ingest.capture import files
from agent.ingest.capture.calls import CallTracker
from agent.ingest.capture.network import LINKS
from agent.ingest.folders import files_in
from agent.ingest.source import OpenLeg
from agent.leg import Event, LegInfo
from agent.offline.backlog import Backlog

FILES_AHEAD = 256
"""How many results may wait behind a slow file, since they come out in order."""
FRAMES_PER_REPORT = 1000
CUT_SHORT_DATAGRAMS = 25
"""From this many on, the snap length has cost audio, and not just the end of some large datagram."""

Progress = Callable[[int], object]
"""Told of each further number of bytes read."""


@dataclass(frozen=True)
class Target:
    path: str
    """As it was given, to be the call id."""
    size: int = 0
    error: str | None = None


@dataclass
class Survey:
    targets: list[Target] = field(default_factory=list)
    passed_over: int = 0
    """Files in folders whose names are not those of recordings or captures."""


@dataclass(frozen=True)
class Result:
    """A damaged file has both an error and the events from before the damage."""

    path: str
    events: list[Event]
    error: str | None = None


def survey(paths: Iterable[str]) -> Survey:
    """The files to scan, once each: those named, and those in the folders named, hidden ones aside."""
    found = Survey()
    for path in paths:
        inside = list(_walk(path, found)) if Path(path).is_dir() else [_target(path)]
        found.targets += inside or [Target(path, error="the folder holds no recordings or captures")]
    found.targets = list(dict.fromkeys(found.targets))
    return found


def _walk(top: str, found: Survey) -> Iterator[Target]:
    errors: list[OSError] = []
    for path in files_in(top, errors.append):
        if Path(path).suffix.lower() in recordings.SUFFIXES or files.is_capture_name(Path(path).name):
            yield _target(path)
        else:
            found.passed_over += 1
    yield from (Target(error.filename, error=error.strerror) for error in errors)


def _target(path: str) -> Target:
    try:
        status = Path(path).stat()
    except OSError as error:
        return Target(path, error=error.strerror)
    return Target(path, status.st_size, None if stat.S_ISREG(status.st_mode) else "not a regular file")


def scan(
    targets: Iterable[Target], engine: Engine, progress: Progress = lambda _: None
) -> Generator[Result, None, None]:
    """One result per target, in their order."""
    cores, cancelled = len(os.sched_getaffinity(0)), threading.Event()
    with ThreadPoolExecutor(cores, "model") as workers, ThreadPoolExecutor(cores + 1, "read") as readers:
        pending: deque[Future[Result]] = deque()
        try:
            for target in targets:
                pending.append(readers.submit(_scan, target, Backlog(engine, workers, cancelled), progress))
                if len(pending) > FILES_AHEAD:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            cancelled.set()


def _scan(target: Target, backlog: Backlog, progress: Progress) -> Result:
    backlog.check()
    if target.error:
        return Result(target.path, [], target.error)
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
                _read_capture(target, file, backlog, reached)
            else:
                _read_recording(target, backlog, reached)
    except InputError as fault:
        error = str(fault)
    except OSError as fault:
        error = fault.strerror or str(fault)
    events = backlog.finish()
    reached(target.size)
    return Result(target.path, events, error)


def _read_recording(target: Target, backlog: Backlog, reached: Callable[[float], None]) -> None:
    with recordings.open_recording(Path(target.path)) as recording, ExitStack() as ends:
        legs: list[OpenLeg] = []
        seconds = 0.0
        for block in recording:
            for number in range(len(legs) + 1, len(block) + 1):
                details = {"source": "file"} | ({"channel": str(number)} if len(block) > 1 else {})
                info = LegInfo(f"{target.path}#{number}", target.path, recording.channel.codec, details)
                legs.append(backlog.open(info))
                ends.callback(legs[-1].end)
            for leg, audio in zip(legs, block, strict=True):
                leg.feed(audio)
            seconds += block[0].seconds
            reached(target.size * seconds / recording.seconds)


def _read_capture(target: Target, file: BinaryIO, backlog: Backlog, reached: Callable[[float], None]) -> None:
    tracker = CallTracker(backlog, target.path, {"source": "capture", "file": target.path}, target.path)
    links = set()
    try:
        for count, frame in enumerate(files.read_frames(file)):
            tracker.feed(frame)
            links.add(frame.link)
            if count % FRAMES_PER_REPORT == 0:
                reached(file.tell())
    finally:
        tracker.close()
    if links and links.isdisjoint(LINKS):
        raise InputError(f"link type {min(links)} is not supported: capture on Ethernet, or on `any`")
    if (cut_short := tracker.dissector.cut_short) >= CUT_SHORT_DATAGRAMS:
        raise InputError(f"{cut_short} packets were cut short by the snap length: capture with `-s 0`")
