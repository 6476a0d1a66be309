"""Telephony codecs, found by what SDP calls them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from agent.media.codecs import amr, g711, g722, g729, gsm, l16, opus, speex
from agent.media.codecs.base import CodecError, Decoder

__all__ = ["STATIC_FORMATS", "CodecError", "Decoder", "Format", "open_decoder"]


@dataclass(frozen=True, slots=True)
class Format:
    """What a payload type stands for: SDP's `rtpmap` and `fmtp`."""

    name: str
    clock: int = 8000
    """RTP timestamp units per second, which is not always the sample rate."""
    channels: int = 1
    parameters: str = ""

    def parameter(self, name: str) -> str | None:
        for setting in self.parameters.lower().replace(";", " ").replace(",", " ").split():
            key, _, value = setting.partition("=")
            if key == name:
                return value or "1"
        return None

    def canonical(self) -> "Format":
        """The same format under its registered name: peers vary the letter case, and add annexes."""
        return replace(self, name=_REGISTERED.get(self.name.lower(), self.name))


STATIC_FORMATS = {
    0: Format("PCMU"),
    3: Format("GSM"),
    4: Format("G723"),
    5: Format("DVI4"),
    6: Format("DVI4", 16000),
    7: Format("LPC"),
    8: Format("PCMA"),
    9: Format("G722"),
    10: Format("L16", 44100, 2),
    11: Format("L16", 44100),
    12: Format("QCELP"),
    13: Format("CN"),
    15: Format("G728"),
    18: Format("G729"),
}
"""The audio payload types that RFC 3551 assigns."""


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
    "AMR": ((8000,), lambda form: _amr(amr.NARROW, form)),
    "AMR-WB": ((16000,), lambda form: _amr(amr.WIDE, form)),
    "opus": (_PCM_RATES, lambda _: opus.OpusDecoder()),
    "speex": (speex.RATES, lambda form: speex.SpeexDecoder(form.clock)),
    "L16": (_PCM_RATES, lambda form: l16.L16Decoder(form.clock, form.channels)),
}
"""Each codec's clock rates, and how to open it."""
_REGISTERED = {name.lower(): name for name in (*_DECODERS, "CN", "telephone-event")}
_REGISTERED |= dict.fromkeys(("g729a", "g729b", "g729ab"), "G729")


def open_decoder(form: Format) -> Decoder:
    """A fresh decoder. Raises CodecError, naming the package where one is missing."""
    form = form.canonical()
    if form.name not in _DECODERS:
        raise CodecError(f"there is no decoder for {form.name}")
    clocks, opener = _DECODERS[form.name]
    if form.clock not in clocks or form.channels not in ((1, 2) if form.name in ("opus", "L16") else (1,)):
        raise CodecError(f"there is no decoder for {form.name}/{form.clock}/{form.channels}")
    return opener(form)
