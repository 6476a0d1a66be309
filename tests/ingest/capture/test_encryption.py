"""Overheard calls that use SRTP or ZRTP, or only offer to."""

import numpy as np
import pytest

from agent.media.codecs import amr
from tests.ingest.capture.wire import (
    ALICE,
    BACK,
    BOB,
    KEY,
    PAYLOADS,
    PCM,
    ip,
    packets_of,
    sdp,
    set_up,
    signal,
    talk,
    track,
    udp,
)


@pytest.mark.parametrize("media", [("RTP/SAVP 0", KEY), ("UDP/TLS/RTP/SAVPF 0",), ("RTP/AVP 0", KEY)])
def test_srtp_is_deferred_unheard(media):
    (leg,) = track(set_up(*media) + talk())
    assert (leg.abandoned, leg.audio) == ([{"reason": "encrypted"}], [])
    assert leg.ends == [{"packets": 150, "lost": 0}]


def test_optional_srtp_that_was_declined_is_heard():
    (leg,) = track([set_up("RTP/AVP 0", KEY)[0], set_up()[1], *talk()])
    assert not leg.abandoned


@pytest.mark.parametrize(
    ("message", "abandoned"), [(b"Hello   ", []), (b"Commit  ", [{"reason": "encrypted"}])]
)
@pytest.mark.parametrize("after", [0, 10])
def test_zrtp_defers_once_it_agrees_on_keys(message, abandoned, after):
    zrtp, frames = ip(udp(b"\x10\0\0\1ZRTPssrcPZ\0\3" + message, 6000, 4000), BOB, ALICE), talk()
    (leg,) = track([*frames[:after], zrtp, *frames[after:]])
    assert leg.abandoned == abandoned


OFFERS = {
    "keys under a plain profile": sdp(ALICE, 4000, "RTP/AVP 0", KEY),
    "plain, then secure": sdp(ALICE, 4000) + f"m=audio 4000 RTP/SAVP 0\r\na={KEY}\r\n",
    "secure, then plain": sdp(ALICE, 4000, "RTP/SAVP 0", KEY) + "m=audio 4000 RTP/AVP 0\r\n",
}


@pytest.mark.parametrize("offer", OFFERS)
@pytest.mark.parametrize("early", [0, 1, 50, 140])
def test_clear_rtp_that_beats_the_answer_to_optional_srtp_is_heard(offer, early):
    frames = talk(**BACK)
    (leg,) = track([signal("INVITE", OFFERS[offer]), *frames[:early], set_up()[1], *frames[early:]])
    assert not leg.abandoned
    assert np.array_equal(leg.pcm, PCM)


@pytest.mark.parametrize("answer", [set_up("RTP/AVP 0", KEY)[1:], []], ids=["answered", "answer not seen"])
def test_srtp_that_beats_the_answer_is_not_heard(answer):
    frames = talk(packets_of([payload + bytes(10) for payload in PAYLOADS]), **BACK)
    (leg,) = track([set_up("RTP/AVP 0", KEY)[0], *frames[:9], *answer, *frames[9:]])
    assert leg.abandoned == [{"reason": "encrypted"}]
    assert leg.seconds < 0.2


def test_without_the_answer_a_codec_that_cannot_show_srtp_is_not_heard():
    offer = set_up("RTP/AVP 96", "rtpmap:96 AMR/8000", "fmtp:96 octet-align=1", KEY)[0]
    (leg,) = track([offer, *talk(packets_of(amr.encode(PCM, amr.NARROW, 12200), 96), **BACK)])
    assert (leg.abandoned, leg.audio) == ([{"reason": "encrypted"}], [])


def test_optional_srtp_in_a_late_offer_may_be_declined():
    offer, frames = set_up("RTP/AVP 0", KEY)[1], talk()
    (leg,) = track([signal("INVITE"), offer, frames[0], signal("ACK", sdp(ALICE, 4000)), offer, *frames[1:]])
    assert np.array_equal(leg.pcm, PCM)


@pytest.mark.parametrize(("status", "abandoned"), [(488, []), (200, [{"reason": "encrypted"}])])
def test_srtp_offered_in_mid_call_counts_once_it_is_accepted(status, abandoned):
    offer, frames = set_up("RTP/SAVP 0", KEY)[0], talk()
    answer = signal(status, sdp(BOB, 6000, "RTP/SAVP 0", KEY))
    (leg,) = track([*set_up(), *frames[:50], offer, *frames[50:60], answer, *frames[60:]])
    assert leg.abandoned == abandoned


def test_a_call_that_leaves_srtp_is_heard_from_then_on():
    secure, clear = track([*set_up("RTP/SAVP 0", KEY), *talk()[:9], *set_up(), *talk()])
    assert secure.abandoned and np.array_equal(clear.pcm, PCM)
