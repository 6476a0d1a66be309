import tracemalloc

import numpy as np
import pytest
import soundfile

from agent.errors import InputError
from agent.ingest.recordings import open_recording, read_recording
from agent.media.codecs.base import to_pcm
from tests.media.sounds import likeness, run, speech


def write(path, options="", rate=8000):
    run("ffmpeg", *f"-v error -f s16le -ar {rate} -i - {options}".split(), path, data=speech(rate).tobytes())
    return path


@pytest.mark.parametrize(
    ("name", "options", "rate", "codec"),
    [
        ("a.wav", "", 44100, "L16"),
        ("a.wav", "-c:a pcm_f32le", 16000, "L16"),
        ("a.wav", "-c:a pcm_mulaw", 8000, "PCMU"),
        ("a.wav", "-c:a pcm_alaw", 8000, "PCMA"),
        ("a.WAV", "-c:a libgsm_ms", 8000, "GSM"),
        ("a.gsm", "-c:a libgsm", 8000, "GSM"),
        ("a.ULAW", "-f mulaw", 8000, "PCMU"),
        ("a.alaw", "-f alaw", 8000, "PCMA"),
        ("a.sln", "-f s16le", 8000, "L16"),
        ("a.sln16", "-f s16le", 16000, "L16"),
        ("a.g722", "", 16000, "G722"),
        ("a.flac", "", 16000, "L16"),
        ("a.mp3", "-b:a 48k", 16000, "MP3"),
        ("a.mp3", "-id3v2_version 0 -write_xing 0", 44100, "MP3"),
        ("a.ogg", "-c:a libvorbis", 16000, "vorbis"),
        ("a.ogg", "-c:a libopus", 48000, "opus"),
        ("really a wav.ulaw", "-f wav", 16000, "L16"),
        ("really an mp3.wav", "-f mp3", 44100, "MP3"),
    ],
)
def test_what_ffmpeg_writes_is_read_with_its_codec(tmp_path, name, options, rate, codec):
    (audio,) = read_recording(write(tmp_path / name, options, rate))
    assert (audio.rate, audio.channel.codec) == (rate, codec)
    assert likeness(audio.samples, speech(rate)) > 0.9


def test_each_channel_comes_apart(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.stack([speech(), speech()[::-1]], axis=1), 8000)
    left, right = read_recording(tmp_path / "a.wav")
    assert np.array_equal(to_pcm(left.samples), speech())
    assert np.array_equal(to_pcm(right.samples), speech()[::-1])


def with_lengths(path, riff, data):
    soundfile.write(path, speech(), 8000)
    wav = path.read_bytes()
    path.write_bytes(wav[:4] + riff.to_bytes(4, "little") + wav[8:40] + data.to_bytes(4, "little") + wav[44:])
    return path


def test_a_wav_that_was_written_to_a_pipe_is_read(tmp_path):
    (audio,) = read_recording(with_lengths(tmp_path / "a.wav", 2**32 - 1, 2**32 - 1))
    assert np.array_equal(to_pcm(audio.samples), speech())


def test_a_wav_whose_recorder_never_finished_is_not_called_empty(tmp_path):
    with pytest.raises(InputError, match="not finished the header"):
        read_recording(with_lengths(tmp_path / "a.wav", 36, 0))


def test_a_long_file_is_read_in_flat_memory(tmp_path):
    path = tmp_path / "a.ulaw"
    path.write_bytes(bytes(8000 * 600))
    tracemalloc.start()
    with open_recording(path) as recording:
        seconds = sum(audio.seconds for (audio,) in recording)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert seconds == 600
    assert peak < 2_000_000


@pytest.mark.parametrize(
    ("samples", "rate", "cause"),
    [
        (np.zeros(0), 8000, "no audio"),
        (np.full(10, np.nan), 8000, "not a number"),
        (np.zeros(10), 1, "sample rate"),
        (np.zeros((10, 100)), 8000, "channels"),
    ],
)
def test_unusable_audio_is_refused_with_its_cause(tmp_path, samples, rate, cause):
    soundfile.write(tmp_path / "a.wav", samples, rate, "FLOAT")
    with pytest.raises(InputError, match=cause):
        read_recording(tmp_path / "a.wav")


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [("a.wav", b"", "empty"), ("a.mp3", b"text" * 99, "not a recording"), ("a.gsm", b"text" * 99, "GSM")],
)
def test_what_is_not_audio_is_refused(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=cause):
        read_recording(tmp_path / name)
