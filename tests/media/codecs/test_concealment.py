import numpy as np
import pytest

from agent.media.codecs.base import Library, State, frames_of
from agent.media.codecs.l16 import L16Decoder
from tests.media.sounds import level, speech


def with_losses(frames, rate, lost):
    decoder = L16Decoder(rate, 1)
    return np.array(
        [
            decoder.conceal(len(frame))
            if index in lost
            else decoder.decode(frame.astype(">i2").tobytes()).pcm
            for index, frame in enumerate(frames)
        ]
    )


@pytest.mark.parametrize(("rate", "pitch_hz"), [(8000, 80), (8000, 250), (16000, 100), (48000, 160)])
def test_a_steady_voice_is_continued_in_phase_and_is_gone_after_60_ms(rate, pitch_hz):
    voice = (8000 * np.sin(2 * np.pi * pitch_hz * np.arange(rate // 5) / rate)).astype(np.int16)
    frames = frames_of(voice, rate // 100)
    heard = with_losses(frames, rate, range(10, 18))
    assert level(heard[10] - frames[10]) < 0.2 * level(voice)
    assert np.corrcoef(heard[12], frames[12])[0, 1] > 0.98
    assert not heard[16:18].any()
    assert np.array_equal(heard[19], frames[19])


def test_speech_is_mended_as_well_as_spandsp_mends_it():
    spandsp = Library(
        "libspandsp.so.2", "libspandsp2", plc_init="pp", plc_free="ip", plc_rx="ippi", plc_fillin="ippi"
    )
    frames = frames_of(speech(seconds=8), 160)
    lost, theirs, state = (
        range(3, len(frames), 5),
        frames.copy(),
        State(spandsp.plc_init(None), spandsp.plc_free),
    )
    for index, frame in enumerate(theirs):
        (spandsp.plc_fillin if index in lost else spandsp.plc_rx)(state, frame.ctypes.data, len(frame))
    ours = with_losses(frames, 8000, lost)
    assert level(ours - frames.astype(float)) < 1.05 * level(theirs - frames.astype(float))
