"""The legs of one WebSocket call, and the audio format that its peer announced."""

from collections.abc import Callable, Mapping

import numpy as np

from agent.errors import InputError
from agent.ingest.connections.pcm import CHANNEL, PcmFeed
from agent.ingest.source import Consumer, OpenLeg, new_leg_id
from agent.ingest.websocket.announcement import parse_rate
from agent.leg import LegInfo
from agent.media.audio import Audio, Channel
from agent.media.codecs import open_decoder
from agent.media.codecs.base import Decoder, to_samples
from agent.media.formats import Format

CODED = {"ulaw": "PCMU", "alaw": "PCMA", "g722": "G722"}
"""Asterisk's names for the codecs that are taken besides PCM."""
CODED_BPS = 64_000
LINEAR = {
    f"slin{rate // 1000}": rate for rate in (8000, 12000, 16000, 24000, 32000, 44100, 48000, 96000, 192000)
}
LINEAR["slin"] = 8000
PCM_NAMES = ("l16", "pcm", "s16le", "pcm16", "pcm_s16le", "linear16")
DEFAULT_RATE = 8000
PACE_S = 1.0
"""How long audio with no stated rate is timed before it is analysed. No verdict is due so soon."""


class StreamedCall:
    """One leg, or two for stereo. What cannot be understood gets `defer`, with the reason `codec`."""

    def __init__(self, consumer: Consumer, peer: str, facts: Mapping[str, str]) -> None:
        name = facts.get("format", "l16").lower()
        codec = CHANNEL.codec if name in LINEAR or name in PCM_NAMES else CODED.get(name, name)
        details = {"source": "websocket", "peer": peer}
        details |= {party: facts[party] for party in ("caller", "callee") if party in facts}
        first = facts.get("direction", "").lower()
        directions = [first if first in ("caller", "callee") else ""]
        if facts.get("channels") == "2":
            directions = ["callee", "caller"] if first == "callee" else ["caller", "callee"]
        call_id = facts.get("call_id") or new_leg_id()
        self._legs = [
            consumer.open(
                LegInfo(new_leg_id(), call_id, codec, details | ({"direction": who} if who else {}))
            )
            for who in directions
        ]
        self._feeds = [PcmFeed(leg) for leg in self._legs]
        self._packets = 0
        self._rest = b""
        self._rate = DEFAULT_RATE
        self._pace: Pace | None = None
        self._play: Callable[[bytes], None] = self._play_pcm
        try:
            self._choose_format(name, facts)
        except InputError as error:
            self._abandon(str(error))

    def feed(self, messages: list[bytes], now: float) -> None:
        self._packets += len(messages)
        data = b"".join(messages)
        if self._pace:
            if (speed := self._pace.add(data, now)) is None:
                return
            data, self._pace = bytes(self._pace.held), None
            if any(abs(speed / multiple - 1) < 0.15 for multiple in (2, 3, 4, 6)):
                self._abandon(
                    f"audio comes {speed:.0f} times too fast for 8 kHz: state its rate and channels"
                )
        self._play(data)

    def end(self) -> None:
        if self._pace:
            self._play(bytes(self._pace.held))
        for leg in self._legs:
            leg.end(packets=self._packets)

    def _choose_format(self, name: str, facts: Mapping[str, str]) -> None:
        if facts.get("channels", "1") not in (("1",) if name in CODED else ("1", "2")):
            raise InputError(f"{facts['channels']} channels of {name} are not supported")
        if name in CODED:
            self._play = CodedFeed(self._legs[0], Format(CODED[name])).feed
        elif name not in LINEAR and name not in PCM_NAMES:
            raise InputError(
                f"the format {name!r} is not supported: have the PBX send slin, ulaw, alaw or g722"
            )
        elif "rate" in facts:
            self._rate = parse_rate(facts["rate"])
        elif name in LINEAR:
            self._rate = LINEAR[name]
        else:
            self._pace = Pace(2 * DEFAULT_RATE * len(self._legs))

    def _play_pcm(self, data: bytes) -> None:
        data = self._rest + data
        whole = len(data) - len(data) % (2 * len(self._legs))
        self._rest = data[whole:]
        frames = np.frombuffer(data[:whole], "<i2").reshape(-1, len(self._legs))
        for feed, samples in zip(self._feeds, frames.T, strict=True):
            feed.feed(samples.tobytes(), self._rate)

    def _abandon(self, detail: str) -> None:
        for leg in self._legs:
            leg.abandon("codec", detail=detail)


class CodedFeed:
    """Decodes one leg's audio, except while the leg rests."""

    def __init__(self, leg: OpenLeg, form: Format) -> None:
        self._leg = leg
        self._form = form
        self._channel = Channel(form.name, CODED_BPS)
        self._decoder: Decoder | None = open_decoder(form)

    def feed(self, data: bytes) -> None:
        if self._leg.resting:
            self._decoder = None  # It would remember audio that the next does not follow.
            self._leg.skip(8 * len(data) / CODED_BPS)
        else:
            self._decoder = decoder = self._decoder or open_decoder(self._form)
            self._leg.feed(Audio(to_samples(decoder.decode(data).pcm), decoder.rate, self._channel))


class Pace:
    """Times a stream. mod_audio_stream doesn't state its rate, and a voice at half speed would seem fake."""

    def __init__(self, bytes_per_s: int) -> None:
        self.held = bytearray()
        self._bytes_per_s = bytes_per_s
        self._first: tuple[float, int] | None = None

    def add(self, data: bytes, now: float) -> float | None:
        """Once it is known, the speed as a multiple of the expected one."""
        self.held += data
        self._first = self._first or (now, len(self.held))  # The first read may be a backlog.
        began, backlog = self._first
        if now - began >= PACE_S:
            return (len(self.held) - backlog) / self._bytes_per_s / (now - began)
        return float("inf") if len(self.held) > 10 * PACE_S * self._bytes_per_s else None
