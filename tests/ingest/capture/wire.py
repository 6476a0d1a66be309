"""Writes calls as they look on the wire. Addresses are from the ranges kept for documentation."""

import struct

from agent.ingest.capture.calls import CallTracker
from agent.ingest.capture.files import Frame
from agent.media.codecs import g711
from agent.media.formats import STATIC_FORMATS
from agent.media.rtp import RtpPacket
from agent.media.rtpstream import RtpStream
from scripts.load import wire
from scripts.load.wire import udp
from tests.media.sounds import speech
from tests.rig.recorder import RecordedLeg, Recorder

ALICE, BOB = "192.0.2.1", "192.0.2.2"
PAYLOADS = g711.MU_LAW.encode(speech())
"""Three seconds of speech."""
PCM = g711.MU_LAW.expand(b"".join(PAYLOADS))


def packets_of(payloads, payload_type=0, ticks=160, *, sequence=1000, timestamp=5000, ssrc=7):
    return [
        RtpPacket(payload_type, (sequence + n) % 2**16, (timestamp + n * ticks) % 2**32, ssrc, False, payload)
        for n, payload in enumerate(payloads)
    ]


def hear(packets, formats=None):
    leg = RecordedLeg(None)
    stream = RtpStream(leg, STATIC_FORMATS | (formats or {}))
    for packet in packets:
        stream.receive(rtp(packet))
    stream.end()
    return leg


def rtp(packet):
    kind = packet.marker << 7 | packet.payload_type
    return struct.pack("!BBHII", 0x80, kind, packet.sequence, packet.timestamp, packet.ssrc) + packet.payload


def tcp(data, sequence, source_port=40000, port=5070, flags=0x18):
    return struct.pack("!HHIIBBHHH", source_port, port, sequence % 2**32, 0, 0x50, flags, 1, 0, 0) + data


def ip(data, source=ALICE, destination=BOB, protocol=17, fragment=0):
    return wire.ip(data, source, destination, protocol, fragment)


def fragments(data, source, destination, size=64):
    pieces = [(at, data[at : at + size], at + size < len(data)) for at in range(0, len(data), size)]
    if ":" in source:
        return [
            ip(struct.pack("!BBHI", 17, 0, at | more, 9) + piece, source, destination, 44)
            for at, piece, more in pieces
        ]
    return [ip(piece, source, destination, fragment=more << 13 | at // 8) for at, piece, more in pieces]


def sdp(address, port, media="RTP/AVP 0", *attributes):
    lines = ["v=0", f"c=IN IP{6 if ':' in address else 4} {address}", f"m=audio {port} {media}"]
    return "\r\n".join([*lines, *(f"a={attribute}" for attribute in attributes), ""])


def sip(start, body="", *, call_id="call", method="INVITE", parties=None):
    parties = parties or ("<sip:100@a>;tag=a", "<sip:200@b>" + ("" if start == "INVITE" else ";tag=b"))
    first, method = (
        (f"SIP/2.0 {start} X", method) if isinstance(start, int) else (f"{start} sip:b SIP/2.0", start)
    )
    headers = [f"From: {parties[0]}", f"To: {parties[1]}", f"Call-ID: {call_id}", f"CSeq: 1 {method}"]
    headers += ["Content-Type: application/sdp", f"Content-Length: {len(body.encode())}"]
    return "\r\n".join([first, *headers, "", body]).encode()


def signal(*arguments, **keywords):
    return ip(udp(sip(*arguments, **keywords)))


def set_up(*media, **keywords):
    """Alice, on port 4000, calls Bob, on port 6000."""
    return [
        signal("INVITE", sdp(ALICE, 4000, *media), **keywords),
        signal(200, sdp(BOB, 6000, *media), **keywords),
    ]


def talk(packets=None, source=(ALICE, 4000), destination=(BOB, 6000)):
    packets = packets_of(PAYLOADS) if packets is None else packets
    return [ip(udp(rtp(packet), source[1], destination[1]), source[0], destination[0]) for packet in packets]


def track(items, link=101, *, close=True):
    """The legs in these frames, which come 20 ms apart. A number among them is a pause, in seconds."""
    recorder, time_s = Recorder(), 1e9
    tracker = CallTracker(recorder, "test", {"source": "capture"}, "origin")
    for item in items:
        if isinstance(item, bytes):
            time_s += 0.02
            tracker.feed(Frame(time_s, link, item))
        else:
            time_s += item
            tracker.advance(time_s)
    if close:
        tracker.close()
        assert all(len(leg.ends) == 1 for leg in recorder.legs)
    return recorder.legs


def pcap(frames, link=101, order="<", magic=0xA1B2C3D4):
    records = (
        struct.pack(f"{order}IIII", n // 50, n % 50 * 20000, len(frame), len(frame)) + frame
        for n, frame in enumerate(frames)
    )
    return struct.pack(f"{order}IHHIIII", magic, 2, 4, 0, 0, 65535, link) + b"".join(records)


BACK = {"source": (BOB, 6000), "destination": (ALICE, 4000)}
KEY = "crypto:1 AES_CM_128_HMAC_SHA1_80 inline:x"
INVITE = sip("INVITE", sdp(ALICE, 4000))
