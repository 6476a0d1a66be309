import numpy as np
import pytest

from agent.errors import InputError
from agent.media.codecs import amr, open_decoder
from agent.media.formats import Format
from tests.media.sounds import decode_all, level, speech

BANDS = pytest.mark.parametrize(("band", "name"), [(amr.NARROW, "AMR"), (amr.WIDE, "AMR-WB")])


def repack(payloads, band, *, octet_aligned):
    """Several octet-aligned payloads as one, written out bit by bit from RFC 4867 section 4."""
    sizes = dict(enumerate(band.speech_bits)) | band.other_bits
    fields = ["1111"]
    fields += [f"{int(n < len(payloads))}{payload[1] >> 2 & 31:05b}" for n, payload in enumerate(payloads, 1)]
    fields += [
        "".join(f"{byte:08b}" for byte in payload[2:])[: sizes[payload[1] >> 3]] for payload in payloads
    ]
    bits = "".join(field + "0" * (-len(field) % 8 * octet_aligned) for field in fields)
    return int(bits + "0" * (-len(bits) % 8), 2).to_bytes(-(-len(bits) // 8), "big")


def talk_then_silence(band):
    hiss = np.random.default_rng(0).normal(0, 10, 2 * band.rate).astype(np.int16)
    return amr.encode(np.concatenate([speech(band.rate, 1), hiss]), band, band.bitrates_bps[2], dtx=True)


@BANDS
@pytest.mark.parametrize("octet_aligned", [False, True])
@pytest.mark.parametrize("frames", [1, 3])
def test_both_packings_give_the_same_audio_with_silence_frames_among_the_speech(
    band, name, octet_aligned, frames
):
    payloads = talk_then_silence(band)
    assert {payload[1] >> 3 for payload in payloads} == {2, len(band.speech_bits), amr.NO_DATA}
    packed = [
        repack(payloads[n : n + frames], band, octet_aligned=octet_aligned) for n in range(0, 150, frames)
    ]
    decoder = open_decoder(
        Format(name, band.rate, parameters=f"mode-set=2; Octet-Align={int(octet_aligned)}")
    )
    heard = decode_all(decoder, packed)
    assert np.array_equal(heard, decode_all(amr.AmrDecoder(band, octet_aligned=True), payloads))
    assert level(heard[-band.rate :]) < 50
    assert decoder.decode(packed[-1]).speech_bits == 0


@BANDS
def test_the_other_packing_is_refused_not_turned_into_noise(band, name):
    for payload in amr.encode(speech(band.rate, 0.2), band, band.bitrates_bps[-1]):
        with pytest.raises(InputError, match="table of contents"):
            open_decoder(Format(name, band.rate)).decode(payload)
