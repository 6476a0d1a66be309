"""Against peers that give the answers of Asterisk 22 and FreeSWITCH 1.10, which Debian does not package."""

import io
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.actions.asterisk import Asterisk, AsteriskSettings
from agent.actions.freeswitch import FreeSwitch, FreeSwitchSettings
from agent.actions.pbx import Conversation, variables
from agent.events.destination import Record, Refused
from agent.events.record import stamp

ALARM = stamp(
    {
        "event": "commit",
        "id": "1",
        "verdict": "spoof",
        "p_spoof": 0.999,
        "call_id": "17.3",
        "source": "websocket",
    }
)
DONE = "Response: Success\r\n\r\n"
AMI = "Asterisk Call Manager/11.0.0\r\n"
ESL = "Content-Type: auth/request\n\nContent-Type: command/reply\nReply-Text: "
PBXES = {Asterisk: AsteriskSettings, FreeSwitch: FreeSwitchSettings}


def told(kind, answers, **fields):
    """What the PBX is sent."""

    def pbx():
        with server.accept()[0] as peer, peer.makefile(newline="") as stream:
            peer.sendall(answers.encode())
            return stream.read()

    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as threads:
        heard = threads.submit(pbx)
        address = f"127.0.0.1:{server.getsockname()[1]}"
        kind(PBXES[kind](address=address, password="word")).send(Record.of(ALARM | fields))
        return heard.result()


def test_asterisk_is_told_the_verdict():
    assert told(Asterisk, AMI + DONE * 4).replace("\r\n", "|").split("||") == [
        "Action: Login|Username: ringtrue|Secret: word|Events: off",
        "Action: Setvar|Channel: 17.3|Variable: RINGTRUE_P_SPOOF|Value: 0.99900",
        "Action: Setvar|Channel: 17.3|Variable: RINGTRUE_VERDICT|Value: spoof",
        "Action: Logoff",
        "",
    ]


def test_an_id_from_another_source_names_only_a_channel_that_the_dialplan_marked():
    listed = "".join(
        f"Event: Status\r\nUniqueid: {channel}\r\nVariable: RINGTRUE_ID={mark}\r\n\r\n"
        for channel, mark in (("17.3", ""), ("17.4", "17.3"))
    )
    text = told(Asterisk, AMI + DONE * 2 + listed + "Event: StatusComplete\r\n\r\n" + DONE * 3, source="sip")
    assert (text.count("Channel: 17.4"), text.count("17.3")) == (2, 0)


def test_freeswitch_is_told_the_verdict_and_a_call_that_has_ended_is_no_failure():
    answer = "Content-Type: api/response\nContent-Length: 22\n\n-ERR No such channel!\n"
    assert told(FreeSwitch, f"{ESL}+OK accepted\n\n{answer}").split("\r\n\r\n")[:-1] == [
        "auth word",
        "api uuid_setvar_multi 17.3 RINGTRUE_P_SPOOF=0.99900;RINGTRUE_VERDICT=spoof",
    ]


@pytest.mark.parametrize("call_id", ["", "1\r\n\r\nAction: Ping", "a b=c", "a\n", "${x}"])
def test_an_id_never_becomes_part_of_a_command(call_id):
    assert told(Asterisk, AMI + DONE * 2, call_id=call_id).count("Action:") == 2
    assert not FreeSwitch(FreeSwitchSettings(password="word")).wants(ALARM | {"call_id": call_id})


@pytest.mark.parametrize(
    ("kind", "answer"),
    [
        (Asterisk, f"{AMI}Response: Error\r\nMessage: Authentication failed\r\n\r\n"),
        (FreeSwitch, f"{ESL}-ERR invalid\n\n"),
    ],
)
def test_a_wrong_password_is_a_refusal(kind, answer):
    with pytest.raises(Refused, match=r"Authentication failed|invalid"):
        told(kind, answer)


def test_the_callees_answer_does_not_replace_the_callers():
    assert variables({"direction": "callee", "p_spoof": None}) == {
        "RINGTRUE_CALLEE_P_SPOOF": "",
        "RINGTRUE_CALLEE_VERDICT": "deferred",
    }


@settings(derandomize=True)
@given(st.lists(st.binary() | st.sampled_from([b"\n", b"Content-Length: ", b"9", b"-1", "²".encode()])))
def test_any_answer_gives_headers_or_a_connection_error(pieces):
    with suppress(ConnectionError):
        assert Conversation(io.BytesIO(b"".join(pieces))).block()
