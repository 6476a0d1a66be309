"""One worker's legs, as the daemon keeps them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from agent.errors import InputError
from agent.ingest.sip.messages import (
    Closed,
    Declined,
    Decoded,
    Diverted,
    Key,
    Message,
    Notice,
    Opened,
    Packets,
    Skipped,
)
from agent.ingest.source import Consumer, OpenLeg, new_leg_id
from agent.leg import LegInfo
from agent.media import rtp
from agent.media.audio import Audio, Channel
from agent.media.codecs.base import to_samples
from agent.media.rtpstream import RtpStream

PAUSE_TICKS = 6
"""After this many ticks with no packet, what is held back for reordering is let go. A resting leg's
packets come at every fourth."""


class SipLeg:
    """Joins the stretches that PJSIP decodes and those that an `RtpStream` does, to which it is the leg."""

    def __init__(self, leg: OpenLeg) -> None:
        self._leg = leg
        self._receiver: RtpStream | None = None
        self._idle_ticks = self._packets = self._lost = 0

    def take_audio(self, decoded: Decoded) -> None:
        self._count(decoded)
        if decoded.pcm:
            samples = to_samples(np.frombuffer(decoded.pcm, np.int16))
            self._leg.feed(Audio(samples, decoded.rate, Channel(decoded.codec, decoded.bitrate_bps)))

    def take_count(self, skipped: Skipped) -> None:
        self._count(skipped)
        self._leg.skip(skipped.seconds)

    def divert(self, diverted: Diverted) -> None:
        self._end_receiver()
        self._receiver = RtpStream(self, diverted.formats)

    def take_packets(self, diverted: Packets) -> None:
        assert self._receiver
        self._idle_ticks = 0
        for data in diverted.packets:
            try:
                packet = rtp.parse(data)
            except InputError:  # RTCP, STUN or a keep-alive.
                continue
            self._receiver.push(packet)

    def tick(self) -> None:
        self._idle_ticks += 1
        if self._receiver and self._idle_ticks == PAUSE_TICKS:
            self._receiver.flush()

    def close(self) -> None:
        self._end_receiver()
        self._leg.end(packets=self._packets, lost=self._lost)

    def _count(self, stretch: Decoded | Skipped) -> None:
        self._end_receiver()
        self.end(packets=stretch.packets, lost=stretch.lost)

    def _end_receiver(self) -> None:
        if self._receiver:
            self._receiver.end()
            self._receiver = None

    @property
    def resting(self) -> bool:
        return self._leg.resting

    def feed(self, audio: Audio) -> None:
        self._leg.feed(audio)

    def skip(self, seconds: float) -> None:
        self._leg.skip(seconds)

    def abandon(self, reason: str, **fields: Any) -> None:
        self._leg.abandon(reason, **fields)

    def end(self, *, packets: int = 0, lost: int = 0) -> None:
        """A stretch is over."""
        self._packets += packets
        self._lost += lost


class Legs:
    def __init__(self, consumer: Consumer) -> None:
        self._consumer = consumer
        self._legs: dict[Key, SipLeg] = {}

    def handle(self, messages: Iterable[Message]) -> None:
        """Take one tick's messages."""
        for leg in self._legs.values():
            leg.tick()
        for message in messages:
            match message:
                case Decoded():
                    self._legs[message.key].take_audio(message)
                case Skipped():
                    self._legs[message.key].take_count(message)
                case Diverted():
                    self._legs[message.key].divert(message)
                case Packets():
                    self._legs[message.key].take_packets(message)
                case Opened():
                    self._legs[message.key] = SipLeg(self._open(message))
                case Closed():
                    self._legs.pop(message.key).close()
                case Declined():
                    declined = self._open(message)
                    declined.abandon("codec", detail=message.detail)
                    declined.end()
                case Notice():
                    self._consumer.report(message.event)

    def resting(self) -> frozenset[Key]:
        return frozenset(key for key, leg in self._legs.items() if leg.resting)

    def abandon_all(self) -> None:
        """The worker has gone, and its calls with it."""
        while self._legs:
            _, leg = self._legs.popitem()
            leg.abandon("error", detail="the PJSIP worker that carried this call was lost")
            leg.close()

    def _open(self, about: Opened | Declined) -> OpenLeg:
        return self._consumer.open(LegInfo(new_leg_id(), about.call_id, about.codec, about.details))
