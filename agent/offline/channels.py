"""Telephone channels, simulated with the real encoders and the daemon's own decoders and concealment.

    rng = np.random.default_rng(0)
    route = Route.parse("amr-nb:12200+pcmu/loss10-burst")  # or random_route(rng)
    audio = route.transmit(samples, rng)  # 16 kHz in. Out: 8 kHz, Channel("PCMU", 64000.0, about 0.1)

A route is hops joined by `+`, and a hop is `CODEC[:BITRATE][/lossPERCENT[-burst]]`, with a codec from CODECS
or FILE_CODECS. The audio's channel tells of the last hop alone, as the daemon's would: earlier loss is heard,
not counted. `clean` is the audio untouched, and `pcm8` is 16-bit PCM at 8 kHz.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import soxr
from numpy.typing import NDArray

from agent.errors import InputError
from agent.media.audio import RATE, Audio, Channel, Samples
from agent.media.codecs import amr, evs, g711, g722, g729, gsm, l16, open_decoder, opus, speex
from agent.media.codecs.base import PACKETS_PER_S, Pcm, to_pcm, to_samples
from agent.media.formats import Format
from agent.offline.filecodecs import FILE_CODECS

MEAN_BURST_PACKETS = 3
MOST_LOSS_PERCENT = 50


@dataclass(frozen=True)
class Codec:
    form: Format
    encode: Callable[[Pcm, int], list[bytes]]
    """Audio and a bitrate in, 20 ms payloads out."""
    usual_bps: int
    choices_bps: Sequence[int] = ()

    @property
    def sample_by_sample(self) -> bool:
        return self.form.name in ("PCMU", "PCMA")


CODECS = {
    "clean": Codec(Format("L16", RATE), lambda pcm, _: l16.encode(pcm, RATE), 256000),
    "pcm8": Codec(Format("L16"), lambda pcm, _: l16.encode(pcm, 8000), 128000),
    "pcmu": Codec(Format("PCMU"), lambda pcm, _: g711.MU_LAW.encode(pcm), 64000),
    "pcma": Codec(Format("PCMA"), lambda pcm, _: g711.A_LAW.encode(pcm), 64000),
    "g722": Codec(Format("G722"), lambda pcm, _: g722.encode(pcm), 64000),
    "g729": Codec(Format("G729"), lambda pcm, _: g729.encode(pcm), 8000),
    "gsm": Codec(Format("GSM"), lambda pcm, _: gsm.encode(pcm), 13200),
    "amr-nb": Codec(
        Format("AMR", parameters="octet-align=1"),
        lambda pcm, bps: amr.encode(pcm, amr.NARROW, bps),
        12200,
        amr.NARROW.bitrates_bps,
    ),
    "amr-wb": Codec(
        Format("AMR-WB", 16000, parameters="octet-align=1"),
        lambda pcm, bps: amr.encode(pcm, amr.WIDE, bps),
        12650,
        amr.WIDE.bitrates_bps,
    ),
    "evs": Codec(Format("EVS", 16000), evs.encode, 13200, evs.BITRATES_BPS),
    "opus": Codec(Format("opus", 48000, 2), opus.encode, 24000, range(6000, 128001)),
    "speex-nb": Codec(
        Format("speex"), lambda pcm, bps: speex.encode(pcm, 8000, bps), 15000, speex.NARROW_BITRATES_BPS
    ),
    "speex-wb": Codec(
        Format("speex", 16000), lambda pcm, bps: speex.encode(pcm, 16000, bps), 27800, speex.WIDE_BITRATES_BPS
    ),
}


@dataclass(frozen=True)
class Hop:
    """One encoding, one lossy network and one decoding."""

    codec: str
    bitrate_bps: int | None = None
    loss_percent: int = 0
    bursty: bool = False

    def __post_init__(self) -> None:
        if not (codec := CODECS.get(self.codec) or FILE_CODECS.get(self.codec)):
            raise InputError(
                f"unknown codec {self.codec!r}: choose from {', '.join([*CODECS, *FILE_CODECS])}"
            )
        if self.loss_percent and self.codec in FILE_CODECS:
            raise InputError(f"{self.codec} is a format of recordings, which lose no packets")
        choices = codec.choices_bps or [codec.usual_bps]
        if self.bitrate_bps is not None and self.bitrate_bps not in choices:
            listed = (
                f"{choices[0]} to {choices[-1]}"
                if isinstance(choices, range)
                else ", ".join(map(str, choices))
            )
            raise InputError(f"{self.codec} has no bitrate of {self.bitrate_bps} bit/s: choose from {listed}")
        if self.loss_percent > MOST_LOSS_PERCENT:
            raise InputError(f"a loss of {self.loss_percent}% is over the limit of {MOST_LOSS_PERCENT}%")

    @classmethod
    def parse(cls, name: str) -> "Hop":
        match = re.fullmatch(r"([\w-]+)(?::(\d{1,9}))?(?:/loss(\d{1,9})(-burst)?)?", name.strip().lower())
        if not match:
            raise InputError(f"{name!r} is not of the form CODEC[:BITRATE][/lossPERCENT[-burst]]")
        codec, bitrate, loss, burst = match.groups()
        return cls(codec, int(bitrate) if bitrate else None, int(loss or 0), bool(burst))

    def __str__(self) -> str:
        bitrate = f":{self.bitrate_bps}" if self.bitrate_bps else ""
        loss = f"/loss{self.loss_percent}{'-burst' * self.bursty}" if self.loss_percent else ""
        return self.codec + bitrate + loss

    def transmit(self, samples: Samples, rate: int, rng: np.random.Generator) -> Audio:
        if stored := FILE_CODECS.get(self.codec):
            return stored.through(samples, rate, self.bitrate_bps or stored.usual_bps)
        codec = CODECS[self.codec]
        if self.codec == "clean" and rate <= RATE and not self.loss_percent:
            return Audio(samples, rate, Channel(codec.form.name, float(codec.usual_bps)))
        decoder = open_decoder(codec.form)
        if not len(samples):
            return Audio(samples, decoder.rate, Channel(codec.form.name))
        if rate != decoder.rate:
            samples = soxr.resample(samples, rate, decoder.rate)
        payloads = codec.encode(to_pcm(samples), self.bitrate_bps or codec.usual_bps)
        if codec.sample_by_sample and not self.loss_percent:
            whole = to_samples(decoder.decode(b"".join(payloads))[0][: len(samples)])
            return Audio(whole, decoder.rate, Channel(codec.form.name, float(codec.usual_bps)))
        lost = self._losses(len(payloads), rng)
        pieces, bits = [], []
        for payload, missing in zip(payloads, lost.tolist(), strict=True):
            if missing:
                pieces.append(decoder.conceal(decoder.rate // PACKETS_PER_S))
            else:
                pcm, speech_bits = decoder.decode(payload)
                pieces.append(pcm)
                bits += [speech_bits] if speech_bits else []
        bitrate_bps = PACKETS_PER_S * sum(bits) / len(bits) if bits else None
        channel = Channel(codec.form.name, bitrate_bps, float(lost.mean()))
        return Audio(to_samples(np.concatenate(pieces)[: len(samples)]), decoder.rate, channel)

    def _losses(self, packets: int, rng: np.random.Generator) -> NDArray[np.bool_]:
        """Independent losses, or Gilbert's two-state model. A receiver cannot miss the first packet."""
        share = self.loss_percent / 100
        stay_lost = 1 - 1 / MEAN_BURST_PACKETS if self.bursty else share
        become_lost = (1 - stay_lost) * share / (1 - share)
        lost = [False]
        for chance in rng.random(packets - 1).tolist():
            lost.append(chance < (stay_lost if lost[-1] else become_lost))
        return np.array(lost)


@dataclass(frozen=True)
class Route:
    """The hops from a caller to the daemon. `str(route)` is its name."""

    hops: tuple[Hop, ...]

    @classmethod
    def parse(cls, name: str) -> "Route":
        return cls(tuple(map(Hop.parse, name.split("+"))))

    def __str__(self) -> str:
        return "+".join(map(str, self.hops))

    def require_codecs(self) -> None:
        """Raises an `InputError` that names a library which this route needs and the machine lacks."""
        self.transmit(np.zeros(RATE, np.float32), np.random.default_rng(0))

    def transmit(self, samples: Samples, rng: np.random.Generator, rate: int = RATE) -> Audio:
        """What the daemon would make of some audio: as long, and late by the codecs' few milliseconds."""
        audio = self.hops[0].transmit(samples, rate, rng)
        for hop in self.hops[1:]:
            audio = hop.transmit(audio.samples, audio.rate, rng)
        return audio


_UPSTREAM = {"amr-nb": 8, "amr-wb": 4, "gsm": 2, "g729": 3, "opus": 3}
_NOT_G711 = {"clean": 2, "pcm8": 1, "g722": 3, "g729": 2, "gsm": 1, "amr-nb": 2, "amr-wb": 3, "opus": 4}
_NOT_G711 |= {"speex-nb": 1, "speex-wb": 2}
_DRAWN_BPS = {
    "amr-nb": (4750, 5900, 7400, 7950, 10200, 12200, 12200, 12200),
    "amr-wb": (6600, 8850, 12650, 12650, 15850, 23850),
    "opus": (8000, 12000, 16000, 20000, 24000, 32000, 48000),
    "speex-nb": (8000, 11000, 15000, 24600),
    "speex-wb": (9800, 12800, 16800, 23800, 27800),
}


def random_route(rng: np.random.Generator) -> Route:
    """A route to train on. Half end in G.711, and half of those are tandems. A quarter lose packets."""

    def draw(weights: dict[str, int]) -> str:
        return str(rng.choice([codec for codec, weight in weights.items() for _ in range(weight)]))

    ends_in_g711 = rng.random() < 0.5
    codecs = [draw({"pcmu": 1, "pcma": 1} if ends_in_g711 else _NOT_G711)]
    if rng.random() < (0.5 if ends_in_g711 else 0.15):
        codecs.insert(0, draw(_UPSTREAM if ends_in_g711 else _UPSTREAM | {"pcmu": 20}))
    lossy = int(rng.integers(len(codecs))) if rng.random() < 0.25 else None
    hops = []
    for index, codec in enumerate(codecs):
        bitrate_bps = int(rng.choice(_DRAWN_BPS[codec])) if codec in _DRAWN_BPS else None
        loss_percent = int(rng.choice((2, 5, 10, 10, 20))) if index == lossy else 0
        hops.append(Hop(codec, bitrate_bps, loss_percent, loss_percent > 0 and rng.random() < 0.5))
    return Route(tuple(hops))
