"""Finds the legs of calls in a stream of frames, and feeds them to a consumer.

A leg is the RTP from one address and port to another, within one call. The only clock is the frames' own.
"""

import logging
import re
import struct
from collections.abc import Iterable, Mapping
from datetime import datetime, timezone
from socket import IPPROTO_UDP

from agent.errors import InputError
from agent.ingest.capture.dialogs import LINGER_S, Dialogs
from agent.ingest.capture.files import Frame
from agent.ingest.capture.flows import Path, RtpFlow
from agent.ingest.capture.network import ETHERNET, Dissector, Endpoint, Packet, host, host_and_port
from agent.ingest.capture.overheard import OverheardCall, Protection, Signalling
from agent.ingest.capture.tcp import SipConnections
from agent.ingest.signalling.sipmessage import START_LINE
from agent.ingest.source import Opener, OpenLeg, new_leg_id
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
_PLAUSIBLE_TIMES = (365 * 86400, 2**32)
"""From 1971 on. A device that has no clock writes earlier ones."""
_PLAIN_HEADERS = struct.Struct("12x3sx2s2x2sxB2x14s2xB7x4s")
"""Of Ethernet, IPv4, UDP and RTP: what is the same in every packet of a stream, if their sizes are alike."""
_PLAIN_START = b"\x08\0\x45"
_PLAIN_BYTES = 42
_NO_SHORTCUT = (None, 0)
_TEXT = re.compile(rb"[\t\r\n -~]{8}")
MOST_SHORTCUTS = 4 * MOST_LEGS

log = logging.getLogger(__name__)


class CallTracker:
    def __init__(self, consumer: Opener, name: str, details: Mapping[str, str], origin: str = "") -> None:
        """Legs are numbered after `name`. Without SIP, the call id is `origin` or else the addresses."""
        self.dissector = Dissector()
        self.legs_opened = 0
        self._consumer, self._details, self._origin = consumer, details, origin
        self._name = name
        self._dialogs = Dialogs()
        self._connections = SipConnections()
        self._flows: dict[Path, RtpFlow] = {}
        self._shortcuts: dict[tuple[object, ...], tuple[RtpFlow, int]] = {}
        """By the headers of a frame that has been dissected: its flow, and where its datagram ends."""
        self._candidates: dict[Path, list[tuple[rtp.RtpPacket, bytes]]] = {}
        self._keyed_by_zrtp: dict[Path, float] = {}
        self._now_s = self._ticked_s = 0.0

    def feed(self, frame: Frame) -> None:
        self.advance(frame.time_s)
        self.feed_all(frame.link, (frame.data,))

    def feed_all(self, link: int, frames: Iterable[bytes]) -> None:
        """Take frames that have come since the time last advanced."""
        now_s, shortcuts = self._now_s, self._shortcuts
        for data in frames:
            headers = None
            if link == ETHERNET and len(data) >= _PLAIN_HEADERS.size:
                headers = _PLAIN_HEADERS.unpack_from(data)
                flow, end = shortcuts.get(headers, _NO_SHORTCUT)
                if flow and flow.looked_up and len(data) >= end and data[_PLAIN_BYTES + 1] < 128:  # Not RTCP.
                    flow.heard_s = now_s
                    flow.receive(data[_PLAIN_BYTES:end], now_s)
                    continue
            if packet := self.dissector.dissect(Frame(now_s, link, data)):
                flow = self._hear(packet)
                if flow and headers and _is_plain(data, packet) and len(shortcuts) < MOST_SHORTCUTS:
                    shortcuts[headers] = flow, _PLAIN_BYTES + len(packet.payload)

    def advance(self, time_s: float) -> None:
        """Let time pass, which ends silent legs. It never runs backwards."""
        if time_s > self._now_s:
            self._now_s = time_s
            if time_s - self._ticked_s >= TICK_S:
                self._tick()

    def close(self) -> None:
        """End every leg."""
        for path in list(self._flows):
            self._end(path)
        for call in self._dialogs.calls.values():
            self._report_if_silent(call)

    def _hear(self, packet: Packet) -> RtpFlow | None:
        """Returns the flow, if it is a packet of one."""
        source, destination, payload, tcp_sequence, _ = packet
        if tcp_sequence is not None:
            for sender, message in self._connections.feed(packet):
                self._hear_sip(sender, message)
        elif rtp.is_rtp(payload):
            return self._hear_rtp((source, destination), payload)
        elif rtp.is_zrtp_agreement(payload):
            self._hear_zrtp((source, destination))
            self._hear_zrtp((destination, source))
        elif b"SIP/2.0" in payload:
            if START_LINE.match(payload.lstrip(b"\r\n")):
                self._hear_sip(source, payload)
            elif not _TEXT.match(payload):
                self.dissector.count_unread(f"SIP in an unknown tunnel to UDP port {destination[1]}")
        return None

    def _hear_sip(self, sender: Endpoint, message: bytes) -> None:
        try:
            call = self._dialogs.hear(sender, message, self._now_s)
        except Exception:  # One message must not end every other call's legs.
            log.exception("a SIP message from %s could not be followed", host(sender))
            self.dissector.count_unread("SIP that could not be followed")
            return
        if call:
            ports = {port for _, port in call.endpoints}
            for (source, destination), flow in self._flows.items():
                if flow.call is call or source[1] in ports or destination[1] in ports:
                    flow.looked_up = False

    def _hear_rtp(self, path: Path, payload: bytes) -> RtpFlow | None:
        flow, ssrc = self._flows.get(path), payload[8:12]
        if flow is None or not flow.looked_up or flow.ssrc != ssrc:
            if not (flow := self._look_up(path, flow, payload)):
                return None
            flow.looked_up, flow.ssrc = True, ssrc
        flow.heard_s = self._now_s
        flow.receive(payload, self._now_s)
        return flow

    def _look_up(self, path: Path, flow: RtpFlow | None, payload: bytes) -> RtpFlow | None:
        try:
            packet = rtp.parse(payload)
        except InputError:
            return None
        told = self._dialogs.explain(*path, flow.call if flow else None)
        if not (flow or told):
            if not self._proves_rtp(path, packet, payload):
                return None
            told = self._dialogs.explain_new(*path, packet.payload_type)
        if told and not told.audio:
            return None
        if flow and told and _is_replaced(flow, told, payload[8:12]):
            self._end(path)
            flow = None
        if flow is None:
            return self._open(path, told, packet)
        if told:
            flow.follow(told)
        return flow

    def _proves_rtp(self, path: Path, packet: rtp.RtpPacket, payload: bytes) -> bool:
        if packet.payload_type not in _AUDIO_TYPES or min(path[0][1], path[1][1]) < LOWEST_MEDIA_PORT:
            return False
        earlier = self._candidates.pop(path, [])
        steps = {
            packet.sequence - other.sequence & 0xFFFF for other, _ in earlier if other.ssrc == packet.ssrc
        }
        if len(self._candidates) == MOST_CANDIDATES:
            del self._candidates[next(iter(self._candidates))]
        proven = sum(0 < step <= 4 * PROOF_PACKETS for step in steps) >= PROOF_PACKETS - 1
        known = proven or (packet, payload) in earlier
        self._candidates[path] = earlier if known else [*earlier[-7:], (packet, payload)]
        return proven

    def _open(self, path: Path, told: Signalling | None, packet: rtp.RtpPacket) -> RtpFlow:
        if len(self._flows) == MOST_LEGS:
            quietest = min(self._flows, key=lambda known: self._flows[known].heard_s)
            self._flows[quietest].stream.abandon("overload")
            self._end(quietest)
        formats = STATIC_FORMATS | (told.formats if told else {})
        form = formats.get(packet.payload_type)
        codec = form.name if form else UNKNOWN_CODEC
        if told and codec in NOT_AUDIO:
            codec = told.call.expected_codec or codec
        partner = self._partner(path, told)
        pair = partner.pair if partner else new_leg_id()
        addresses = {"rtp": " > ".join(map(host_and_port, path))}
        if told:
            leg = self._open_leg(told.call.call_id, codec, told.details | addresses, pair)
        else:
            details = {"peer": host(path[0])} | addresses
            leg = self._open_leg(self._origin or addresses["rtp"], codec, details, pair)
        flow = self._flows[path] = RtpFlow(RtpStream(leg, formats), told, pair, self._now_s)
        if partner:
            flow.partnered = partner.partnered = True
        if self._keyed_by_zrtp.pop(path, None) is not None:
            flow.stream.abandon("encrypted")
        if told:
            flow.follow(told)
        for earlier, payload in self._candidates.pop(path, []):
            if earlier.ssrc == packet.ssrc:
                flow.receive(payload, self._now_s)
        return flow

    def _partner(self, path: Path, told: Signalling | None) -> RtpFlow | None:
        """The other direction between the same hosts. A relay's two sides carry the same voice."""
        (source, destination), call = path, told.call if told else None
        if (back := self._flows.get((destination, source))) and back.call is call:
            return back
        if not told or source[0] == destination[0]:
            return None
        # A recording session sends both voices the same way.
        recording = told.call.recording
        hosts = (source[0], destination[0]) if recording else (destination[0], source[0])
        for (sender, receiver), flow in self._flows.items():
            other_voice = receiver != destination if recording else flow.from_caller != told.from_caller
            if flow.call is call and not flow.partnered and (sender[0], receiver[0]) == hosts and other_voice:
                return flow
        return None

    def _open_leg(
        self, call_id: str, codec: str, details: Mapping[str, str], pair: str | None = None
    ) -> OpenLeg:
        self.legs_opened += 1
        name = f"{self._name}#{self.legs_opened}"
        if self._origin and _PLAUSIBLE_TIMES[0] < self._now_s < _PLAUSIBLE_TIMES[1]:
            started = datetime.fromtimestamp(self._now_s, timezone.utc)
            details = {**details, "started": started.isoformat(timespec="milliseconds")}
        return self._consumer.open(LegInfo(name, call_id, codec, {**self._details, **details}, pair))

    def _end(self, path: Path) -> None:
        self._flows.pop(path).end()

    def _hear_zrtp(self, path: Path) -> None:
        if told := self._dialogs.explain(*path):
            told.call.keyed_by_zrtp = True  # It stays so when a re-INVITE moves the media.
        if path in self._flows:
            self._flows[path].stream.abandon("encrypted")
        elif len(self._keyed_by_zrtp) < MOST_CANDIDATES:
            self._keyed_by_zrtp[path] = self._now_s

    def _tick(self) -> None:
        now_s = self._ticked_s = self._now_s
        for sender, message in self._connections.skip_gaps():
            self._hear_sip(sender, message)
        for path, flow in list(self._flows.items()):
            call, idle_s = flow.call, now_s - flow.heard_s
            if call:
                call.active_s = max(call.active_s, flow.heard_s)
            if idle_s > (UNSIGNALLED_IDLE_S if call is None else LINGER_S if call.over else HOLD_S):
                self._end(path)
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
        self._shortcuts = {headers: to for headers, to in self._shortcuts.items() if to[0].looked_up}
        self._keyed_by_zrtp = {
            path: when_s
            for path, when_s in self._keyed_by_zrtp.items()
            if now_s - when_s < UNSIGNALLED_IDLE_S
        }

    def _report_if_silent(self, call: OverheardCall) -> None:
        """An answered call without a packet either way: its media takes a path that is not mirrored."""
        if call.from_start and call.answered_s is not None and not call.accounted_for and call.expected_codec:
            call.accounted_for = True
            leg = self._open_leg(call.call_id, call.expected_codec, call.details)
            leg.abandon("no_media")
            leg.end()


def _is_plain(frame: bytes, packet: Packet) -> bool:
    """Whether the packet lies whole and directly in the frame, with no tag, option, fragment or tunnel."""
    return (
        frame[12:15] == _PLAIN_START
        and frame[20:22] in (b"\0\0", b"\x40\0")
        and frame[23] == IPPROTO_UDP
        and frame.startswith(packet.payload, _PLAIN_BYTES)
    )


def _is_replaced(flow: RtpFlow, told: Signalling, ssrc: bytes) -> bool:
    """Whether another call has these ports now, or this one has left SRTP, so that a new leg is due."""
    if told.call is flow.call:
        return flow.encrypted and told.protection is Protection.CLEAR
    return flow.call is None or flow.call.over or flow.ssrc != ssrc
