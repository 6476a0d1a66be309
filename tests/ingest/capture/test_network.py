import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.ingest.capture.files import Frame
from agent.ingest.capture.fragments import MOST_DATAGRAMS, PATIENCE_S, Defragmenter
from agent.ingest.capture.network import Dissector, host_and_port
from scripts.load.wire import ethernet, udp
from tests.ingest.capture.wire import ALICE, BOB, fragments, ip

DATAGRAM = udp(b"hello", 4000, 6000)
V4 = ip(DATAGRAM)
V6_HOSTS = ("2001:db8::1", "2001:db8::2")
RELAYS = ("198.51.100.1", "198.51.100.2")
FRAMES = {
    "ethernet with padding": (1, ethernet(V4) + bytes(20)),
    "vlan": (1, ethernet(V4, 0x8100)),
    "qinq": (1, ethernet(V4, 0x88A8, 0x8100)),
    "sll": (113, bytes(14) + b"\x08\x00" + V4),
    "sll2": (276, b"\x08\x00" + bytes(18) + V4),
    "bsd loopback": (0, b"\x02\0\0\0" + V4),
    "ip in ip": (101, ip(V4, *RELAYS, 4)),
    "ip in ipv6 with options": (101, ip(b"\x04\0" + bytes(6) + V4, *V6_HOSTS, 0)),
    "gre with a key": (101, ip(b"\x20\0\x08\0" + bytes(4) + V4, *RELAYS, 47)),
    "erspan 2": (101, ip(b"\x10\0\x88\xbe" + bytes(12) + ethernet(V4), *RELAYS, 47)),
    "erspan 3": (101, ip(b"\x10\0\x22\xeb" + bytes(16) + ethernet(V4), *RELAYS, 47)),
    "vxlan": (101, ip(udp(b"\x08" + bytes(7) + ethernet(V4), 1, 4789), *RELAYS)),
}


@pytest.mark.parametrize("name", FRAMES)
def test_the_datagram_is_found(name):
    packet = Dissector().dissect(Frame(0, *FRAMES[name]))
    assert packet.payload == b"hello"
    assert (host_and_port(packet.source), host_and_port(packet.destination)) == (
        f"{ALICE}:4000",
        f"{BOB}:6000",
    )


@settings(derandomize=True, deadline=None)
@given(
    st.binary(min_size=100, max_size=600),
    st.sampled_from([(ALICE, BOB), V6_HOSTS]),
    st.randoms(),
    st.booleans(),
)
def test_fragments_are_joined_in_any_order_even_when_doubled(data, hosts, random, doubled):
    pieces, dissector = fragments(udp(data), *hosts) * (1 + doubled), Dissector()
    random.shuffle(pieces)
    packets = [dissector.dissect(Frame(0, 1, ethernet(piece))) for piece in pieces]
    assert {packet.payload for packet in packets if packet} == {data}


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sampled_from(list(FRAMES.values())), st.integers(0, 120), st.binary(max_size=4), st.integers(0, 40))
def test_a_damaged_frame_never_raises(frame, at, damage, cut):
    link, data = frame
    data = (data[:at] + damage + data[at + len(damage) :])[: len(data) - cut]
    packet = Dissector().dissect(Frame(0, link, data))
    assert packet is None or packet.payload in data


def test_endless_tunnels_are_given_up():
    packet = V4
    for _ in range(2000):
        packet = ip(packet, protocol=4)
    assert Dissector().dissect(Frame(0, 101, packet)) is None


def test_a_datagram_cut_by_the_snap_length_is_counted_and_not_used():
    dissector = Dissector()
    assert dissector.dissect(Frame(0, 101, V4[:-1])) is None
    assert dissector.cut_short == 1


def test_fragments_that_never_complete_are_forgotten():
    joiner = Defragmenter()
    for key in range(MOST_DATAGRAMS + 1):
        joiner.add(key, 0, struct.pack("8s", b"a"), False, 0)
    assert joiner.add(MOST_DATAGRAMS, 8, b"z", True, 0)
    assert joiner.add(0, 8, b"z", True, 0) is None
    assert joiner.add(MOST_DATAGRAMS - 1, 8, b"z", True, PATIENCE_S + 1) is None
