"""The time and peak memory of each command, run as a user would run it."""

import resource
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from agent.errors import InputError
from agent.media.audio import Samples
from agent.offline.cliplist import Clip
from agent.offline.sheets import Sheet
from scripts.benchmark import captures, inputs

SAMPLE_S = 0.1
RINGTRUE = Path(sys.executable).with_name("ringtrue")

Words = list[str | Path]


class Case(NamedTuple):
    command: str
    unit: str
    sizes: tuple[int, int]
    """A small one, and ten times the usual."""
    prepare: Callable[[Path, Sequence[Clip], int], Words]
    """Writes an input of some size at a path, and gives the command's arguments."""


def _genuine(clips: Sequence[Clip]) -> list[Clip]:
    return [clip for clip in clips if not clip.spoof]


def _one_voice(clips: Sequence[Clip]) -> Iterator[tuple[Clip, Samples]]:
    """That of the genuine speaker with the most clips."""
    speakers = defaultdict(list)
    for clip in _genuine(clips):
        speakers[clip.speaker or str(clip.path)].append(clip)
    return inputs.varied(max(speakers.values(), key=len), spread=0.01)


def _clips(path: Path, clips: Sequence[Clip], count: int) -> Words:
    inputs.write_clips(path, clips, count)
    return [path]


def _recording(path: Path, clips: Sequence[Clip], minutes: int) -> Words:
    """Of one genuine voice, as nearly all calls are."""
    inputs.write_talk(path.with_suffix(".wav"), _one_voice(clips), 60 * minutes)
    return [path.with_suffix(".wav")]


def _capture(path: Path, clips: Sequence[Clip], megabytes: int) -> Words:
    captures.write_capture(path, [clip.path for clip in clips], megabytes * 10**6)
    return [path]


def _own_calls(path: Path, clips: Sequence[Clip], count: int) -> Words:
    return [*_clips(path, _genuine(clips), count), "--out", "tables.json", "--false-alarms", "10%"]


def _calibration_list(path: Path, clips: Sequence[Clip], count: int) -> Words:
    return [inputs.write_clips(path, clips, count), "--out", "tables.json", "--channel", "pcmu"]


def _evaluation_list(path: Path, clips: Sequence[Clip], count: int) -> Words:
    return [inputs.write_clips(path, clips, count), "--html", "report.html"]


def _whole_calls(path: Path, clips: Sequence[Clip], count: int) -> Words:
    """Speakers are made up by copying, for a list that has too few."""
    people = [replace(clip, speaker=str(n % 2)) for n, clip in enumerate(_genuine(clips)[:1] * 6)]
    listed = inputs.write_clips(path, [*people, *(clip for clip in clips if clip.spoof)], 6 + 8 * count)
    return [listed, "--whole-calls", str(count)]


def _reports(path: Path, clips: Sequence[Clip], count: int) -> Words:
    return [*_clips(path, clips, count), "--html", "report.html", "--csv", "report.csv"]


def _prompts(path: Path, clips: Sequence[Clip], minutes: int) -> Words:
    path.mkdir()
    speech = inputs.varied(clips)
    for number in range(6 * minutes):
        inputs.write_talk(path / f"{number}.wav", speech, 10)
    return ["add", path, "--store", "prompts.json"]


def _console_log(path: Path, clips: Sequence[Clip], legs: int) -> Words:
    inputs.write_log(path, clips, legs)
    path.with_suffix(".toml").write_text('database = "console.db"')
    return ["import", path, "--config", path.with_suffix(".toml")]


def _enrollment(path: Path, clips: Sequence[Clip], count: int) -> Words:
    path.mkdir()
    speech = _one_voice(clips)
    for number in range(count):
        inputs.write_talk(path / f"{number}.wav", speech, 30)
    return ["add", "name", path, "--store", "enrollments.json"]


def _log(path: Path, clips: Sequence[Clip], legs: int) -> Words:
    inputs.write_log(path, clips, legs)
    return [path, "--html", "report.html"]


CASES = (
    Case("scan", "clips", (1, 5000), _clips),
    Case("scan", "minutes in one recording", (12, 120), _recording),
    Case("scan", "MB in one capture", (30, 1000), _capture),
    Case("scan", "clips, with reports", (10, 2000), _reports),
    Case("calibrate", "genuine clips in a folder", (30, 3000), _own_calls),
    Case("calibrate", "labelled clips", (50, 1000), _calibration_list),
    Case("evaluate", "labelled clips", (30, 1000), _evaluation_list),
    Case("evaluate", "whole calls of each kind", (1, 40), _whole_calls),
    Case("prompts", "minutes of prompts", (1, 59), _prompts),
    Case("enroll", "recordings of 30 s", (1, 30), _enrollment),
    Case("audit", "legs in a log", (100, 500_000), _log),
    Case("console", "legs in a log", (100, 100_000), _console_log),
)


def measure(clips: Sequence[Clip], large: bool, cases: Sequence[Case] = CASES) -> Iterator[Sheet]:
    for index, title in enumerate(["small inputs", "ten times their usual inputs"][: 1 + large]):
        rows = []
        for case in cases:
            with TemporaryDirectory() as folder:
                words = case.prepare(Path(folder, "input"), clips, case.sizes[index])
                figures = _run([RINGTRUE, case.command, *words], Path(folder))
            rows.append([case.command, f"{case.unit}: {case.sizes[index]:,}", *figures])
        note = f"Memory is the summed RSS of the command's processes, read every {SAMPLE_S} s."
        yield Sheet(f"Commands on {title}", ["", "Input", "Seconds", "CPU seconds", "Peak MB"], rows, note)


def _run(words: Words, folder: Path) -> list[str]:
    with (folder / "errors").open("w+") as errors:
        began, cpu_s, peak_mb = time.monotonic(), _children_cpu_s(), 0.0
        with subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL, stderr=errors) as process:
            while process.poll() is None:
                with suppress(FileNotFoundError, ProcessLookupError):  # One of them has just ended.
                    peak_mb = max(peak_mb, _resident_mb(process.pid))
                with suppress(subprocess.TimeoutExpired):
                    process.wait(SAMPLE_S)
        if process.returncode:
            errors.seek(0)
            raise InputError(f"{words[1]} failed: {errors.read()}")
    return [f"{time.monotonic() - began:.1f}", f"{_children_cpu_s() - cpu_s:.1f}", f"{peak_mb:.0f}"]


def _resident_mb(pid: int) -> float:
    """With its children's."""
    folder = Path(f"/proc/{pid}")
    children = [int(child) for task in folder.glob("task/*/children") for child in task.read_text().split()]
    pages = int((folder / "statm").read_text().split()[1])
    return pages * resource.getpagesize() / 1e6 + sum(map(_resident_mb, children))


def _children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
