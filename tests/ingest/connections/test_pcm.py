import numpy as np
import pytest

from agent.ingest.connections.pcm import CHECK_BYTES, PcmFeed
from agent.media.codecs.g711 import A_LAW, MU_LAW
from tests.rig import speech
from tests.rig.recorder import RecordedLeg


def fed(data, size=320):
    leg = RecordedLeg(None)
    feed = PcmFeed(leg)
    for start in range(0, len(data), size):
        feed.feed(data[start : start + size], 8000)
    return leg


def louder(pcm, decibels):
    return np.clip(pcm * 10 ** (decibels / 20), -32768, 32767).astype("<i2")


@pytest.mark.parametrize("decibels", [-30, -12, 0, 6])
@pytest.mark.parametrize("wrong", [MU_LAW.compress, A_LAW.compress, lambda pcm: pcm.byteswap().tobytes()])
def test_what_is_not_pcm_is_abandoned_long_before_a_verdict_is_due(wrong, decibels):
    leg = fed(wrong(louder(speech(), decibels)))
    assert leg.abandoned[0]["reason"] == "codec"
    assert leg.seconds < 1


@pytest.mark.parametrize("decibels", [-40, 0, 6, 12, 20, 30])
@pytest.mark.parametrize("clip", ["genuine", "synthetic"])
def test_speech_passes_however_loud_or_clipped(clip, decibels):
    pcm = louder(speech(clip), decibels)
    assert not fed(pcm.tobytes()).abandoned
    assert not fed(MU_LAW.expand(MU_LAW.compress(pcm)).tobytes()).abandoned


@pytest.mark.parametrize("hertz", [425, 697, 1000, 1100, 2100])
def test_a_loud_tone_passes(hertz):
    tone = 23_000 * np.sin(2 * np.pi * hertz * np.arange(CHECK_BYTES) / 8000)
    assert not fed(tone.astype("<i2").tobytes()).abandoned


def test_a_sample_may_be_split_between_messages():
    assert np.array_equal(fed(speech().tobytes(), 321).pcm, speech())


def test_a_resting_leg_is_only_told_the_time():
    leg = RecordedLeg(None)
    leg.resting = True
    PcmFeed(leg).feed(bytes(16000), 16000)
    assert (leg.audio, leg.skipped_s) == ([], 0.5)
