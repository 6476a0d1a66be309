import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.media.reorder import PATIENCE, Reorderer
from agent.media.rtp import RtpPacket


def packet(number, ssrc=1, tick=None):
    return RtpPacket(0, number % 65536, 160 * (number if tick is None else tick), ssrc, False, b"")


def order(packets):
    reorderer = Reorderer()
    return reorderer, [ready for each in packets for ready in reorderer.push(each)] + list(reorderer.flush())


@settings(derandomize=True, deadline=None)
@given(
    st.sampled_from([0, 30000, 65500]), st.lists(st.lists(st.integers(1, PATIENCE), max_size=2), max_size=200)
)
def test_delayed_doubled_and_lost_packets_come_out_in_order_once_each(first, delays):
    arrivals = sorted((number + delay, number) for number, copies in enumerate(delays, 1) for delay in copies)
    received = [0] + [number for number, copies in enumerate(delays, 1) if copies]
    reorderer, ready = order(packet(first + number) for _, number in [(0, 0), *arrivals])
    assert [each for each, _ in ready] == [packet(first + number) for number in received]
    assert sum(skipped for _, skipped in ready[1:]) == received[-1] + 1 - len(received)
    assert reorderer.packets == len(received)


def test_a_packet_in_order_is_not_held_back():
    reorderer = Reorderer()
    assert [len(reorderer.push(packet(number))) for number in range(5)] == [1] * 5


def test_a_packet_that_comes_too_late_is_counted_but_not_played():
    reorderer, ready = order(map(packet, [0, *range(2, 40), 1, 40]))
    assert [each.sequence for each, _ in ready] == [0, *range(2, 41)]
    assert (reorderer.packets, reorderer.late) == (41, 1)


@pytest.mark.parametrize(("ssrc", "number"), [(2, 120), (2, 9000), (1, 0), (1, 115), (1, 40000)])
def test_a_new_source_or_numbering_takes_over_with_nothing_skipped(ssrc, number):
    packets = [packet(100 + n, tick=n) for n in range(20)] + [
        packet(number + n, ssrc, 20 + n) for n in range(20)
    ]
    _, ready = order(packets)
    assert [each for each, _ in ready] == packets
    assert [skipped for _, skipped in ready] == 2 * [None, *[0] * 19]


def test_two_sources_at_once_are_never_interleaved():
    _, ready = order(packet(number, ssrc) for number in range(50) for ssrc in (1, 2))
    assert [each for each, _ in ready] == [packet(number) for number in range(50)]
