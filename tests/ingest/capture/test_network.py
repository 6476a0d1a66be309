import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.ingest.capture.files import Frame
from agent.ingest.capture.fragments import MOST_DATAGRAMS, PATIENCE_S, Defragmenter
from agent.ingest.capture.network import CUT_SHORT, MOST_REASONS, Dissector, host_and_port
from scripts.load.wire import ethernet, udp
from tests.ingest.capture.wire import ALICE, BOB, fragments, ip

DATAGRAM = udp(b"hello", 4000, 6000)
V4 = ip(DATAGRAM)
V6_HOSTS = ("2001:db8::1", "2001:db8::2")
RELAYS = ("198.51.100.1", "198.51.100.2")
MACS = bytes(range(1, 13))
PPP = b"\0\x21" + V4


def tunnelled(data, port):
    return 101, ip(udp(data, 50000, port), *RELAYS)


FRAMES = {
    "vn-tag": (1, MACS + b"\x89\x26\x80\1\0\2\x81\0\0\5\x08\0" + V4),
    "e-tag": (1, MACS + b"\x89\x3f" + bytes(6) + b"\x08\0" + V4),
    "security group tag": (1, MACS + b"\x89\x09\1\1\0\1\0\5\x08\0" + V4),
    "fabricpath": (1, MACS + b"\x89\x03\0\x60" + ethernet(V4)),
    "backbone bridging": (1, MACS + b"\x88\xe7\0\0\0\1" + ethernet(V4)),
    "snap": (1, MACS + b"\0\x29\xaa\xaa\3\0\0\0\x08\0" + V4),
    "pppoe in a vlan": (1, MACS + b"\x81\0\0\7\x88\x64\x11\0\0\1\0\x23" + PPP),
    "ppp": (9, b"\xff\3" + PPP),
    "cisco hdlc": (104, b"\x0f\0\x08\0" + V4),
    "mpls": (1, MACS + b"\x88\x47\0\2\0\x40\0\3\1\x40" + V4),
    "mpls pseudowire": (1, MACS + b"\x88\x47\0\3\1\x40" + bytes(4) + MACS + b"\x08\0" + V4),
    "erspan 1": (101, ip(b"\0\0\x88\xbe" + ethernet(V4), *RELAYS, 47)),
    "erspan 3 of ip": (
        101,
        ip(b"\x10\0\x22\xeb" + bytes(4) + b"\x20" + bytes(9) + b"\x08\0" + V4, *RELAYS, 47),
    ),
    "eoip": (101, ip(b"\x20\1\x64\0\0\x2f\1\0" + ethernet(V4), *RELAYS, 47)),
    "pptp": (101, ip(b"\x30\x81\x88\x0b\0\x23" + bytes(10) + PPP, *RELAYS, 47)),
    "etherip": (101, ip(b"\x30\0" + ethernet(V4), *RELAYS, 97)),
    "authentication header": (101, ip(b"\x11\4" + bytes(22) + DATAGRAM, protocol=51)),
    "tzsp": tunnelled(b"\1\0\0\1\1" + ethernet(V4), 37008),
    "tzsp with tags, on another port": tunnelled(b"\1\0\0\1\0\x29\2\1\1\1" + ethernet(V4), 9999),
    "vxlan on linux's port": tunnelled(b"\x08" + bytes(7) + ethernet(V4), 8472),
    "vxlan on another port": tunnelled(b"\x08" + bytes(7) + ethernet(V4), 10800),
    "vxlan-gpe": tunnelled(b"\x0c\0\0\1" + bytes(4) + V4, 4790),
    "geneve": tunnelled(b"\1\0\x65\x58" + bytes(8) + ethernet(V4), 6081),
    "gtp-u": tunnelled(b"\x34\xff\0\x29" + bytes(7) + b"\x85\1\0\1\0" + V4, 2152),
    "l2tp": tunnelled(b"\x40\2\0\x2d\0\1\0\1\xff\3" + PPP, 1701),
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


@pytest.mark.parametrize("port", [1701, 2152, 4500, 4754, 4789, 4790, 6081, 6635, 8472, 37008])
@pytest.mark.parametrize("start", [b"\x80\2", b"INVITE sip:", b"SIP/2.0", b"\x10\0\0\1ZRTP"])
def test_a_call_may_use_a_tunnels_port(port, start):
    assert Dissector().dissect(Frame(0, *tunnelled(start + bytes(99), port))).payload == start + bytes(99)


@pytest.mark.parametrize(
    ("frame", "reason"),
    [
        ((1, MACS + b"\x88\xb5" + V4), "EtherType 0x88b5"),
        ((1, MACS + b"\x88\xe5" + V4), "MACsec"),
        ((101, ip(V4, protocol=50)), "IPsec (ESP)"),
        (tunnelled(V4, 4500), "IPsec (ESP)"),
        ((101, ip(V4, protocol=253)), "IP protocol 253"),
        ((101, V4[:22]), "malformed or incomplete headers"),
        ((1, MACS + b"\x08\x06" + bytes(28)), None),
        ((1, MACS + b"\0\x26\x42\x42\3" + bytes(35)), None),
        ((101, ip(bytes(8), protocol=1)), None),
    ],
)
def test_what_may_hide_a_call_is_counted_and_named_and_control_traffic_is_not(frame, reason):
    dissector = Dissector()
    assert dissector.dissect(Frame(0, *frame)) is None
    assert dissector.unread == ({reason: 1} if reason else {})


def test_the_reasons_are_limited_in_number():
    dissector = Dissector()
    for kind in range(0x7000, 0x7100):
        dissector.dissect(Frame(0, 1, MACS + kind.to_bytes(2, "big")))
    assert (len(dissector.unread), dissector.unread.total()) == (MOST_REASONS + 1, 256)


def test_endless_tunnels_are_given_up():
    packet = V4
    for _ in range(2000):
        packet = ip(packet, protocol=4)
    assert Dissector().dissect(Frame(0, 101, packet)) is None


def test_a_datagram_cut_by_the_snap_length_is_counted_and_not_used():
    dissector = Dissector()
    assert dissector.dissect(Frame(0, 101, V4[:-1])) is None
    assert dissector.unread == {CUT_SHORT: 1}


def test_fragments_that_never_complete_are_forgotten():
    joiner = Defragmenter()
    for key in range(MOST_DATAGRAMS + 1):
        joiner.add(key, 0, struct.pack("8s", b"a"), False, 0)
    assert joiner.add(MOST_DATAGRAMS, 8, b"z", True, 0)
    assert joiner.add(0, 8, b"z", True, 0) is None
    assert joiner.add(MOST_DATAGRAMS - 1, 8, b"z", True, PATIENCE_S + 1) is None
