from contextlib import suppress
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.errors import InputError
from agent.ingest.signalling.sipmessage import LONGEST_BYTES, Framer, Party, compose, parse

START = b"INVITE sip:b SIP/2.0\r\n"
MULTIPART = (
    START + b'c:Multipart/Mixed; Boundary="x y"\r\n\r\npreamble\r\n'
    b"--x y\r\nContent-Type:application/rs-metadata\r\n\r\n<a/>\r\n"
    b"--x y\r\n\r\nbare\r\n"
    b"--x y\r\ncontent-type: application/SDP;charset=utf-8\r\n\r\nv=0\r\n--x y--\r\nepilogue"
)


def message(body):
    return START + b"l: %d\r\n\r\n" % len(body) + body


@pytest.mark.parametrize(
    "line", [b"Call-ID: a b", b"call-id:a b", b"i: a b", b"I\t :  a b ", b"Call-ID: a\r\n\tb"]
)
@pytest.mark.parametrize("end", [b"\r\n", b"\n"])
def test_a_header_is_found_however_it_is_written(line, end):
    assert parse((START + line + b"\r\n\r\n").replace(b"\r\n", end)).call_id == "a b"


def test_a_response_tells_its_status_and_what_it_answers():
    response = parse(b"SIP/2.0 183 \r\nCSeq: 4 INVITE\r\n\r\n")
    assert (response.status, response.method) == (183, "INVITE")


@pytest.mark.parametrize(
    ("length", "body"), [(b"2", b"ab"), (b"99", b"abcd"), (b"-1", b"abcd"), (b"9" * 5000, b"abcd")]
)
def test_the_body_is_cut_to_a_sound_content_length(length, body):
    assert parse(START + b"Content-Length: " + length + b"\r\n\r\nabcd").body == body


@pytest.mark.parametrize("end", [b"\r\n", b"\n"])
def test_all_mime_parts_are_found(end):
    parts = [(part.content_type, part.body) for part in parse(MULTIPART.replace(b"\r\n", end)).parts()]
    assert parts == [("application/rs-metadata", b"<a/>"), ("", b"bare"), ("application/sdp", b"v=0")]


def test_endless_nesting_is_refused():
    nested = b"".join(b"c: multipart/mixed;boundary=%03d\r\n\r\n--%03d\r\n" % (n, n) for n in range(500))
    with pytest.raises(InputError, match="nested"):
        list(parse(START + nested).parts())


@pytest.mark.parametrize("data", [b"", b"GET / HTTP/1.1\r\n\r\n", START + bytes(LONGEST_BYTES)], ids=len)
def test_what_is_not_sip_or_is_too_long_is_refused(data):
    with pytest.raises(InputError):
        parse(data)


@pytest.mark.parametrize(
    ("value", "user", "tag"),
    [
        ('"A <sip:9@x>;tag=no \\"" <sip:100@a;tag=no>;Tag = 1', "100", "1"),
        ("sip:100@a;tag=1", "100", "1"),
        ("Bob <sips:%2B1555;isub=2@b:5061>", "+1555", ""),
        ("<tel:+1555;phone-context=x>;tag=2", "+1555", "2"),
        ("<sip:100:secret@a>", "100", ""),
        ("<sip:pbx.example>", "pbx.example", ""),
    ],
)
def test_a_party_gives_its_number_and_tag(value, user, tag):
    assert Party.parse(value) == Party(user, tag)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.binary() | st.just(MULTIPART), max_size=5), st.sets(st.integers(1, 600)))
def test_a_stream_gives_the_same_messages_however_it_is_cut(bodies, cuts):
    messages, framer = list(map(message, bodies)), Framer()
    stream = b"the end of a missed message\r\n" + b"\r\n\r\n".join(messages)
    pieces = [stream[start:end] for start, end in pairwise([0, *sorted(cuts), None])]
    assert [whole for piece in pieces for whole in framer.feed(piece)] == messages


def test_a_stream_that_is_not_sip_is_not_hoarded():
    framer = Framer()
    assert not list(framer.feed(START + b"l: 999999999\r\n\r\n" + bytes(LONGEST_BYTES + 1)))
    assert list(framer.feed(message(b"x"))) == [message(b"x")]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.integers(0, len(MULTIPART)), st.binary(max_size=8), st.integers(0, 8))
def test_damage_gives_a_message_or_an_input_error(at, damage, removed):
    data = MULTIPART[:at] + damage + MULTIPART[at + removed :]
    with suppress(InputError):
        assert all(part.body in data for part in parse(data).parts())


def test_a_list_is_split_only_at_commas_outside_quotes_and_brackets():
    message = parse(b'ACK a SIP/2.0\r\nRoute: "a, b" <sip:c,d>;x, <sip:e>\r\nRoute: f\r\n\r\n')
    assert message.values("route") == ['"a, b" <sip:c,d>;x', "<sip:e>", "f"]


def test_a_peers_text_cannot_start_a_line_of_a_composed_message():
    assert b"\r\nTo: a Evil: b\r\n" in compose("SIP/2.0 200 OK", ["To: a\rEvil: b"])
