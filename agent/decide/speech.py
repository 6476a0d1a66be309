"""From a leg's audio to the speech that counts as evidence: without prompts, gated, and sorted by talker."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np

from agent.decide.prompts import PromptFilter, Prompts
from agent.detect.bundle import Bundle
from agent.media.audio import Audio, Channel, Samples
from agent.media.levels import LevelSorter, Speech
from agent.media.ticks import joined

GATE_DELAY_S = 0.2


class SpeechFinder:
    """For one stretch of one leg's audio."""

    def __init__(self, bundle: Bundle, prompts: Prompts | None, levels: LevelSorter) -> None:
        self._front_end, self._rate = bundle.front_end(), bundle.rate
        self._prompts = PromptFilter(prompts) if prompts else None
        self._levels = levels
        self._channel = Channel("L16")
        self._held_s = 0.0
        self.prompt_s = 0.0

    def feed(self, block: Audio, end_s: float) -> Iterator[Speech]:
        """`end_s` is where the block ends in the leg's audio."""
        self._channel = block.channel
        if self._prompts is None:
            return self._gated(block, end_s)
        self._held_s += block.seconds
        return self._without_prompts(self._prompts.feed(block), end_s)

    def flush(self, end_s: float) -> Iterator[Speech]:
        if self._prompts:
            yield from self._without_prompts(self._prompts.flush(), end_s)
        yield from self._sorted(self._front_end.flush(), end_s, before_pause=True)
        yield from self._levels.flush()

    def _without_prompts(self, marked: Iterable[tuple[Audio, bool]], end_s: float) -> Iterator[Speech]:
        for (is_prompt, _), run in groupby(marked, key=lambda pair: (pair[1], pair[0].rate)):
            audio = joined([tick for tick, _ in run])
            self._held_s -= audio.seconds
            if is_prompt:
                self.prompt_s += audio.seconds
            else:
                yield from self._gated(audio, end_s - self._held_s)

    def _gated(self, audio: Audio, end_s: float) -> Iterator[Speech]:
        speech = self._front_end.feed(audio)
        return self._sorted(speech, end_s - GATE_DELAY_S, len(speech) < 0.6 * audio.seconds * self._rate)

    def _sorted(self, speech: Samples, end_s: float, before_pause: bool) -> Iterator[Speech]:
        if not len(speech):
            return iter(())
        seconds, power = len(speech) / self._rate, float(np.dot(speech, speech)) / len(speech)
        return self._levels.feed(
            Speech(speech, seconds, max(end_s, seconds), self._channel, power, before_pause)
        )
