from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.errors import InputError
from agent.ingest.signalling import sdp
from agent.media.formats import Format

OFFER = b"""v=0
c=IN IP4 192.0.2.1/127
a=sendonly
m=audio 4000/2 RTP/AVP 97 18 0 99
a=fmtp:97 mode-set=1,2; octet-align=1
a=rtpmap:97 amr-wb/16000/1
a=rtpmap:18 G729a/8000
a=rtpmap:0 broken
a=label:one
m=audio 0 rtp/savp 111
c=IN IP6 2001:db8::1
a=rtpmap:111 OPUS/48000/2
a=inactive
a=crypto:1 x
m=image 5000 udptl t38
c=IN IP4 fax.example
"""


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b" \r\n\r\n"])
def test_each_stream_inherits_from_the_session_what_it_does_not_say(end):
    streams = sdp.parse(OFFER.replace(b"\n", end))
    assert [(m.kind, m.port, str(m.address), m.direction, m.label, m.secure, m.keyed) for m in streams] == [
        ("audio", 4000, "192.0.2.1", "sendonly", "one", False, False),
        ("audio", 0, "2001:db8::1", "inactive", None, True, True),
        ("image", 5000, "None", "sendonly", None, False, False),
    ]


def test_formats_keep_their_order_and_get_their_registered_names():
    first, second, _ = sdp.parse(OFFER)
    assert [(number, form.name) for number, form in first.formats.items()] == [
        (97, "AMR-WB"),
        (18, "G729"),
        (0, "PCMU"),
    ]
    assert first.formats[97].parameter("octet-align") == "1"
    assert second.formats == {111: Format("opus", 48000, 2)}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"m=audio x RTP/AVP 0", "malformed"),
        (b"m=audio 70000 RTP/AVP 0", "malformed"),
        (b"m=audio 1 RTP/AVP 0\n" * 33, "more than 32"),
        (bytes(70000), "limit"),
    ],
    ids=lambda value: str(value[:14]),
)
def test_a_refusal_names_its_cause(body, cause):
    with pytest.raises(InputError, match=cause):
        sdp.parse(body)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.integers(0, len(OFFER)), st.binary(max_size=8) | st.text(max_size=4).map(str.encode), st.integers(0, 8)
)
def test_damage_gives_sound_streams_or_an_input_error(at, damage, removed):
    with suppress(InputError):
        for media in sdp.parse(OFFER[:at] + damage + OFFER[at + removed :]):
            assert 0 <= media.port <= 65535
            assert all(form.clock > 0 for form in media.formats.values())
