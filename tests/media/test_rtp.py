import struct
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.errors import InputError
from agent.media import rtp

packets = st.builds(
    rtp.RtpPacket,
    st.integers(0, 63) | st.integers(96, 127),
    st.integers(0, 2**16 - 1),
    st.integers(0, 2**32 - 1),
    st.integers(0, 2**32 - 1),
    st.booleans(),
    st.binary(),
)


@settings(derandomize=True, deadline=None)
@given(packets, st.integers(0, 15), st.none() | st.integers(0, 5), st.integers(0, 255))
def test_the_payload_is_found_between_sources_extension_and_padding(packet, sources, words, padding):
    flags = 0x80 | bool(padding) << 5 | (words is not None) << 4 | sources
    kind = packet.marker << 7 | packet.payload_type
    data = (
        struct.pack("!BBHII", flags, kind, packet.sequence, packet.timestamp, packet.ssrc) + b"csrc" * sources
    )
    if words is not None:
        data += struct.pack("!HH", 0xBEDE, words) + b"more" * words
    assert rtp.parse(data + packet.payload + bytes([padding]) * padding) == packet


@settings(derandomize=True, deadline=None)
@given(st.integers(0x80, 0xBF), st.binary(min_size=8, max_size=100))
def test_any_bytes_give_a_packet_or_an_input_error(first, rest):
    with suppress(InputError):
        assert rtp.parse(bytes([first]) + rest).payload in rest[11:]


@pytest.mark.parametrize("start", [b"\x80\xc8", b"\x81\xc9", b"\x00\x01", b"\x16\xfe", b"\x10\x00"])
def test_rtcp_stun_dtls_and_zrtp_are_not_rtp(start):
    with pytest.raises(InputError):
        rtp.parse(start + bytes(30))


@pytest.mark.parametrize("data", [b"\x8f" + bytes(20), b"\x90" + bytes(12), b"\xa0" + bytes(12) + b"\x09"])
def test_a_packet_shorter_than_its_header_says_is_refused(data):
    with pytest.raises(InputError, match="shorter"):
        rtp.parse(data)
