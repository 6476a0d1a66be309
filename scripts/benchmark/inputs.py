"""Writes the commands' inputs, at any size."""

import itertools
import random
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta, timezone
from pathlib import Path

import soundfile
import soxr

from agent.engine import Engine
from agent.events.record import render, stamp
from agent.ingest.recordings import read_recording
from agent.ingest.recordings.survey import survey
from agent.media.audio import Samples
from agent.media.codecs.g711 import RATE
from agent.offline.cliplist import Clip
from agent.offline.scan import scan

LOG_DAYS = 30
TRUNKS = 20


def varied(clips: Sequence[Clip], spread: float = 0.08) -> Iterator[tuple[Clip, Samples]]:
    """The clips over and over, each time at another speed, so that no score can be reused."""
    rng = random.Random(0)
    for clip in itertools.cycle(clips):
        audio, speed = read_recording(clip.path)[0], 1 + rng.uniform(-spread, spread)
        samples = soxr.resample(audio.samples, audio.rate * speed, RATE)
        yield clip, samples * (0.5 / (abs(samples).max() + 1e-9))


def write_clips(folder: Path, clips: Sequence[Clip], count: int) -> Path:
    """G.711 recordings in `folder`. Returns their list, which lies beside it."""
    folder.mkdir()
    rows = ["path\tlabel\tspeaker"]
    for number, (clip, samples) in enumerate(itertools.islice(varied(clips), count)):
        soundfile.write(folder / f"{number}.wav", samples, RATE, "ULAW")
        rows.append(f"{folder.name}/{number}.wav\t{'spoof' if clip.spoof else 'bonafide'}\t{clip.speaker}")
    (listed := folder.with_suffix(".tsv")).write_text("\n".join(rows))
    return listed


def write_talk(path: Path, speech: Iterator[tuple[Clip, Samples]], seconds: int) -> None:
    with soundfile.SoundFile(path, "w", RATE, 1, "ULAW") as file:
        while left := seconds * RATE - file.frames:
            file.write(next(speech)[1][:left])


def write_log(path: Path, clips: Sequence[Clip], legs: int) -> None:
    """The events of a few clips, over and over, as a month of legs."""
    results = scan(survey(str(clip.path) for clip in clips[:10]).targets, Engine())
    stories, start = itertools.cycle([result.events for result in results]), datetime.now(timezone.utc)
    with path.open("w", encoding="utf-8") as file:
        for number, events in enumerate(itertools.islice(stories, legs)):
            about = {"leg": str(number), "call_id": f"call-{number}", "peer": f"192.0.2.{number % TRUNKS}"}
            when = start + timedelta(days=LOG_DAYS * number / legs)
            file.writelines(render(stamp(event | about, when)) + "\n" for event in events)
