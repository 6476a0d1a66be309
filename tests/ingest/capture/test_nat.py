"""Overheard calls whose SDP names other addresses than those on the wire."""

import numpy as np
import pytest

from tests.ingest.capture.wire import (
    ALICE,
    BOB,
    PCM,
    ip,
    sdp,
    set_up,
    signal,
    sip,
    talk,
    track,
    udp,
)


def test_a_phone_behind_nat_is_matched_by_the_other_end():
    outside = ("203.0.113.9", 31000)
    legs = track(set_up() + talk(source=outside) + talk(source=(BOB, 6000), destination=outside))
    assert [(leg.info.call_id, leg.info.details["direction"]) for leg in legs] == [
        ("call", "caller"),
        ("call", "callee"),
    ]


def behind_nat(call_id="call", ports=(4000, 6000)):
    """Neither address in the SDP is on the wire."""
    return [
        signal("INVITE", sdp("10.0.0.5", ports[0]), call_id=call_id),
        ip(udp(sip(200, sdp("198.51.100.9", ports[1]), call_id=call_id)), BOB, ALICE),
    ]


@pytest.mark.parametrize(
    ("described", "caller", "callee"),
    [
        ((4000, 6000), (ALICE, 4000), (BOB, 6000)),
        ((4000, 4000), (ALICE, 4000), (BOB, 4000)),
        ((4000, 6000), (ALICE, 31000), (BOB, 6000)),
        ((4000, 6000), (ALICE, 4000), (BOB, 32000)),
        ((4000, 6000), (ALICE, 31000), (BOB, 32000)),
        ((4000, 6000), ("203.0.113.1", 4000), ("203.0.113.2", 6000)),
    ],
)
def test_nat_at_both_ends_loses_neither_the_call_nor_the_direction(described, caller, callee):
    there, back = talk(None, caller, callee), talk(None, callee, caller)
    legs = track(
        [*behind_nat(ports=described), *there[:9], *back, *behind_nat(ports=described), *there[9:], 20]
    )
    assert [(leg.info.call_id, leg.info.details["direction"]) for leg in legs] == [
        ("call", "caller"),
        ("call", "callee"),
    ]
    assert all(np.array_equal(leg.pcm, PCM) for leg in legs)


def test_audio_that_could_belong_to_either_of_two_calls_is_given_to_neither():
    legs = track(behind_nat() + behind_nat("other", (4002, 6002)) + talk(None, (ALICE, 31000), (BOB, 32000)))
    assert [leg.info.call_id for leg in legs if leg.audio] == ["origin"]


def test_the_same_ports_between_other_hosts_are_another_call():
    legs = track(set_up() + talk() + talk(None, ("203.0.113.1", 4000), ("203.0.113.2", 6000)))
    assert [leg.info.call_id for leg in legs] == ["call", "origin"]
