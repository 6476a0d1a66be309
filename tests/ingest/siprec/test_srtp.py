import base64

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pylibsrtp import Policy, Session

from agent.demo.phone import rtp
from agent.ingest.siprec.srtp import SUITES, Crypto, Decrypter
from tests.rig.answering import SPEECH, serving
from tests.rig.recording_client import Client, packets

USUAL = "AES_CM_128_HMAC_SHA1_80"


class Sender:
    def __init__(self, seed, name=USUAL, identifier=None):
        self.suite, self.identifier = SUITES[name], identifier
        key = bytes([seed]) * self.suite.key_bytes
        self.session = Session(Policy(key, Policy.SSRC_ANY_OUTBOUND, srtp_profile=self.suite.profile))
        self.key = f"inline:{base64.b64encode(key).decode()}" + (
            f"|2^31|{identifier}:4" if identifier else ""
        )
        self.line = f"1 {name} {self.key}"

    def protect(self, packet):
        """The identifier goes before the tag (RFC 3711 3.1), or last with GCM (RFC 7714 8.2)."""
        sealed = self.session.protect(packet)
        place = len(sealed) - self.suite.tag_bytes
        return (
            sealed[:place] + (self.identifier.to_bytes(4, "big") if self.identifier else b"") + sealed[place:]
        )


@pytest.fixture(scope="module")
def agent():
    with serving("siprec") as recorder:
        yield recorder


def call(agent, lines, stream, formats="RTP/SAVP 0"):
    with Client(agent.address) as client:
        if (
            client.invite(
                formats=formats, attributes="".join(f"a=crypto:{each}\r\n" for each in lines)
            ).status
            == 200
        ):
            client.send(stream)
            client.request("BYE")
    return client.answer, agent.ended(client.call_id)[0]


@pytest.mark.parametrize("name", SUITES)
def test_each_suite_is_decrypted_with_the_key_that_each_packet_names(agent, name):
    first, second = Sender(1, name, 1), Sender(2, name, 2)
    stream = [(first if n < 25 else second).protect(packet) for n, packet in enumerate(packets(SPEECH))]
    (answer,), leg = call(agent, [f"9 F8_128_HMAC_SHA1_80 {first.key}", f"{first.line};{second.key}"], stream)
    own = Crypto.parse(*answer.crypto)
    assert (answer.protocol, own.tag, own.name) == ("RTP/SAVP", "1", name)
    assert own.keys[0].secret not in (key.secret for key in Crypto.parse(first.line).keys)
    assert np.array_equal(leg.pcm, SPEECH)


def test_packets_that_the_keys_do_not_fit_are_never_heard(agent):
    _, leg = call(agent, [Sender(1).line], list(map(Sender(2).protect, packets(SPEECH))))
    assert (leg.audio, leg.abandoned[0]["reason"]) == ([], "encrypted")


@pytest.mark.parametrize(
    ("lines", "formats"),
    [([], "UDP/TLS/RTP/SAVP 0"), ([], "RTP/SAVP 0"), ([f"{Sender(1).line} UNENCRYPTED_SRTP"], "RTP/SAVP 0")],
)
def test_srtp_without_usable_keys_is_refused_and_deferred(agent, lines, formats):
    answer, leg = call(agent, lines, [], formats)
    assert (answer, leg.abandoned[0]["reason"]) == ([], "encrypted")


@pytest.mark.parametrize("counts_on", [True, False])
def test_a_new_key_is_followed_after_the_sequence_numbers_have_rolled_over(counts_on):
    old, new, decrypter = Sender(1), Sender(2), Decrypter()
    stream = [rtp(b"audio", index, 0) for index in range(0, 200_000, 20_000)]
    decrypter.rekey(Crypto.parse(old.line).keys)
    assert [decrypter.decrypt(old.protect(packet)) for packet in stream[:7]] == stream[:7]
    decrypter.rekey(Crypto.parse(new.line).keys)
    assert decrypter.decrypt(old.protect(stream[7])) == stream[7]  # The peer has not had the answer yet.
    for packet in stream[:8] * counts_on:
        new.protect(packet)
    assert [decrypter.decrypt(new.protect(packet)) for packet in stream[8:]] == stream[8:]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.integers(0, 85), st.integers(0, 5), st.text("0123456789|:^;= A", max_size=4), st.binary(max_size=40)
)
def test_damage_gives_no_keys_or_keys_that_decrypt_nothing_false(start, length, inserted, tail):
    line = Sender(1, identifier=1).line
    if crypto := Crypto.parse(line[:start] + inserted + line[start + length :]):
        (decrypter := Decrypter()).rekey(crypto.keys)
        assert decrypter.decrypt(rtp(tail, 1, 1)) is None
