"""Clips that a committed list names by GitHub repository and blob id."""

import logging
from collections import Counter
from contextlib import suppress
from pathlib import Path, PurePosixPath

import numpy as np
from tqdm import tqdm

from . import activity, audio
from .clones import Clones
from .store import DESCRIBED_COLUMNS, UNKNOWN, Corpus, Row, Stage

log = logging.getLogger(__name__)

SOURCES = Path(__file__).with_name("sources.tsv")
FURTHER = Path(__file__).with_name("further_sources.tsv")
MORE = Path(__file__).with_name("more_sources.tsv")

CALLS = ("telephone", "agent")
"""The kinds of recording that are whole calls, and mostly pauses."""
LONGEST_CALL_S = 900.0
CLIPS_OF_A_CALL = 6

_ALIASES = {
    "": UNKNOWN,
    "unknown": UNKNOWN,
    "LJ": "lj",
    "tortoise_lj": "lj",
    "larynx_ljspeech": "lj",
    "tortoise_pat2": "tortoise_pat",
    "tortoise_angelina": "tortoise_angie",
    "tortoise_grace_train": "tortoise_train_grace",
}


def speaker_id(entry: Row) -> str:
    """The one name that a voice has in every source."""
    name = entry["speaker"]
    return f"libri_{name}" if entry["source"] == "librispeech" else _ALIASES.get(name, name)


def clip_key(entry: Row, index: int = 0) -> str:
    return f"{entry['source']}/{entry['blob'][:12]}-{index}"


def whole_call(path: str) -> str:
    """Where the recording that a test call's clip was cut from is kept."""
    return f"calls/{path}"


def build(corpus: Corpus, clones: Clones, name: str, entries: list[Row]) -> Counter[str]:
    """Build one list, and count by source the entries that were missing or held no sound."""
    skipped: Counter[str] = Counter()
    with Stage(corpus, name, DESCRIBED_COLUMNS) as stage:
        for entry in tqdm(entries, name, disable=None):
            if clip_key(entry) in stage:
                continue
            samples, rate = _recording(clones, entry)
            clips = _clips(samples, entry)
            if clips and entry.get("kind") in CALLS and entry["split"] == "test":
                corpus.save(whole_call(f"{name}/{clip_key(entry)}.flac"), samples)
            if not clips:
                skipped[entry["source"]] += 1
            row = {**entry, "speaker": speaker_id(entry), "rate": str(rate)}
            for index, clip in reversed(list(enumerate(clips))):  # clip 0 marks the entry as done
                stage.add(clip_key(entry, index), clip, row)
    log.info("%s: %d clips; skipped %d entries %s", name, len(stage), skipped.total(), dict(skipped))
    return skipped


def _recording(clones: Clones, entry: Row) -> tuple[audio.Samples, int]:
    """No samples where the file is missing, or is not audio."""
    data = clones.read(entry["repo"], entry["blob"])
    most_s = LONGEST_CALL_S if entry.get("kind") in CALLS else 60.0
    channel = int(entry["channel"]) if "channel" in entry else None
    with suppress(audio.Undecodable):
        if data:
            return audio.decode(data, PurePosixPath(entry["file"]).suffix, most_s, channel)
    return np.zeros(0, np.float32), 0


def _clips(samples: audio.Samples, entry: Row) -> list[audio.Samples]:
    most = 3
    if entry.get("kind") in CALLS and len(samples):
        spoken = activity.spoken(audio.resample(samples, audio.RATE, activity.NARROW_RATE))
        samples, most = samples[np.resize(spoken.repeat(2), len(samples))], CLIPS_OF_A_CALL
    # A test recording counts once, and LibriSpeech is plentiful.
    single = entry["split"] == "test" or "librispeech" in entry["source"]
    return audio.cut(samples, most=1 if single else most)
