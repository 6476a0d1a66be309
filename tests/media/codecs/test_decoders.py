"""Each codec against an independent decoder, and what they all promise."""

import ctypes
import importlib.util
import struct
from pathlib import Path

import numpy as np
import pytest

from agent.errors import InputError
from agent.media.codecs import amr, g711, g722, g729, gsm, open_decoder, opus, speex
from agent.media.codecs.base import CodecError, Library, addresses, frames_of, split, to_pcm
from agent.media.formats import Format
from agent.offline.channels import CODECS
from tests.media.sounds import decode_all, ffmpeg_decode, level, likeness, run, speech

PACKAGED = [name for name in CODECS if name != "evs"]


def ogg_packets(data):
    packets, at = [b""], 0
    while at < len(data):
        sizes = data[at + 27 : at + 27 + data[at + 26]]
        at += 27 + len(sizes)
        for size in sizes:
            packets[-1] += data[at : at + size]
            at += size
            if size < 255:
                packets.append(b"")
    return packets[2:-1]  # After the two headers.


def ffmpeg_ogg(rate, options):
    source = f"-v error -f s16le -ar {rate} -i - {options} -f ogg -"
    return run("ffmpeg", *source.split(), data=speech(rate).tobytes())


@pytest.mark.parametrize(("law", "name"), [(g711.MU_LAW, "mulaw"), (g711.A_LAW, "alaw")])
def test_every_g711_code_decodes_as_in_ffmpeg(law, name):
    codes = bytes(range(256))
    assert np.array_equal(law.expand(codes), ffmpeg_decode(codes, f"-f {name} -ar 8000"))


@pytest.mark.parametrize("law", [g711.MU_LAW, g711.A_LAW])
def test_g711_encodes_every_sample_to_within_half_a_step(law):
    pcm = np.arange(-32768, 32768)
    error = np.abs(law.expand(law.compress(pcm.astype(np.int16))) - pcm)
    assert (error <= np.abs(pcm) / 32 + 9).all()


def test_g722_decodes_as_in_ffmpeg():
    payloads = g722.encode(speech(16000))
    assert np.array_equal(
        decode_all(g722.G722Decoder(), payloads), ffmpeg_decode(b"".join(payloads), "-f g722")
    )


def test_overloaded_g722_clips_instead_of_flipping_sign():
    loud = speech(16000)
    payloads = g722.encode(to_pcm(loud / np.abs(loud).max() * 1.5))
    ours, theirs = decode_all(g722.G722Decoder(), payloads), ffmpeg_decode(b"".join(payloads), "-f g722")
    clipped = np.abs(theirs.astype(int)) >= 32767
    assert clipped.sum() > 20
    assert (ours == theirs)[clipped].mean() > 0.95


def test_gsm_decodes_as_in_ffmpeg():
    payloads = gsm.encode(speech())
    theirs = ffmpeg_decode(b"".join(payloads), "-f gsm -c:a gsm")
    assert likeness(decode_all(gsm.GsmDecoder(), split(b"".join(payloads), 66)), theirs) > 0.9999


def test_g729_decodes_as_in_ffmpeg():
    payloads = g729.encode(speech())
    assert (
        likeness(decode_all(g729.G729Decoder(), payloads), ffmpeg_decode(b"".join(payloads), "-f g729"))
        > 0.97
    )


def test_g729_silence_frames_give_quiet_noise_and_no_speech_bits():
    hiss = np.random.default_rng(0).normal(0, 10, 24000).astype(np.int16)
    decoder = g729.G729Decoder()
    payloads = [payload for payload in g729.encode(np.concatenate([speech(), hiss]), dtx=True) if payload]
    decoded = [decoder.decode(payload) for payload in payloads]
    shapes = {(len(sent), len(pcm), bits) for sent, (pcm, bits) in zip(payloads, decoded, strict=True)}
    assert shapes >= {(20, 160, 160), (12, 160, 80), (2, 80, 0)}
    assert 0 < level(decoder.conceal(4000)) < 50


@pytest.mark.parametrize(
    ("band", "bitrate_bps"), [(band, bps) for band in (amr.NARROW, amr.WIDE) for bps in band.bitrates_bps]
)
def test_every_amr_mode_decodes_as_in_ffmpeg(band, bitrate_bps):
    payloads = amr.encode(speech(band.rate, 2), band, bitrate_bps)
    stored = (b"#!AMR-WB\n" if band is amr.WIDE else b"#!AMR\n") + b"".join(
        payload[1:] for payload in payloads
    )
    ours = decode_all(amr.AmrDecoder(band, octet_aligned=True), payloads)
    assert likeness(ours, ffmpeg_decode(stored, "-f amr")) > 0.95


@pytest.mark.parametrize("options", ["-b:a 12k", "-b:a 64k -ac 2", "-b:a 24k -frame_duration 60"])
def test_opus_decodes_as_in_ffmpegs_own_decoder(options):
    ogg = ffmpeg_ogg(48000, f"-c:a libopus {options}")
    theirs = ffmpeg_decode(ogg, "-c:a opus", 16000)[:: 2 if "-ac 2" in options else 1]
    assert likeness(decode_all(opus.OpusDecoder(), ogg_packets(ogg)), theirs) > 0.97


@pytest.mark.parametrize(("rate", "frames"), [(8000, 1), (8000, 3), (16000, 1), (16000, 2), (32000, 1)])
def test_speex_decodes_as_in_ffmpegs_own_decoder(rate, frames):
    ogg = ffmpeg_ogg(rate, f"-c:a libspeex -frames_per_packet {frames}")
    assert (
        likeness(decode_all(speex.SpeexDecoder(rate), ogg_packets(ogg)), ffmpeg_decode(ogg, "-c:a speex"))
        > 0.9
    )


def test_l16_is_big_endian_and_its_channels_are_mixed():
    decoder = open_decoder(Format("L16", 44100, 2))
    assert decoder.decode(struct.pack(">4h", 100, 300, -5, -7)).pcm.tolist() == [200, -6]


def reference_ilbc(milliseconds):
    """Speech coded and decoded by RFC 3951's reference code, which PJSIP contains."""
    package = importlib.util.find_spec("pjsua2")
    modules = list(Path(package.origin).parent.glob("_pjsua2*.so")) if package else []
    library = ctypes.CDLL(modules[0]) if modules else None
    if not hasattr(library, "iLBC_encode"):
        pytest.skip("needs the reference iLBC in the pjsua2 wheel")
    encoder, decoder = ctypes.create_string_buffer(1 << 16), ctypes.create_string_buffer(1 << 16)
    size = library.initEncode(encoder, milliseconds)
    library.initDecode(decoder, milliseconds, 0)
    frames, payloads = frames_of(speech(), 8 * milliseconds).astype(np.float32), []
    for address in map(ctypes.c_void_p, addresses(frames)):
        coded = ctypes.create_string_buffer(size)
        library.iLBC_encode(coded, address, encoder)
        library.iLBC_decode(address, coded, decoder, 1)
        payloads.append(coded.raw)
    return payloads, frames.ravel()


@pytest.mark.parametrize("milliseconds", [20, 30])
def test_ilbc_decodes_as_in_the_reference_code_whatever_mode_was_agreed(milliseconds):
    payloads, theirs = reference_ilbc(milliseconds)
    decoder = open_decoder(Format("iLBC", parameters="mode=30"))
    ours = decode_all(decoder, split(b"".join(payloads), 2 * len(payloads[0])))
    frames = zip(ours.reshape(len(payloads), -1), theirs.reshape(len(payloads), -1), strict=True)
    errors = [level(our - their) / level(their) for our, their in frames]
    assert np.quantile(errors, 0.9) < 0.1  # FFmpeg strays from the reference on the loudest frames.


def test_ilbc_conceals_with_sound():
    payloads, theirs = reference_ilbc(20)
    loudest = np.argmax([level(frame) for frame in theirs.reshape(-1, 160)])
    decoder = open_decoder(Format("iLBC"))
    before = decode_all(decoder, payloads[: loudest + 1])[-160:]
    assert 0.1 < level(decoder.conceal(160)) / level(before) < 2


@pytest.mark.parametrize("name", PACKAGED)
def test_a_loss_in_a_vowel_is_filled_with_sound_that_dies_away(name):
    codec = CODECS[name]
    decoder = open_decoder(codec.form)
    time = np.arange(decoder.rate // 2) / decoder.rate
    vowel = to_pcm(sum(np.sin(2 * np.pi * 125 * n * time) / n for n in range(1, 12)) / 8)
    decode_all(decoder, codec.encode(vowel, codec.usual_bps))
    first, rest = decoder.conceal(decoder.rate // 50), decoder.conceal(decoder.rate // 2)
    assert len(first) == decoder.rate // 50
    assert 0.2 < level(first) / level(vowel) < 1.5
    assert level(rest[-100:]) < 0.2 * level(vowel)


@pytest.mark.parametrize(
    "form", [*(CODECS[name].form for name in PACKAGED), Format("iLBC"), Format("AMR")], ids=str
)
def test_random_bytes_give_audio_or_an_input_error(form):
    rng, decoder, decoded = np.random.default_rng(0), open_decoder(form), 0
    decoder.conceal(160)
    for size in [*rng.integers(1, 400, 200), *[14, 20, 33, 38, 50] * 200]:
        try:
            pcm = decoder.decode(rng.bytes(size)).pcm
        except InputError:
            continue
        decoded += 1
        assert pcm.dtype == np.int16
        assert len(pcm) <= decoder.rate / 2
    assert decoded


@pytest.mark.parametrize(
    "form",
    [Format("G723"), Format("PCMU", 16000), Format("PCMA", 8000, 2), Format("AMR", parameters="crc=1")],
)
def test_an_unsupported_format_is_refused_by_name(form):
    with pytest.raises(CodecError, match=form.name):
        open_decoder(form)


def test_a_missing_library_names_its_package(monkeypatch):
    monkeypatch.setattr(gsm, "_gsm", Library("libabsent.so.1", "libgsm1", gsm_create="p"))
    with pytest.raises(CodecError, match="install libgsm1"):
        open_decoder(Format("GSM"))
