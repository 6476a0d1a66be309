"""Tells a leg's own sound from the echo of the call's other direction."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from agent.media.audio import Audio, Samples
from agent.media.patches import (
    HOP_S,
    PATCH_FRAMES,
    SPAN_S,
    distinctive,
    harmonics,
    in_bands,
    patches,
    shapes,
    spectrogram,
)
from agent.media.ticks import TICK_S

EARLIEST_S = -0.3
LATEST_S = 1.0
"""The range of an echo's delay. It starts below zero because the directions' clocks may be a little off."""
HISTORY_TICKS = 45
ALIKE = 0.7
SAME_PITCH = 0.35
"""Half a second of this leg is a copy of the other if their envelopes, and then their harmonics, correlate so
well. Two people's envelopes often match by chance."""
MOST_GAIN = 0.7
"""An echo is weaker than its source. Two channels that hold the same audio are not each other's echo."""
HEADROOM = 2.5
"""A tick is the leg's own sound if it has this many times the power that the echo could have."""
SPREAD_S = 0.25
"""How far reverberation and jitter may move an echo from its measured delay."""
HANGOVER_S = 0.25
"""The soft ends of the leg's own words are kept for this long."""
SEARCH_EVERY_S = 0.45
BACKOFF = (1.25, 4.0)
"""Each search that finds nothing lengthens the wait by the first factor, up to the second in all."""
SILENT = 1e-7
NOISE_RISE = 1.1
"""The estimate of the line's noise follows a fall at once, and a rise by this factor in each tick."""


class Tick(NamedTuple):
    start_s: float
    audio: Audio
    power: float
    audible: bool
    """Whether it stands out from the line's noise."""


class History:
    """The last few seconds of one direction, on the clock that both directions share."""

    def __init__(self) -> None:
        self.clock_s = 0.0
        """When the next audio begins."""
        self.audible_until_s = -math.inf
        self._ticks: deque[Tick] = deque(maxlen=HISTORY_TICKS)
        self._noise = math.inf

    def add(self, audio: Audio) -> Tick:
        power = float(np.dot(audio.samples, audio.samples)) / len(audio.samples)
        self._noise = max(min(self._noise * NOISE_RISE, power), SILENT)
        tick = Tick(self.clock_s, audio, power, power > 3 * self._noise)
        self._ticks.append(tick)
        self.clock_s += audio.seconds
        if tick.audible:
            self.audible_until_s = self.clock_s
        return tick

    def loudest(self, start_s: float, end_s: float) -> float:
        loudest = 0.0
        for tick in reversed(self._ticks):
            if tick.start_s < start_s:
                break
            if tick.power > loudest and tick.start_s <= end_s:
                loudest = tick.power
        return loudest

    def powers(self, end_s: float, frames: int) -> Samples:
        """The spectrogram of so many frames up to that time. Gaps are silent."""
        rate, seconds = self._ticks[-1].audio.rate, frames * HOP_S + SPAN_S
        samples = np.zeros(round(seconds * rate), np.float32)
        for tick in self._ticks:
            at = round((tick.start_s - end_s + seconds) * rate)
            if tick.audio.rate == rate and -len(tick.audio.samples) < at < len(samples):
                part = tick.audio.samples[max(-at, 0) : len(samples) - at]
                samples[max(at, 0) : max(at, 0) + len(part)] = part
        return spectrogram(samples, rate, frames)


class EchoDetector:
    """Learns the delay and the gain of an echo from the audio itself. Until then, nothing counts as echo."""

    def __init__(self, near: History, far: History) -> None:
        self._near, self._far = near, far
        self.gain = 0.0
        self._delay_s, self._wait_s = 0.0, SEARCH_EVERY_S
        self._searched_s = self._own_s = -math.inf

    def may_be_echo(self, tick: Tick) -> bool:
        return (
            tick.audible
            and tick.start_s - LATEST_S < self._far.audible_until_s
            and tick.power < self._far.loudest(tick.start_s - LATEST_S, tick.start_s - EARLIEST_S)
        )

    def learn(self, tick: Tick, *, eagerly: bool) -> None:
        """Look for the source of a tick that is not yet explained, in the other direction's audio."""
        due = eagerly or abs(tick.start_s - self._searched_s) >= self._wait_s
        if not due or not self.may_be_echo(tick) or self._explained(tick):
            return
        self._searched_s, end_s = tick.start_s, tick.start_s + tick.audio.seconds
        near = self._near.powers(end_s, PATCH_FRAMES)
        heard = patches(in_bands(near))
        if not distinctive(heard)[0]:
            self._searched_s -= self._wait_s - 1.5 * TICK_S
            return
        delays = round((LATEST_S - EARLIEST_S) / HOP_S)
        far = self._far.powers(end_s - EARLIEST_S, PATCH_FRAMES + delays)
        sources = patches(in_bands(far))
        likeness = shapes(sources) @ shapes(heard)[0]
        best = int(likeness.argmax())
        if (
            likeness[best] >= ALIKE
            and (gain := float(heard.sum() / sources[best].sum())) < MOST_GAIN
            and harmonics(near) @ harmonics(far[best : best + PATCH_FRAMES]) >= SAME_PITCH
        ):
            self.gain, self._delay_s, self._wait_s = gain, LATEST_S - best * HOP_S, SEARCH_EVERY_S
        elif not eagerly:
            self._wait_s = min(self._wait_s * BACKOFF[0], SEARCH_EVERY_S * BACKOFF[1])

    def is_echo(self, tick: Tick) -> bool:
        """To be asked once of each tick, in order."""
        if self._explained(tick):
            return not 0 <= tick.start_s - self._own_s <= HANGOVER_S
        if tick.audible:
            self._own_s = tick.start_s
        return False

    def _explained(self, tick: Tick) -> bool:
        source_s = tick.start_s - self._delay_s
        if not self.gain or source_s - SPREAD_S > self._far.audible_until_s:
            return False
        return tick.power < HEADROOM * self.gain * self._far.loudest(source_s - SPREAD_S, source_s + SPREAD_S)
