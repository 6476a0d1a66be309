"""Makes a voiceprint from recordings, and changes the store one whole step at a time."""

import fcntl
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from agent.decide import voiceprints
from agent.decide.voiceprints import Voiceprint, unit
from agent.detect.bundle import Bundle
from agent.detect.window import STEP_ENDS
from agent.errors import InputError
from agent.ingest.recordings import open_recording
from agent.media.audio import RATE, Samples
from agent.media.frontend import levelled

FEWEST_CLIP_S = 1.0
FEWEST_S = 6.0
MOST_CLIP_S = 120.0
"""Speech past this in one recording is not read."""
AGREEMENT = 0.4
"""The least similarity between a clip and the others."""
MOST_NAME = 100


def speech_of(bundle: Bundle, path: Path, channel: int | None) -> Samples:
    """`channel` counts from 1. It may be left out where all channels are the same."""
    front_end, pieces, size = bundle.front_end(), [], 0
    try:
        with open_recording(path) as recording:
            if not 1 <= (1 if channel is None else channel) <= recording.channels:
                raise InputError(f"there is no channel {channel}")
            for block in recording:
                if channel is None and any(np.any(other.samples != block[0].samples) for other in block[1:]):
                    raise InputError(
                        f"it has {len(block)} different channels: choose one with --audio-channel"
                    )
                pieces.append(front_end.feed(block[(channel or 1) - 1]))
                if (size := size + len(pieces[-1])) >= MOST_CLIP_S * RATE:
                    break
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return np.concatenate([*pieces, front_end.flush()])


def embeddings(bundle: Bundle, speech: Samples) -> Samples:
    """One for each stretch of about a window, which is what a leg gives."""
    if bundle.speaker is None:
        raise InputError("the bundle has no speaker model")
    stretches = np.array_split(speech, max(round(len(speech) / STEP_ENDS[-1]), 1))
    return np.concatenate([bundle.speaker(levelled(stretch)[None])[0] for stretch in stretches])


def check_agreement(parts: Mapping[str, Samples]) -> None:
    """Each part's voice against that of all the others."""
    sums = {name: rows.sum(axis=0) for name, rows in parts.items()}
    total = np.sum(list(sums.values()), axis=0)
    likeness = {name: float(unit(own) @ unit(total - own)) for name, own in sums.items()}
    if odd := [f"{name} ({value:.2f})" for name, value in likeness.items() if value < AGREEMENT]:
        raise InputError(f"these do not sound like the rest (similarity under {AGREEMENT}): {', '.join(odd)}")


def voiceprint(bundle: Bundle, speeches: Mapping[str, Samples]) -> Voiceprint:
    """`speeches` holds each recording's speech, by its name."""
    seconds = {name: len(speech) / RATE for name, speech in speeches.items()}
    if short := [f"{name} ({value:.1f} s)" for name, value in seconds.items() if value < FEWEST_CLIP_S]:
        raise InputError(f"these hold under {FEWEST_CLIP_S:g} s of speech: {', '.join(short)}")
    if (total := sum(seconds.values())) < FEWEST_S:
        held = ", ".join(f"{name} ({value:.1f} s)" for name, value in seconds.items())
        raise InputError(f"too little speech: a voiceprint needs {FEWEST_S:g} s, and there is only {held}")
    parts = {name: embeddings(bundle, speech) for name, speech in speeches.items()}
    rows = np.concatenate(list(parts.values()))
    if len(parts) == 1:
        [name], half = parts, len(rows) // 2
        parts = {f"the first half of {name}": rows[:half], "its second half": rows[half:]}
    check_agreement(parts)
    mean = unit(rows.mean(axis=0)).astype(float).round(5)
    return Voiceprint(bundle.checksums["speaker"], round(total, 1), tuple(mean.tolist()))


def checked_name(name: str) -> str:
    if not (name := " ".join(name.split())) or len(name) > MOST_NAME or not name.isprintable():
        raise InputError(f"a name needs 1 to {MOST_NAME} printable characters")
    return name


@contextmanager
def changing(store: Path) -> Iterator[dict[str, Voiceprint]]:
    """Yield the voiceprints to change. One change runs at a time, so none is lost."""
    store.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = os.open(store.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        prints = voiceprints.load(store) if store.exists() else {}
        yield prints
        voiceprints.save(store, prints)
    finally:
        os.close(folder)
