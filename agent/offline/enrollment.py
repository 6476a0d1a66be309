"""Makes a voiceprint from recordings of one person."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from agent.decide.voiceprints import Voiceprint, unit
from agent.detect.bundle import Bundle
from agent.detect.window import step_ends
from agent.errors import InputError
from agent.ingest.recordings import open_recording
from agent.media.audio import Audio, Samples
from agent.media.frontend import levelled
from agent.offline.diarization import has_two_voices
from agent.offline.trials import main_speech

FEWEST_CLIP_S = 1.0
FEWEST_S = 6.0
MOST_CLIP_S = 120.0
"""Speech past this in one recording is not read."""
AGREEMENT = 0.4
"""The least similarity between a clip and the others."""
BASELINE_WINDOWS = 30


def one_channel(path: Path, channel: int | None) -> Iterator[Audio]:
    """`channel` counts from 1. It may be left out where all channels are the same."""
    try:
        with open_recording(path) as recording:
            if not 1 <= (1 if channel is None else channel) <= recording.channels:
                raise InputError(f"there is no channel {channel}")
            for block in recording:
                if channel is None and any(np.any(other.samples != block[0].samples) for other in block[1:]):
                    raise InputError(
                        f"it has {len(block)} different channels: choose one with --audio-channel"
                    )
                yield block[(channel or 1) - 1]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def speech_of(bundle: Bundle, path: Path, channel: int | None) -> Samples:
    """The speech of a recording that must hold one person."""
    speech = main_speech(bundle, one_channel(path, channel), MOST_CLIP_S)
    if has_two_voices(bundle, speech):
        raise InputError(f"{path} seems to hold more than one person: use a recording of this person alone")
    return speech


def windows(bundle: Bundle, speech: Samples) -> list[Samples]:
    """Levelled stretches of equal length, none longer than the window that the detectors take."""
    count = len(speech) // step_ends(bundle.rate)[-1] + 1
    return [levelled(stretch) for stretch in np.array_split(speech, count)]


def baseline(bundle: Bundle, stretches: list[Samples]) -> dict[str, float]:
    sample = stretches[:: len(stretches) // BASELINE_WINDOWS + 1]
    return {
        bundle.checksums[name]: round(float(np.mean([detector.start()(each) for each in sample])), 4)
        for name, detector in bundle.detectors.items()
    }


def check_agreement(parts: Mapping[str, Samples]) -> None:
    """Each part's voice against that of all the others."""
    sums = {name: rows.sum(axis=0) for name, rows in parts.items()}
    total = np.sum(list(sums.values()), axis=0)
    likeness = {name: float(unit(own) @ unit(total - own)) for name, own in sums.items()}
    if odd := [f"{name} ({value:.2f})" for name, value in likeness.items() if value < AGREEMENT]:
        raise InputError(f"these do not sound like the rest (similarity under {AGREEMENT}): {', '.join(odd)}")


def voiceprint(bundle: Bundle, speeches: Mapping[str, Samples], *, scored: bool = False) -> Voiceprint:
    """`speeches` holds each recording's speech, by its name. If `scored`, the voiceprint has a baseline."""
    if bundle.speaker is None:
        raise InputError("the bundle has no speaker model")
    seconds = {name: len(speech) / bundle.rate for name, speech in speeches.items()}
    if short := [f"{name} ({value:.1f} s)" for name, value in seconds.items() if value < FEWEST_CLIP_S]:
        raise InputError(f"these hold under {FEWEST_CLIP_S:g} s of speech: {', '.join(short)}")
    if (total := sum(seconds.values())) < FEWEST_S:
        held = ", ".join(f"{name} ({value:.1f} s)" for name, value in seconds.items())
        raise InputError(f"too little speech: a voiceprint needs {FEWEST_S:g} s, and there is only {held}")
    stretches = {name: windows(bundle, speech) for name, speech in speeches.items()}
    parts = {name: np.array([bundle.embed(each) for each in own]) for name, own in stretches.items()}
    rows = np.concatenate(list(parts.values()))
    if len(parts) == 1 and len(rows) > 1:
        [name], half = parts, len(rows) // 2
        parts = {f"the first half of {name}": rows[:half], "its second half": rows[half:]}
    if len(parts) > 1:
        check_agreement(parts)
    mean = unit(rows.mean(axis=0)).astype(float).round(5)
    scores = baseline(bundle, [each for own in stretches.values() for each in own]) if scored else {}
    return Voiceprint(bundle.checksums["speaker"], round(total, 1), tuple(mean.tolist()), baseline=scores)
