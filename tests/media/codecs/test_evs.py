import ctypes

import numpy as np
import pytest

from agent.errors import InputError
from agent.media.codecs import amr, evs, open_decoder
from agent.media.codecs.base import CodecError
from agent.media.formats import Format
from tests.media.sounds import decode_all, level, likeness, speech


@pytest.fixture
def decoder():
    try:
        ctypes.CDLL("lib3gpp-evs.so")
    except OSError:
        pytest.skip("needs lib3gpp-evs.so on the library path")
    return open_decoder(Format("EVS", 16000))


def test_without_the_library_the_error_names_it(monkeypatch):
    monkeypatch.setattr(evs._evs, "_sonames", ["libabsent.so"])
    monkeypatch.delitem(vars(evs._evs), "decoder_size", raising=False)
    with pytest.raises(CodecError, match=r"docs/codecs\.md"):
        open_decoder(Format("EVS", 16000))


def test_a_payload_of_a_protected_size_is_one_frame_without_a_header():
    assert evs.unpack(bytes(33), header_full=False) == [evs.EvsFrame(False, 4, bytes(33))]


def test_a_header_may_have_a_mode_request_several_frames_and_padding():
    payload = b"\xff\x44\x4f\x0c" + b"a" * 33 + b"b" * 6 + b"\0"
    assert evs.unpack(payload, header_full=False) == [
        (False, 4, b"a" * 33),
        (False, 15, b""),
        (False, 12, b"b" * 6),
    ]


def test_seven_bytes_that_begin_with_a_mode_request_are_an_amr_silence_frame():
    assert evs.unpack(b"\xff\x39abcde", header_full=False) == [(True, 9, b"abcde")]


@pytest.mark.parametrize("mode", range(9))
def test_a_compact_amr_frame_is_rotated_back(mode):
    frame = amr.encode(speech(16000, 1), amr.WIDE, amr.WIDE.bitrates_bps[mode])[30][2:]
    bits = "".join(f"{byte:08b}" for byte in frame)[: amr.WIDE.speech_bits[mode]]
    bits = "111" + bits[1:] + bits[0]
    payload = int(bits + "0" * (-len(bits) % 8), 2).to_bytes(-(-len(bits) // 8), "big")
    assert evs.unpack(payload, header_full=False) == [(True, mode, frame)]


@pytest.mark.parametrize("payload", [b"", b"\x44" * 30, b"\x04abc", b"\x0d", b"\x0cabcdefgh"])
def test_a_malformed_header_is_refused(payload):
    with pytest.raises(InputError):
        evs.unpack(payload, header_full=True)


@pytest.mark.parametrize("bitrate_bps", [7200, 9600, 13200, 24400, 64000])
def test_speech_survives_and_a_loss_is_filled(decoder, bitrate_bps):
    spoken = speech(16000, 2)
    payloads = evs.encode(spoken, bitrate_bps)
    assert {len(payload) for payload in payloads} == {bitrate_bps // 400}
    heard = decode_all(decoder, payloads)
    assert likeness(heard, spoken) > 0.8
    decode_all(decoder, payloads[: np.argmax(np.abs(heard)) // 320])
    assert level(decoder.conceal(320)) > 0.1 * level(spoken)
