import numpy as np
import pytest

from agent.media.audio import RATE, Audio, Channel
from agent.media.frontend import DOZE_S, LEVEL, FrontEnd, Leveller
from agent.media.gate import FRAMES_PER_S, LOOKAHEAD, SURE, Gate

HOP = RATE // FRAMES_PER_S


def always_speech(rows, state):
    return np.full(len(rows), 10, np.float32), state


def tone(hertz, rate, seconds=2):
    samples = 0.1 * np.sin(2 * np.pi * hertz * np.arange(seconds * rate) / rate)
    return Audio(samples.astype(np.float32), rate, Channel("L16"))


def level_db(samples, hertz):
    middle = samples[RATE // 2 :][:RATE]
    return 20 * np.log10(np.abs(np.fft.rfft(middle * np.hanning(RATE)))[hertz] / (0.1 * RATE / 4) + 1e-12)


def test_upsampling_leaves_no_image():
    heard = FrontEnd(always_speech, None, RATE).whole(tone(3000, 8000))
    assert level_db(heard, 3000) == pytest.approx(0, abs=0.1)
    assert level_db(heard, 5000) < -90


@pytest.mark.parametrize(("hertz", "low", "high"), [(300, -0.5, 0.5), (3400, -0.5, 0.5), (4100, -200, -70)])
def test_only_the_band_is_kept(hertz, low, high):
    both = tone(hertz, 48000).samples + tone(1000, 48000).samples
    assert (
        low
        < level_db(
            FrontEnd(always_speech, (120, 3700), RATE).whole(Audio(both, 48000, Channel("L16"))), hertz
        )
        < high
    )


def test_no_audio_is_lost_when_the_rate_changes():
    front_end = FrontEnd(always_speech, None, RATE)
    heard = [front_end.feed(tone(500, rate, 1)) for rate in (8000, 16000, 44100)] + [front_end.flush()]
    assert sum(map(len, heard)) == pytest.approx(3 * RATE, abs=(LOOKAHEAD + 1) * HOP)


def test_a_quiet_line_is_judged_seldom_and_loses_none_of_the_speech_after_it():
    calls = []

    def by_level(rows, state):
        calls.append(len(rows))
        return np.where(rows[:, -1] > 1, 10, -10).astype(np.float32), state

    click = np.ones(8, np.float32)
    samples = np.concatenate([click, np.zeros(20 * 8000, np.float32), tone(500, 8000).samples])
    front_end = FrontEnd(by_level, (120, 3700), RATE)
    ticks = [Audio(part, 8000, Channel("L16")) for part in np.split(samples, range(800, len(samples), 800))]
    heard = [front_end.feed(tick) for tick in ticks] + [front_end.flush()]
    assert len(calls) < 35 + 20 / DOZE_S
    assert sum(map(len, heard[:210])) > RATE / 2  # Within its first second.
    whole = FrontEnd(by_level, (120, 3700), RATE).whole(Audio(samples, 8000, Channel("L16")))
    assert np.allclose(np.concatenate(heard), whole, atol=1e-6)


def test_the_gate_passes_whole_runs_that_become_sure_and_no_others():
    odds = [-1] * LOOKAHEAD + [1, 2, -1, 1, 2, SURE + 1, 1, -1, 1] + [-1] * 11
    frames = (
        np.repeat(np.arange(len(odds), dtype=np.float32), HOP) / 100
        + tone(500, RATE).samples[: len(odds) * HOP]
    )
    speech = Gate(lambda rows, state: (np.array(odds), state), RATE).feed(frames)
    assert np.array_equal(speech, frames[3 * HOP : 7 * HOP])


def test_levelling_undoes_any_gain():
    steps = np.random.default_rng(0).normal(size=(4, 4000)).astype(np.float32)
    quiet, loud = (np.concatenate(list(map(Leveller(), steps * gain))) for gain in (0.002, 0.2))
    assert np.allclose(quiet, loud, atol=1e-4)
    assert loud.std() == pytest.approx(LEVEL, rel=0.02)


@pytest.mark.parametrize(
    ("odds", "passes"),
    [([5.0] * 100, True), ([3.0] * 100, True), ([3.0] * 20 + [-4.0] * 20, False), ([0.5] * 100, False)],
    ids=["sure", "sustained", "fitful", "faint"],
)
def test_the_gate_opens_for_sure_speech_or_for_sustained_likely_speech(odds, passes):
    gate = Gate(lambda rows, state: (np.resize(np.float32(odds), len(rows)), state), 8000)
    hiss = np.random.default_rng(0).normal(0, 0.05, 4 * 8000).astype(np.float32)
    assert (len(gate.feed(hiss)) > 3 * 8000) if passes else not len(gate.feed(hiss))
