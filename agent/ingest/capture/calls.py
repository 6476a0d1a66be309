"""Finds the legs of calls in a stream of frames, and feeds them to a consumer.

A leg is the RTP from one address and port to another, within one call. The only clock is the frames' own.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

from agent.errors import InputError
from agent.ingest.capture.dialogs import LINGER_S, Call, Dialogs, Signalling
from agent.ingest.capture.files import Frame
from agent.ingest.capture.network import Dissector, Endpoint, host, host_and_port
from agent.ingest.capture.tcp import SipConnections
from agent.ingest.source import Opener, OpenLeg
from agent.leg import LegInfo
from agent.media import rtp
from agent.media.formats import NOT_AUDIO, STATIC_FORMATS, UNKNOWN_CODEC
from agent.media.rtpstream import RtpStream

MOST_LEGS = 4000
MOST_CANDIDATES = 4096
TICK_S = 0.5
NO_MEDIA_S = 15
HOLD_S = 300
"""How long a leg may be silent while its call goes on."""
UNSIGNALLED_IDLE_S = 30
PROOF_PACKETS = 4
"""Without signalling, this many packets in sequence show that a flow is RTP."""
LOWEST_MEDIA_PORT = 1024

_AUDIO_TYPES = frozenset({*STATIC_FORMATS, *range(96, 128)})
_Path = tuple[Endpoint, Endpoint]


@dataclass(slots=True)
class _Flow:
    stream: RtpStream
    call: Call | None
    heard_s: float
    explained: tuple[int, int] | None = None
    """The version of the dialogs, and the SSRC, for which its call and formats were looked up."""


class CallTracker:
    def __init__(self, consumer: Opener, name: str, details: Mapping[str, str], origin: str = "") -> None:
        """Legs are numbered after `name`. Without SIP, the call id is `origin` or else the addresses."""
        self.dissector = Dissector()
        self._consumer, self._details, self._origin = consumer, details, origin
        self._leg_names = (f"{name}#{number}" for number in itertools.count(1))
        self._dialogs = Dialogs()
        self._connections = SipConnections()
        self._flows: dict[_Path, _Flow] = {}
        self._candidates: dict[_Path, list[rtp.RtpPacket]] = {}
        self._keyed_by_zrtp: dict[_Path, float] = {}
        self._now_s = self._ticked_s = 0.0

    def feed(self, frame: Frame) -> None:
        self.advance(frame.time_s)
        packet = self.dissector.dissect(frame)
        if packet is None:
            return
        source, destination, payload, tcp_sequence, _ = packet
        if tcp_sequence is not None:
            for sender, message in self._connections.feed(packet):
                self._dialogs.hear(sender, message, self._now_s)
        elif rtp.is_rtp(payload):
            self._hear_rtp((source, destination), payload)
        elif rtp.is_zrtp_agreement(payload):
            self._hear_zrtp((source, destination))
            self._hear_zrtp((destination, source))
        elif b"SIP/2.0" in payload:
            self._dialogs.hear(source, payload, self._now_s)

    def advance(self, time_s: float) -> None:
        """Let time pass, which ends silent legs. It never runs backwards."""
        if time_s > self._now_s:
            self._now_s = time_s
            if time_s - self._ticked_s >= TICK_S:
                self._tick()

    def close(self) -> None:
        """End every leg."""
        for path in list(self._flows):
            self._flows.pop(path).stream.end()
        for call in self._dialogs.calls.values():
            self._report_if_silent(call)

    def _hear_rtp(self, path: _Path, payload: bytes) -> None:
        try:
            packet = rtp.parse(payload)
        except InputError:
            return
        flow = self._flows.get(path)
        if flow is None or flow.explained != (self._dialogs.version, packet.ssrc):
            flow = self._look_up(path, flow, packet)
        if flow:
            flow.heard_s = self._now_s
            flow.stream.push(packet)

    def _look_up(self, path: _Path, flow: _Flow | None, packet: rtp.RtpPacket) -> _Flow | None:
        told = self._dialogs.explain(*path)
        if told and not told.audio:
            return None
        if flow and told and told.call is not flow.call:
            same_source = flow.explained is not None and flow.explained[1] == packet.ssrc
            if flow.call is None or flow.call.over or not same_source:  # Another call has these ports now.
                self._flows.pop(path).stream.end()
                flow = None
        if flow is None:
            if not (told or self._proves_rtp(path, packet)):
                return None
            flow = self._open(path, told, packet)
        elif told:
            flow.stream.formats = {**flow.stream.formats, **told.formats}
            if told.encrypted:
                flow.stream.abandon("encrypted")
        flow.explained = (self._dialogs.version, packet.ssrc)
        return flow

    def _proves_rtp(self, path: _Path, packet: rtp.RtpPacket) -> bool:
        if packet.payload_type not in _AUDIO_TYPES or min(path[0][1], path[1][1]) < LOWEST_MEDIA_PORT:
            return False
        earlier = self._candidates.pop(path, [])
        steps = {packet.sequence - other.sequence & 0xFFFF for other in earlier if other.ssrc == packet.ssrc}
        if len(self._candidates) == MOST_CANDIDATES:
            del self._candidates[next(iter(self._candidates))]
        proven = sum(0 < step <= 4 * PROOF_PACKETS for step in steps) >= PROOF_PACKETS - 1
        self._candidates[path] = earlier if proven or packet in earlier else [*earlier[-7:], packet]
        return proven

    def _open(self, path: _Path, told: Signalling | None, packet: rtp.RtpPacket) -> _Flow:
        if len(self._flows) == MOST_LEGS:
            quietest = self._flows.pop(min(self._flows, key=lambda known: self._flows[known].heard_s))
            quietest.stream.abandon("overload")
            quietest.stream.end()
        formats = STATIC_FORMATS | (told.formats if told else {})
        form = formats.get(packet.payload_type)
        codec = form.name if form else UNKNOWN_CODEC
        if told and codec in NOT_AUDIO:
            codec = told.call.expected_codec or codec
        addresses = {"rtp": " > ".join(map(host_and_port, path))}
        if told:
            leg = self._open_leg(told.call.call_id, codec, told.details | addresses)
        else:
            leg = self._open_leg(self._origin or addresses["rtp"], codec, {"peer": host(path[0])} | addresses)
        flow = self._flows[path] = _Flow(RtpStream(leg, formats), told.call if told else None, self._now_s)
        if self._keyed_by_zrtp.pop(path, None) is not None or (told and told.encrypted):
            flow.stream.abandon("encrypted")
        for earlier in self._candidates.pop(path, []):
            if earlier.ssrc == packet.ssrc:
                flow.stream.push(earlier)
        return flow

    def _open_leg(self, call_id: str, codec: str, details: Mapping[str, str]) -> OpenLeg:
        return self._consumer.open(
            LegInfo(next(self._leg_names), call_id, codec, {**self._details, **details})
        )

    def _hear_zrtp(self, path: _Path) -> None:
        if told := self._dialogs.explain(*path):
            told.call.keyed_by_zrtp = True  # It stays so when a re-INVITE moves the media.
        if path in self._flows:
            self._flows[path].stream.abandon("encrypted")
        elif len(self._keyed_by_zrtp) < MOST_CANDIDATES:
            self._keyed_by_zrtp[path] = self._now_s

    def _tick(self) -> None:
        now_s = self._ticked_s = self._now_s
        for sender, message in self._connections.skip_gaps():
            self._dialogs.hear(sender, message, now_s)
        for path, flow in list(self._flows.items()):
            call, idle_s = flow.call, now_s - flow.heard_s
            if call:
                call.active_s = max(call.active_s, flow.heard_s)
            if idle_s > (UNSIGNALLED_IDLE_S if call is None else LINGER_S if call.over else HOLD_S):
                self._flows.pop(path).stream.end()
            elif idle_s > TICK_S:
                flow.stream.flush()
        for call in self._dialogs.calls.values():
            if (
                not call.accounted_for
                and call.answered_s is not None
                and now_s - call.answered_s > NO_MEDIA_S
            ):
                self._report_if_silent(call)
        for call in self._dialogs.expire(now_s):
            self._report_if_silent(call)
        self._keyed_by_zrtp = {
            path: when_s
            for path, when_s in self._keyed_by_zrtp.items()
            if now_s - when_s < UNSIGNALLED_IDLE_S
        }

    def _report_if_silent(self, call: Call) -> None:
        """An answered call without a packet either way: its media takes a path that is not mirrored."""
        if call.from_start and call.answered_s is not None and not call.accounted_for and call.expected_codec:
            call.accounted_for = True
            leg = self._open_leg(call.call_id, call.expected_codec, call.details)
            leg.abandon("no_media")
            leg.end()
