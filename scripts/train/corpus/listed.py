"""Clips that a committed list names by GitHub repository and blob id."""

import logging
from collections import Counter
from pathlib import Path, PurePosixPath

from tqdm import tqdm

from . import audio
from .clones import Clones
from .store import UNKNOWN, Corpus, Row, Stage

log = logging.getLogger(__name__)

SOURCES = Path(__file__).with_name("sources.tsv")
FURTHER = Path(__file__).with_name("further_sources.tsv")

_ALIASES = {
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


def build(corpus: Corpus, clones: Clones, name: str, entries: list[Row]) -> Counter[str]:
    """Build one list, and count by source the entries that were missing or held no sound."""
    skipped: Counter[str] = Counter()
    with Stage(corpus, name) as stage:
        for entry in tqdm(entries, name, disable=None):
            if clip_key(entry) in stage:
                continue
            clips, rate = _clips(clones, entry)
            if not clips:
                skipped[entry["source"]] += 1
            row = {**entry, "speaker": speaker_id(entry), "rate": str(rate)}
            for index, clip in reversed(list(enumerate(clips))):  # clip 0 marks the entry as done
                stage.add(clip_key(entry, index), clip, row)
    log.info("%s: %d clips; skipped %d entries %s", name, len(stage), skipped.total(), dict(skipped))
    return skipped


def _clips(clones: Clones, entry: Row) -> tuple[list[audio.Samples], int]:
    data = clones.read(entry["repo"], entry["blob"])
    if data is None:
        return [], 0
    try:
        samples, rate = audio.decode(data, PurePosixPath(entry["file"]).suffix)
    except audio.Undecodable:
        return [], 0
    # A test recording counts once, and LibriSpeech is plentiful.
    single = entry["split"] == "test" or "librispeech" in entry["source"]
    return audio.cut(samples, most=1 if single else 3), rate
