"""Writes a capture of any size, such as a gateway's mirror port would give."""

import heapq
import itertools
import struct
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from agent.addresses import Address
from agent.demo.phone import SAMPLES, rtp
from agent.ingest.capture.network import ETHERNET
from agent.media.codecs.base import PACKETS_PER_S
from scripts.load import wire
from scripts.load.voices import Voice

CALL_PACKETS = 180 * PACKETS_PER_S
TURN_PACKETS = 6 * PACKETS_PER_S
"""The parties take turns to speak. The one who listens sends line noise."""
CALLS_AT_ONCE = 30
HOSTS = ("192.0.2.1", "192.0.2.2")
START_S = 1_700_000_000
RECORD = struct.Struct("<IIII")
RECORD_BYTES = RECORD.size + 14 + 20 + 8 + 12 + SAMPLES

Timed = tuple[int, bytes]
"""A frame, and its time in packets since the start."""


def write_capture(path: Path, recordings: Sequence[Path], size_bytes: int) -> int:
    """Two-way G.711 calls of about three minutes, or one shorter call. Returns the number of legs."""
    count = max(round(size_bytes / (2 * CALL_PACKETS * RECORD_BYTES)), 1)
    packets = size_bytes // (2 * count * RECORD_BYTES)
    voices, noise = map(cache(Voice.read), itertools.cycle(recordings)), Voice.line_noise()
    calls = [_call(number, packets, voices, noise) for number in range(count)]
    with path.open("wb") as file:
        file.write(struct.pack("<IHHIIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, ETHERNET))
        for time, frame in heapq.merge(*calls):
            seconds, part = divmod(time, PACKETS_PER_S)
            microseconds = part * 1_000_000 // PACKETS_PER_S
            file.write(RECORD.pack(START_S + seconds, microseconds, len(frame), len(frame)) + frame)
    return 2 * count


def _call(number: int, packets: int, voices: Iterator[Voice], noise: Voice) -> Iterator[Timed]:
    start, call_id = number * CALL_PACKETS // CALLS_AT_ONCE, f"call-{number}"
    media = [Address(host, 10_000 + 2 * (number % 10_000)) for host in HOSTS]
    offer, answer = (wire.description(each, noise.form) for each in media)
    yield from _signalling(start, wire.exchange("INVITE", call_id, offer, answer))
    size = len(rtp(noise.coded(0), 0, 0))
    parties = [(next(voices), _frame(bytes(size), *path)[:-size]) for path in (media, media[::-1])]
    for count in range(packets):
        for party, (voice, headers) in enumerate(parties):
            payload = (voice if count // TURN_PACKETS % 2 == party else noise).coded(count)
            yield start + 2 + count, headers + rtp(payload, count, count * SAMPLES, 2 * number + party)
    yield from _signalling(start + 2 + packets, wire.exchange("BYE", call_id))


def _signalling(time: int, exchange: tuple[bytes, bytes]) -> Iterator[Timed]:
    caller, callee = (Address(host, 5060) for host in HOSTS)
    yield time, _frame(exchange[0], caller, callee)
    yield time + 1, _frame(exchange[1], callee, caller)


def _frame(data: bytes, source: Address, destination: Address) -> bytes:
    return wire.ethernet(
        wire.ip(wire.udp(data, source.port, destination.port), source.host, destination.host)
    )
