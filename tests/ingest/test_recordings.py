import itertools
import struct
import sys
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest
import soundfile
import soxr

from agent.errors import InputError
from agent.ingest.recordings import open_recording, read_recording, sections
from agent.media.audio import Channel
from agent.media.codecs import amr, g729
from agent.media.codecs.base import to_pcm
from tests.media.sounds import likeness, run, speech

ENERGY = np.sum((speech()[4000:12000] / 32768) ** 2)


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
        ("a.wav", "-c:a g722", 16000, "G722"),
        ("a.wav", "-c:a g726", 8000, "G726"),
        ("a.wav", "-c:a adpcm_ima_wav", 8000, "ADPCM"),
        ("a.wav", "-rf64 always", 8000, "L16"),
        ("a.m4a", "", 16000, "AAC"),
        ("a.webm", "-c:a libopus", 48000, "opus"),
        ("a.wma", "", 16000, "WMA"),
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


@pytest.mark.parametrize("stated", [0, 2, 4000, 47_000, 2**31 - 1])
@pytest.mark.parametrize("riff", [0, 36, 48_036])
def test_a_wav_is_read_to_its_end_whatever_length_its_header_states(tmp_path, riff, stated):
    (audio,) = read_recording(with_lengths(tmp_path / "a.wav", riff, stated))
    assert np.array_equal(to_pcm(audio.samples), speech())


@pytest.mark.parametrize("subtype", ["ULAW", "GSM610"])
def test_a_coded_wav_with_a_stale_length_is_read_to_its_end(tmp_path, subtype):
    soundfile.write(path := tmp_path / "a.wav", speech(), 8000, subtype)
    head, name, rest = path.read_bytes().partition(b"data")
    path.write_bytes(head + name + (650).to_bytes(4, "little") + rest[4:])
    assert read_recording(path)[0].seconds == pytest.approx(3, abs=0.05)


def test_a_tag_in_latin_1_does_not_stop_the_reading(tmp_path):
    path = write(tmp_path / "a.wav", "-metadata title=Andre")
    path.write_bytes(path.read_bytes().replace(b"Andre", b"Andr\xe9"))
    assert np.array_equal(to_pcm(read_recording(path)[0].samples), speech())


@pytest.mark.parametrize("tail", [b"LIST\xe8\3\0\0INFO" + b"\xe9" * 996, b"TAG" + b"x" * 125])
def test_what_follows_a_wavs_audio_is_not_played(tmp_path, tail):
    soundfile.write(path := tmp_path / "a.wav", speech(), 8000)
    path.write_bytes(path.read_bytes() + tail)
    assert np.array_equal(to_pcm(read_recording(path)[0].samples), speech())


@pytest.mark.parametrize(
    ("suffix", "first", "second"),
    [
        (".wav", "", "-ar 16000 -c:a pcm_alaw"),
        (".mp3", "", "-ar 44100 -ac 2"),
        (".mp3", "-id3v2_version 0", "-id3v2_version 0 -ar 22050 -ac 2"),
        (".ogg", "-c:a libvorbis", "-c:a libvorbis -ar 16000"),
        (".ogg", "-c:a libvorbis", "-c:a libopus"),
        (".flac", "", "-ar 16000"),
        (".m4a", "", ""),
    ],
)
def test_joined_recordings_are_all_read(tmp_path, suffix, first, second):
    parts = [write(tmp_path / f"{n}{suffix}", each).read_bytes() for n, each in enumerate([first, second])]
    (path := tmp_path / f"joined{suffix}").write_bytes(b"".join(parts))
    audio = read_recording(path)[0]
    assert audio.seconds == pytest.approx(6, abs=0.4)
    later = soxr.resample(audio.samples, audio.rate, 8000)[-26_000:]
    assert np.abs(np.correlate(later, speech()[4000:12000] / 32768)).max() > 0.5 * ENERGY


KINDS = {"a.wav": "", "a.mp3": "", "a.ogg": "-c:a libopus", "a.flac": "", "a.m4a": "", "a.mka": "-c:a flac"}


def test_recordings_of_different_kinds_are_all_read(tmp_path):
    parts = {name: write(tmp_path / name, options).read_bytes() for name, options in KINDS.items()}
    pairs = [(first, parts[second]) for first, second in itertools.permutations(parts, 2)]
    for rate in (8000, 22050, 44100):
        pairs.append(("a.wav", write(tmp_path / f"{rate}.mp3", f"-id3v2_version 0 -ar {rate}").read_bytes()))
    for first, second in pairs:
        (path := tmp_path / f"joined-{first}").write_bytes(parts[first] + second)
        assert read_recording(path)[0].seconds == pytest.approx(6, abs=0.4), (first, second[:12])


def test_a_tag_within_a_wav_begins_no_recording(tmp_path):
    tag = b"ID3\3\0\0\0\0\1\0TIT2\0\0\0\2\0\0\0a".ljust(138, b"\0")
    path = write(tmp_path / "a.wav")
    path.write_bytes(path.read_bytes() + b"id3 \x8a\0\0\0" + tag + b"LIST\4\0\0\0INFO")
    assert np.array_equal(to_pcm(read_recording(path)[0].samples), speech())


def test_an_mp3_may_have_several_tags_before_and_after_its_audio(tmp_path):
    tag = b"ID3\3\0\0\0\0\1\0TIT2\0\0\0\2\0\0\0a".ljust(138, b"\0")
    path = write(tmp_path / "a.mp3")
    path.write_bytes(tag + tag + path.read_bytes() + tag)
    assert read_recording(path)[0].seconds == pytest.approx(3, abs=0.2)


def test_an_aiff_with_a_stale_length_is_not_taken_for_whole(tmp_path):
    path = write(tmp_path / "a.aiff")
    assert read_recording(path)[0].seconds == 3
    path.write_bytes(path.read_bytes() + speech().tobytes())
    with pytest.raises(InputError, match="more audio than its header states"):
        read_recording(path)


def test_the_number_of_joined_recordings_is_limited(tmp_path):
    (path := tmp_path / "a.amr").write_bytes(b"#!AMR\n" * (sections.MOST_SECTIONS + 1))
    with pytest.raises(InputError, match="joins more than 10,000"):
        read_recording(path)


def test_a_vbr_mp3_without_a_xing_header_is_read_to_its_end(tmp_path):
    path = write(tmp_path / "a.mp3", "-af apad=pad_dur=10,aloop=1:200000 -q:a 5 -write_xing 0")
    with open_recording(path) as recording:
        assert sum(audio.seconds for (audio,) in recording) == pytest.approx(26, abs=0.3)
        assert recording.seconds == pytest.approx(26, abs=0.3)


@pytest.mark.parametrize(("options", "bitrate_bps"), [("-b:a 16k", 16000), ("-ac 2 -b:a 64k", 32000)])
def test_the_bitrate_is_that_of_one_channel_without_the_tags(tmp_path, options, bitrate_bps):
    path = write(tmp_path / "a.mp3", f"{options} -metadata comment={'x' * 9000}")
    assert read_recording(path)[0].channel.bitrate_bps == bitrate_bps


@pytest.mark.parametrize(
    ("band", "magic", "codec", "bitrate_bps"),
    [(amr.NARROW, b"#!AMR\n", "AMR", 7400), (amr.WIDE, b"#!AMR-WB\n", "AMR-WB", 12650)],
)
def test_a_phones_amr_keeps_its_pauses_and_its_bitrate(tmp_path, band, magic, codec, bitrate_bps):
    pcm = np.concatenate([speech(band.rate), np.zeros(2 * band.rate, np.int16), speech(band.rate)])
    frames = [payload[1:] for payload in amr.encode(pcm, band, bitrate_bps, dtx=True)]
    (path := tmp_path / "a.amr").write_bytes(magic + b"".join(frames))
    (audio,) = read_recording(path)
    assert audio.channel == Channel(codec, bitrate_bps)
    assert audio.seconds == pytest.approx(8, abs=0.03)
    assert likeness(audio.samples[-3 * band.rate :], speech(band.rate)) > 0.5


def coded_wav(tag, data):
    form = struct.pack("<HHIIHHH", tag, 1, 8000, 1000, 10, 0, 0)
    return b"RIFF\0\0\0\0WAVEfmt \x12\0\0\0" + form + b"data" + struct.pack("<I", len(data)) + data


@pytest.mark.parametrize("name", ["a.wav", "a.g729"])
def test_g729_is_read(tmp_path, name):
    data = b"".join(g729.encode(speech()))
    (tmp_path / name).write_bytes(coded_wav(0x83, data) if name == "a.wav" else data)
    (audio,) = read_recording(tmp_path / name)
    assert (audio.channel, audio.seconds) == (Channel("G729", 8000), 3)
    assert likeness(audio.samples, speech()) > 0.5


def test_each_track_gives_its_own_channels(tmp_path):
    path = write(tmp_path / "a.mka", "-map 0 -map 0 -filter:a:1 atrim=end=1.5 -c:a flac")
    first, second = read_recording(path)
    assert np.array_equal(to_pcm(first.samples), speech())
    assert np.array_equal(to_pcm(second.samples), np.pad(speech()[:12000], (0, 12000)))


def test_the_most_channels_come_apart(tmp_path):
    columns = np.arange(32, dtype=np.int16) * np.ones((100, 1), np.int16)
    soundfile.write(tmp_path / "a.wav", columns, 8000)
    assert [to_pcm(audio.samples)[-1] for audio in read_recording(tmp_path / "a.wav")] == list(range(32))


def test_damage_is_reported_after_the_audio_that_is_left(tmp_path):
    data = bytearray(write(path := tmp_path / "a.m4a").read_bytes())
    data[4000:9000] = b"\xff" * 5000
    path.write_bytes(data)
    blocks = []
    with pytest.raises(InputError, match="damaged"), open_recording(path) as recording:
        blocks.extend(recording)
    assert sum(audio.seconds for (audio,) in blocks) == pytest.approx(3, abs=0.2)


@pytest.mark.parametrize(
    ("name", "options"), [("a.mp3", "-b:a 320k"), ("a.flac", ""), ("a.opus", "-vbr off")]
)
def test_a_hole_in_the_file_is_damage_and_silence_is_not(tmp_path, name, options):
    path = write(tmp_path / name, f"-af adelay=2000,apad=pad_dur=1 -ar 48000 {options}")
    assert read_recording(path)[0].seconds == pytest.approx(6, abs=0.1)
    data = bytearray(path.read_bytes())
    quarter = len(data) // 4
    data[2 * quarter : 3 * quarter] = bytes(quarter)
    path.write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        read_recording(path)


def test_a_playlist_does_not_open_other_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("private.wav", speech(), 8000)
    (path := tmp_path / "a.wav").write_text("ffconcat version 1.0\nfile private.wav\n")
    with pytest.raises(InputError, match="not a recording"):
        read_recording(path)


@pytest.mark.parametrize("name", ["a.wav", "a.mp3", "a.ogg", "a.m4a", "a.flac"])
def test_any_damage_gives_audio_or_an_input_error(tmp_path, name):
    path, random = write(tmp_path / name, "-t 0.5"), np.random.default_rng(0)
    whole = path.read_bytes()
    for _ in range(60):
        data = bytearray(whole[: random.integers(len(whole) // 2, 2 * len(whole))])
        for at in random.integers(0, random.choice([64, len(data)]), 3):
            data[at] = random.integers(256)
        path.write_bytes(data)
        with suppress(InputError):
            assert all(np.isfinite(audio.samples).all() for audio in read_recording(path))


def test_the_daemon_does_not_load_ffmpeg():
    code = "import sys, agent.daemon.service, agent.ingest.recordings; sys.exit('av' in sys.modules)"
    run(sys.executable, "-c", code)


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
        (np.zeros((10, 33)), 8000, "channels"),
    ],
)
def test_unusable_audio_is_refused_with_its_cause(tmp_path, samples, rate, cause):
    soundfile.write(tmp_path / "a.wav", samples, rate, "FLOAT")
    with pytest.raises(InputError, match=cause):
        read_recording(tmp_path / "a.wav")


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.wav", b"", "empty"),
        ("a.mp3", b"text" * 99, "not a recording"),
        ("a.gsm", b"text" * 99, "GSM"),
        ("a.wav", coded_wav(0x7777, bytes(900)), "codec"),
    ],
)
def test_what_is_not_audio_is_refused(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=cause):
        read_recording(tmp_path / name)
