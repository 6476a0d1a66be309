"""The site's own announcements, which are recognised by their sound and left out of the evidence."""

import base64
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from agent import stored
from agent.media.audio import Audio, Samples
from agent.media.patches import (
    BANDS,
    HOP_S,
    PATCH_FRAMES,
    distinctive,
    in_bands,
    patches,
    shapes,
    spectrogram,
    unexplained,
)
from agent.media.ticks import TICK_S, Ticks

FORMAT = 1
MOST_SECONDS = 3600
"""Of all prompts together. The cost of looking for them grows with their length."""
TICK_FRAMES = round(TICK_S / HOP_S)
PATCH_TICKS = PATCH_FRAMES // TICK_FRAMES
FOUND = 0.9
"""The correlation at which half a second of audio is taken for part of a prompt."""
FOLLOWED = 0.75
"""The correlation at which it is taken for the continuation of a prompt that was found."""
MOST_UNEXPLAINED = 0.18
"""With more of its energy from elsewhere, the audio is somebody speaking over the prompt, and is kept."""
LOST_AFTER_TICKS = 15
LEAD_TICKS = PATCH_TICKS + 2
"""A match also covers this many ticks up to its end, since a prompt is found a moment after it begins."""
SKETCH = 32
INDEX_STEP = 2
CANDIDATES = 3
"""Every second patch is indexed by a short sketch, and only the nearest few are compared in full."""
STEPS_PER_DECADE = 20
"""Powers are stored as bytes, in steps of half a decibel below full scale."""


def fingerprint(blocks: Iterable[Audio]) -> Samples:
    """A recording's band powers, as [frame, band]."""
    ticks, frames = Ticks(), _Frames()
    rows = [frames.of(list(ticks.feed(block))) for block in blocks]
    return np.concatenate([*rows, frames.of(list(ticks.flush()))])


def is_recognisable(powers: Samples) -> bool:
    padded = np.pad(powers, ((PATCH_FRAMES, 0), (0, 0)))
    return bool(distinctive(patches(padded)[::TICK_FRAMES]).any())


def same(first: Samples, second: Samples) -> bool:
    """Whether two fingerprints are of one recording, as far as the store keeps them."""
    return first.shape == second.shape and np.allclose(first, second, rtol=0.1, atol=1e-12)


def load(path: Path) -> dict[str, Samples]:
    with stored.reading(path, "prompt", FORMAT) as fields:
        coded = {name: base64.b64decode(text, validate=True) for name, text in fields["prompts"].items()}
        steps = {name: np.frombuffer(data, np.uint8).reshape(-1, BANDS) for name, data in coded.items()}
        return {name: (10 ** (each / -STEPS_PER_DECADE)).astype(np.float32) for name, each in steps.items()}


def save(path: Path, prompts: Mapping[str, Samples]) -> None:
    def coded(powers: Samples) -> str:
        steps = (-STEPS_PER_DECADE * np.log10(powers + 1e-20)).round().clip(0, 255)
        return base64.b64encode(steps.astype(np.uint8).tobytes()).decode()

    stored.write(path, FORMAT, {"prompts": {name: coded(powers) for name, powers in prompts.items()}}, 0o600)


class Prompts:
    """Fingerprints, indexed for searching. Threads can share it."""

    def __init__(self, prompts: Mapping[str, Samples]) -> None:
        self.names = list(prompts)
        gap = np.zeros((PATCH_FRAMES, BANDS), np.float32)
        parts = [gap, *(part for powers in prompts.values() for part in (powers, gap))]
        self._patches = patches(np.concatenate(parts))
        indexed = self._patches[::INDEX_STEP]
        sample = shapes(indexed[:: len(indexed) // 1000 + 1])
        self._axes = np.linalg.eigh(sample.T @ sample)[1][:, -SKETCH:].copy()
        chunks = np.array_split(indexed, len(indexed) // 1000 + 1)
        self._sketches = np.concatenate([self._sketch(shapes(chunk)) for chunk in chunks]).T.copy()

    def candidates(self, heard: Samples) -> list[list[int]]:
        """For each of these shapes, the positions that it may match. There are seldom any."""
        found: list[list[int]] = []
        for likeness in self._sketch(heard) @ self._sketches:
            found.append([])
            for _ in range(CANDIDATES):
                if likeness[best := int(likeness.argmax())] < FOUND:
                    break
                found[-1] += range(max(best * INDEX_STEP - 1, 0), best * INDEX_STEP + 2)
                likeness[best] = -1
        return found

    def match(self, patch: Samples, shape: Samples, positions: Sequence[int], least: float) -> int | None:
        """The one of these positions that the patch is a copy of, if its correlation is at least so high."""
        if not positions:
            return None
        sources = self._patches[np.minimum(positions, len(self._patches) - 1)]
        likeness = shapes(sources) @ shape
        best = int(likeness.argmax())
        copied = likeness[best] >= least and unexplained(patch, sources[best]) <= MOST_UNEXPLAINED
        return positions[best] if copied else None

    def spans(self, powers: Samples) -> list[tuple[float, float]]:
        """The start and end, in seconds, of each part of another fingerprint that is one of the prompts."""
        search, size = _Matcher(self), 20 * TICK_FRAMES
        matches = [m for at in range(0, len(powers), size) for m in search.feed(powers[at : at + size])]
        spans: list[tuple[int, int]] = []
        for end in (np.flatnonzero(matches) + 1).tolist():
            start = max(end - LEAD_TICKS, 0)
            spans.append((spans.pop()[0] if spans and spans[-1][1] >= start else start, end))
        return [(round(start * TICK_S, 1), round(end * TICK_S, 1)) for start, end in spans]

    def _sketch(self, heard: Samples) -> Samples:
        sketches = heard @ self._axes
        return np.asarray(sketches / (np.linalg.norm(sketches, axis=1, keepdims=True) + 1e-9))


class PromptFilter:
    """Marks the ticks of one leg that belong to a prompt. They come out `LEAD_TICKS` after they go in."""

    def __init__(self, prompts: Prompts) -> None:
        self._ticks, self._frames, self._search = Ticks(), _Frames(), _Matcher(prompts)
        self._held: deque[Audio] = deque()
        self._covered = 0
        """How many ticks, from the oldest held, belong to a prompt."""

    def feed(self, audio: Audio) -> Iterator[tuple[Audio, bool]]:
        ticks = [*self._ticks.feed(audio), *self._ticks.flush()]
        for tick, matched in zip(ticks, self._search.feed(self._frames.of(ticks)), strict=True):
            self._held.append(tick)
            if matched:
                self._covered = len(self._held) + 1  # The next one holds the end of the sound.
            if len(self._held) == LEAD_TICKS:
                yield self._release()

    def flush(self) -> Iterator[tuple[Audio, bool]]:
        while self._held:
            yield self._release()

    def _release(self) -> tuple[Audio, bool]:
        self._covered -= 1
        return self._held.popleft(), self._covered >= 0


class _Frames:
    """Band powers for one tick after another. The ticks that come together have one sample rate."""

    def __init__(self) -> None:
        self._before = np.zeros(0, np.float32)

    def of(self, ticks: list[Audio]) -> Samples:
        if not ticks:
            return np.zeros((0, BANDS), np.float32)
        rate, last = ticks[-1].rate, ticks[-1].samples
        padding = np.zeros(max(round(rate * TICK_S) - len(last), 0), np.float32)
        samples = np.concatenate([self._before, *(tick.samples for tick in ticks), padding])
        self._before = last
        return in_bands(spectrogram(samples, rate, len(ticks) * TICK_FRAMES))


class _Matcher:
    """Finds a prompt in a stream of frames, and then follows it."""

    def __init__(self, prompts: Prompts) -> None:
        self._prompts = prompts
        self._before = np.zeros((PATCH_FRAMES - TICK_FRAMES, BANDS), np.float32)
        self._position = 0
        self._missed = LOST_AFTER_TICKS

    def feed(self, powers: Samples) -> list[bool]:
        """For each tick, whether the half second that ends with it is part of a prompt."""
        if len(powers) < TICK_FRAMES:
            return []
        powers = np.concatenate([self._before, powers])
        self._before = powers[TICK_FRAMES - PATCH_FRAMES :]
        recent = patches(powers)[::TICK_FRAMES]
        heard, searchable = shapes(recent), np.flatnonzero(distinctive(recent))
        candidates = dict(zip(searchable.tolist(), self._prompts.candidates(heard[searchable]), strict=True))
        matches = []
        for index, (patch, shape) in enumerate(zip(recent, heard, strict=True)):
            self._position += TICK_FRAMES
            following = (
                range(self._position - 2, self._position + 3) if self._missed < LOST_AFTER_TICKS else ()
            )
            position = self._prompts.match(patch, shape, following, FOLLOWED)
            if position is None:
                position = self._prompts.match(patch, shape, candidates.get(index, ()), FOUND)
            if position is None:
                self._missed += 1
            else:
                self._position, self._missed = position, 0
            matches.append(position is not None)
        return matches
