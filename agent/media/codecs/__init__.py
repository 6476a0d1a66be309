"""Telephony codecs, found by what SDP calls them."""

from collections.abc import Callable

from agent.media.codecs import amr, evs, g711, g722, g729, gsm, ilbc, l16, opus, speex
from agent.media.codecs.base import CodecError, Decoder
from agent.media.formats import Format


def _amr(band: amr.Band, form: Format) -> Decoder:
    for option in ("crc", "robust-sorting", "interleaving"):
        if form.parameter(option) not in (None, "0"):
            raise CodecError(f"{form.name} with {option} is not supported")
    return amr.AmrDecoder(band, octet_aligned=form.parameter("octet-align") == "1")


_PCM_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
_DECODERS: dict[str, tuple[tuple[int, ...], Callable[[Format], Decoder]]] = {
    "PCMU": ((8000,), lambda _: g711.G711Decoder(g711.MU_LAW)),
    "PCMA": ((8000,), lambda _: g711.G711Decoder(g711.A_LAW)),
    "G722": ((8000, 16000), lambda _: g722.G722Decoder()),
    "G729": ((8000,), lambda _: g729.G729Decoder()),
    "GSM": ((8000,), lambda _: gsm.GsmDecoder()),
    "iLBC": ((8000,), lambda _: ilbc.IlbcDecoder()),
    "AMR": ((8000,), lambda form: _amr(amr.NARROW, form)),
    "AMR-WB": ((16000,), lambda form: _amr(amr.WIDE, form)),
    "EVS": ((16000,), lambda form: evs.EvsDecoder(header_full=form.parameter("hf-only") == "1")),
    "opus": (_PCM_RATES, lambda _: opus.OpusDecoder()),
    "speex": (speex.RATES, lambda form: speex.SpeexDecoder(form.clock)),
    "L16": (_PCM_RATES, lambda form: l16.L16Decoder(form.clock, form.channels)),
}
"""Each codec's clock rates, and how to open it."""


def open_decoder(form: Format) -> Decoder:
    """A fresh decoder. Raises CodecError, naming the package where one is missing."""
    if form.name not in _DECODERS:
        raise CodecError(f"there is no decoder for {form.name}")
    clocks, opener = _DECODERS[form.name]
    if form.clock not in clocks or form.channels not in ((1, 2) if form.name in ("opus", "L16") else (1,)):
        raise CodecError(f"there is no decoder for {form.name}/{form.clock}/{form.channels}")
    return opener(form)
