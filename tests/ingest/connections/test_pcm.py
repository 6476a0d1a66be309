import numpy as np
import pytest
import soundfile

from agent.ingest.connections.feed import SampleFeed, StreamFormat
from agent.media.codecs import g722
from agent.media.codecs.base import to_samples
from agent.media.codecs.g711 import A_LAW, MU_LAW
from tests.rig import speech
from tests.rig.recorder import RecordedLeg


def fed(data, size=1600, rate=8000):
    leg = RecordedLeg(None)
    feed = SampleFeed([leg], StreamFormat("L16", rate))
    for start in range(0, len(data), size):
        feed.add([data[start : start + size]], start / 2 / rate)
    feed.finish()
    return leg


WRONG = {
    "µ-law": MU_LAW.compress,
    "A-law": A_LAW.compress,
    "big-endian": lambda pcm: pcm.byteswap().tobytes(),
    "floats": lambda pcm: to_samples(pcm).tobytes(),
    "G.722": lambda pcm: b"".join(g722.encode(pcm.repeat(2))),
    "random": lambda pcm: np.random.default_rng(0).bytes(len(pcm)),
}


def louder(pcm, decibels):
    return np.clip(pcm * 10 ** (decibels / 20), -32768, 32767).astype("<i2")


@pytest.mark.parametrize("decibels", [-30, -12, 0, 6])
@pytest.mark.parametrize("wrong", WRONG)
def test_what_is_not_pcm_is_abandoned_long_before_a_verdict_is_due(wrong, decibels):
    leg = fed(WRONG[wrong](louder(speech(), decibels)))
    assert leg.abandoned[0]["reason"] == "codec"
    assert leg.seconds < 1


@pytest.mark.parametrize("decibels", [-40, 0, 6, 12, 20, 30])
@pytest.mark.parametrize("clip", ["genuine", "synthetic"])
def test_speech_passes_however_loud_or_clipped(clip, decibels):
    pcm = louder(speech(clip), decibels)
    for sent in (pcm, MU_LAW.expand(MU_LAW.compress(pcm))):
        assert np.mean(fed(sent.tobytes()).pcm != sent) <= (0.1 if decibels >= 20 else 0)


@pytest.mark.parametrize("hertz", [425, 697, 1000, 1100, 2100])
def test_a_loud_tone_passes(hertz):
    tone = 23_000 * np.sin(2 * np.pi * hertz * np.arange(16000) / 8000)
    assert not fed(tone.astype("<i2").tobytes()).abandoned


def test_a_sample_may_be_split_between_messages():
    assert np.array_equal(fed(speech().tobytes(), 321).pcm, speech())


def test_a_bad_stretch_is_silenced_and_the_leg_is_heard_again():
    pcm = speech(seconds=3)
    leg = fed(pcm.tobytes() + np.random.default_rng(0).bytes(16000) + pcm.tobytes())
    assert not leg.abandoned
    assert np.mean(leg.pcm[24000:32000] == 0) > 0.85
    assert np.array_equal(leg.pcm[32000:], pcm)


def test_audio_that_stops_being_pcm_for_good_reaches_the_leg():
    leg = fed(speech(seconds=3).tobytes() + MU_LAW.compress(speech()) * 2)
    assert leg.abandoned[0]["reason"] == "codec"


def test_loud_wideband_speech_is_never_given_up(shared):
    silenced = []
    for path in sorted((shared / "speech/asvspoof2019").rglob("*.flac"))[::5]:
        pcm, rate = soundfile.read(path, dtype="int16")
        sent = louder(pcm / pcm.std() * 32768, -10)
        leg = fed(sent.tobytes(), 3200, rate)
        assert not leg.abandoned
        silenced.append(np.mean(leg.pcm != sent))
    assert silenced and np.mean(silenced) < 0.002
