import bz2
import gzip
import io
import lzma
import struct
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.errors import InputError
from agent.ingest.capture.files import Frame, is_capture, is_capture_name, read_frames
from tests.ingest.capture.wire import pcap

DATA = [b"one", b"second", b"the third"]


def pcapng(order="<"):
    """Two interfaces of different links and clocks, with a block of statistics among their packets."""

    def block(kind, layout, *fields, data=b""):
        body = struct.pack(order + layout, *fields) + data + bytes(-len(data) % 4)
        size = struct.pack(f"{order}I", 12 + len(body))
        return struct.pack(f"{order}I", kind) + size + body + size

    return b"".join(
        [
            block(0x0A0D0D0A, "IHHq", 0x1A2B3C4D, 1, 0, -1),
            block(1, "HHI", 1, 0, 0),
            block(1, "HHIHH4sHHB3x", 276, 0, 0, 2, 2, b"lo", 9, 1, 3),
            block(6, "5I", 0, 0, 2_000_000, 3, 3, data=DATA[0]),
            block(5, "3I", 0, 0, 0),
            block(6, "5I", 1, 0, 4000, 6, 6, data=DATA[1]),
            block(6, "5I", 0, 0, 5_000_000, 9, 9, data=DATA[2]),
        ]
    )


def read(data):
    frames = []
    with suppress(InputError):
        frames.extend(read_frames(io.BytesIO(data)))
    return frames


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(("magic", "step_s"), [(0xA1B2C3D4, 0.02), (0xA1B23C4D, 0.00002)])
def test_pcap_is_read_in_both_byte_orders_and_resolutions(order, magic, step_s):
    assert read(pcap(DATA, 1, order, magic)) == [(pytest.approx(n * step_s), 1, DATA[n]) for n in range(3)]


def test_pcapng_is_read_across_interfaces_and_sections():
    assert read(pcapng("<") + pcapng(">")) == 2 * [
        Frame(2, 1, DATA[0]),
        Frame(4, 276, DATA[1]),
        Frame(5, 1, DATA[2]),
    ]


@pytest.mark.parametrize("capture", [pcap(DATA), pcapng()], ids=["pcap", "pcapng"])
def test_a_cut_off_capture_gives_its_frames_and_then_says_so(capture):
    assert [frame.data for frame in read(capture[:-2])] == DATA[:2]
    with pytest.raises(InputError, match="cut off"):
        list(read_frames(io.BytesIO(capture[:-2])))


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_a_compressed_capture_is_read_and_its_damage_is_named(module):
    packed = module.compress(pcapng())
    assert is_capture(packed[:4])
    assert [frame.data for frame in read(packed)] == DATA
    for damaged, cause in [
        (packed[:-9], "cut off"),
        (packed[:12] + bytes(40) + packed[52:], "damaged|not a"),
    ]:
        with pytest.raises(InputError, match=cause):
            list(read_frames(io.BytesIO(damaged)))


def test_another_compression_is_named():
    with pytest.raises(InputError, match="zstd -d"):
        list(read_frames(io.BytesIO(b"\x28\xb5\x2f\xfd" + bytes(99))))


def test_rotated_names_are_recognised():
    assert all(map(is_capture_name, ["a.pcap12", "a.pcap3.gz", "a.PCAP.1", "a.pcapng.xz", "a.cap.zst"]))
    assert not any(map(is_capture_name, ["a.gz", "a.pcap.txt"]))


def test_captures_that_were_joined_end_to_end_are_all_read():
    frames = read(pcap(DATA, 1) + pcap(DATA, 101, ">"))
    assert [frame[1:] for frame in frames] == [(link, data) for link in (1, 101) for data in DATA]


def test_a_record_that_claims_gigabytes_is_refused():
    with pytest.raises(InputError, match="claims"):
        list(read_frames(io.BytesIO(pcap([]) + b"\xff" * 16)))


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sampled_from([pcap(DATA), pcapng()]), st.integers(0, 240), st.binary(max_size=6))
def test_damage_gives_frames_or_an_input_error(capture, at, damage):
    damaged = capture[:at] + damage + capture[at + len(damage) :]
    assert all(frame.data in damaged for frame in read(damaged))
