"""Against mocks of both PBXs. test_real_asterisk.py repeats the main cases on a real Asterisk."""

import io
from contextlib import ExitStack, closing, suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.actions import pbx as pbx_module
from agent.actions import warning
from agent.actions.asterisk import Asterisk
from agent.actions.control import MOST_CHANNELS
from agent.actions.conversation import BODY_BYTES, Conversation
from agent.actions.freeswitch import FreeSwitch
from agent.events.destination import Destination, Record, Refused
from agent.events.publisher import Publisher
from agent.events.record import stamp
from agent.settings import AsteriskSettings, FreeSwitchSettings
from agent.settings.pbx import TEXT_CHARACTERS, plain
from tests.events.examples import example
from tests.rig import wait_for
from tests.rig.mock_pbx import MockAsterisk, MockFreeSwitch

SPOOF = {"event": "commit", "verdict": "spoof", "p_spoof": 0.999}
DEFER = {"event": "defer", "p_spoof": None}
IMPERSONATION = {"event": "impersonation", "sounds_like": "Ada King", "p_spoof": 0.7}
TEXT = "Possible fake voice"
MAKES = {
    "asterisk": (MockAsterisk, Asterisk, AsteriskSettings),
    "freeswitch": (MockFreeSwitch, FreeSwitch, FreeSwitchSettings),
}
only_asterisk = pytest.mark.parametrize("pbx", ["asterisk"], indirect=True)
only_freeswitch = pytest.mark.parametrize("pbx", ["freeswitch"], indirect=True)


@pytest.fixture(params=MAKES)
def pbx(request, monkeypatch):
    """A PBX with one channel, `caller`. Its `connect` gives the action."""
    monkeypatch.setattr(pbx_module, "FOLLOW_EVERY_S", 0)
    mock, kind, table = MAKES[request.param]
    with mock().running() as pbx, ExitStack() as stack:

        def connect(**settings):
            action = kind(table(**{"address": pbx.address, "password": "word"} | settings))
            stack.callback(action.finish)
            return action

        pbx.connect = connect
        pbx.add("caller")
        yield pbx


def tell(action, event, rounds=3, **fields):
    event = example(stamp({"id": "1", "call_id": "caller", "source": "websocket"} | event | fields))
    if action.wants(event):
        action.send(Record.of(event))
    follow(action, rounds)


def follow(action, rounds=3):
    for _ in range(rounds):
        action.check()


def test_by_default_the_variables_are_set_and_no_phone_is_touched(pbx):
    pbx.bridge("caller", "ann")
    tell(pbx.connect(), SPOOF)
    assert list(pbx.channels["caller"].items()) == [
        ("RINGTRUE_P_SPOOF", "0.99900"),
        ("RINGTRUE_VERDICT", "spoof"),
    ]
    assert (pbx.channels["ann"], pbx.beeped) == ({}, [])


@pytest.mark.parametrize("later", [DEFER, SPOOF | {"verdict": "bonafide", "p_spoof": 0.01}])
def test_another_leg_does_not_overwrite_spoof_even_after_a_restart(pbx, later):
    tell(pbx.connect(), later)
    tell(pbx.connect(), SPOOF)
    tell(pbx.connect(), later)
    assert pbx.channels["caller"] == {"RINGTRUE_P_SPOOF": "0.99900", "RINGTRUE_VERDICT": "spoof"}


def test_the_callees_answer_has_variables_of_its_own(pbx):
    tell(action := pbx.connect(), SPOOF)
    tell(action, DEFER, direction="callee")
    assert pbx.channels["caller"] == {
        "RINGTRUE_P_SPOOF": "0.99900",
        "RINGTRUE_VERDICT": "spoof",
        "RINGTRUE_CALLEE_P_SPOOF": "",
        "RINGTRUE_CALLEE_VERDICT": "deferred",
    }


def test_the_text_is_shown_at_once_and_the_tone_plays_once(pbx):
    pbx.bridge("caller", "ann")
    tell(action := pbx.connect(display=True, tone=True), SPOOF, rounds=0)
    assert pbx.shown == [("ann", TEXT)]
    tell(action, SPOOF)
    assert (pbx.shown, pbx.beeped, len(pbx.connections)) == ([("ann", TEXT)], ["ann"], 1)


@pytest.mark.parametrize(("display", "tone"), [(True, False), (False, True)])
def test_the_text_and_the_tone_are_chosen_apart(pbx, display, tone):
    pbx.bridge("caller", "ann")
    tell(pbx.connect(display=display, tone=tone), SPOOF)
    assert (len(pbx.shown), len(pbx.beeped)) == (display, tone)


def test_the_warning_follows_an_answer_a_transfer_and_a_reconnection_until_the_hangup(pbx):
    tell(action := pbx.connect(display=True, tone=True), SPOOF)
    pbx.bridge("caller", "ann")
    follow(action)
    pbx.disconnect()
    near, far = pbx.pair()
    pbx.bridge("caller", near)
    follow(action)
    pbx.bridge(far, "bob")
    follow(action)
    assert (pbx.shown, pbx.beeped) == ([("ann", TEXT), ("bob", TEXT)], ["ann", "bob"])
    del pbx.channels["caller"]
    follow(action, rounds=1)
    asked = len(pbx.commands)
    follow(action)
    assert len(pbx.commands) == asked


def test_an_impersonation_names_the_person_and_a_later_commit_keeps_that(pbx):
    pbx.bridge("caller", "ann")
    tell(action := pbx.connect(display=True), IMPERSONATION)
    assert pbx.channels["caller"] == {"RINGTRUE_IMPERSONATION": "Ada King"}
    tell(action, SPOOF)
    assert pbx.shown == [("ann", "May not be Ada King")]


@pytest.mark.parametrize(
    "event",
    [
        DEFER,
        SPOOF | {"verdict": "bonafide"},
        SPOOF | {"direction": "callee"},
        SPOOF | {"source": "mirror"},
        SPOOF | {"call_id": "ended"},
    ],
)
def test_nobody_is_warned_without_an_alert_that_says_which_channel_speaks(pbx, event):
    pbx.add("caller", RINGTRUE_ID="caller")
    pbx.bridge("caller", "ann")
    tell(pbx.connect(display=True, tone=True), event)
    assert (pbx.shown, pbx.beeped) == ([], [])


def test_a_channel_that_opted_out_and_the_caller_behind_a_loop_are_not_warned(pbx):
    pbx.add("customer", RINGTRUE_WARN="No")
    pbx.bridge("caller", "customer")
    tell(action := pbx.connect(display=True, tone=True), SPOOF)
    near, far = pbx.pair()
    pbx.bridges = [("caller", near), (far, "caller")]
    follow(action)
    assert (pbx.shown, pbx.beeped) == ([], [])


def test_a_refused_tone_is_reported_once_and_the_text_still_follows_the_call(pbx):
    pbx.refuses.add(pbx.BEEP)
    pbx.bridge("caller", "ann")
    with pytest.raises(Refused, match=pbx.BEEP):
        tell(action := pbx.connect(display=True, tone=True), SPOOF)
    follow(action)
    pbx.refuses.clear()
    pbx.bridge("caller", "bob")
    follow(action)
    assert (pbx.shown, pbx.beeped) == ([("ann", TEXT), ("bob", TEXT)], ["bob"])


def test_a_refused_tone_gives_an_event(pbx):
    class Log(Destination):
        name = "log"

        def send(self, record):
            lines.append(record.line)

    lines = []
    pbx.refuses.add(pbx.BEEP)
    pbx.bridge("caller", "ann")
    with closing(Publisher([pbx.connect(tone=True), Log()])) as publisher:
        publisher.publish(example(SPOOF | {"call_id": "caller", "source": "websocket"}))
        assert pbx.BEEP in wait_for(lambda: [line for line in lines if "delivery_failed" in line])[0]


def test_a_wrong_password_is_found_before_any_call(pbx):
    with pytest.raises(Refused, match=r"Authentication failed|invalid"):
        pbx.connect(password="other").check()
    assert pbx.connect().try_out(None) == "logged in"


def test_an_idle_connection_is_tested_and_renewed(pbx, monkeypatch):
    monkeypatch.setattr(pbx_module, "PING_EVERY_S", 0)
    follow(action := pbx.connect())
    pbx.disconnect()
    follow(action)
    assert len(pbx.connections) == 2


def test_past_the_limit_the_oldest_call_is_no_longer_followed(pbx, monkeypatch):
    monkeypatch.setattr(warning, "MOST_CALLS", 1)
    pbx.add("second")
    tell(action := pbx.connect(display=True), SPOOF)
    tell(action, SPOOF, call_id="second")
    pbx.bridge("caller", "ann")
    pbx.bridge("second", "bob")
    follow(action)
    assert pbx.shown == [("bob", TEXT)]


@pytest.mark.parametrize("call_id", ["", "1\r\n\r\nAction: Ping", "a b=c", "a\n", "${x}"])
def test_an_id_never_becomes_part_of_a_command(pbx, call_id):
    tell(pbx.connect(display=True), SPOOF, rounds=0, call_id=call_id)
    assert len(pbx.commands) == 1


@only_asterisk
def test_an_id_from_another_source_names_only_channels_that_the_dialplan_marked(pbx):
    pbx.add("ann", RINGTRUE_ID="caller", linked="trunk")  # It inherited the mark.
    pbx.add("trunk", RINGTRUE_ID="caller")
    pbx.bridge("trunk", "ann")
    tell(action := pbx.connect(display=True), SPOOF, source="sip", direction="caller")
    tell(action, SPOOF, source="audiosocket", call_id="(null)")
    assert {id for id, variables in pbx.channels.items() if "RINGTRUE_VERDICT" in variables} == {
        "trunk",
        "ann",
    }
    assert pbx.shown == [("ann", TEXT)]


@only_asterisk
@pytest.mark.parametrize(
    ("presentation", "number"), [("allowed_not_screened", "5550123"), ("prohib", "anonymous")]
)
def test_a_withheld_number_is_not_revealed(pbx, presentation, number):
    pbx.add("ann", **{"CONNECTEDLINE(num)": "5550123", "CONNECTEDLINE(num-pres)": presentation})
    pbx.bridge("caller", "ann")
    tell(pbx.connect(display=True), SPOOF)
    assert (pbx.shown, pbx.channels["ann"]["CONNECTEDLINE(num)"]) == ([("ann", TEXT)], number)


@only_asterisk
def test_a_mark_on_the_desks_own_dialog_does_not_get_the_caller_warned(pbx):
    pbx.add("ann", RINGTRUE_ID="desk-dialog", linked="caller")
    pbx.bridge("caller", "ann")
    tell(pbx.connect(display=True), SPOOF, source="mirror", direction="caller", call_id="desk-dialog")
    assert (pbx.channels["ann"]["RINGTRUE_VERDICT"], pbx.shown) == ("spoof", [])


@only_asterisk
def test_the_search_for_phones_is_bounded_and_passes_over_a_conferences_recorder(pbx):
    pbx.bridge("caller", "CBRec/room-01", *(f"p{n}" for n in range(MOST_CHANNELS + 1)))
    tell(pbx.connect(display=True), SPOOF, rounds=0)
    assert [id for id, _ in pbx.shown] == [f"p{n}" for n in range(MOST_CHANNELS)]


@only_freeswitch
@pytest.mark.parametrize(
    ("number", "shown"), [("+15145550123", "+15145550123"), ("1>\n\napi x", "anonymous")]
)
def test_freeswitchs_commands(pbx, number, shown):
    pbx.add("ann", last_sent_callee_id_number=number)
    pbx.bridge("caller", "ann")
    tell(pbx.connect(display=True, tone=True), SPOOF)
    assert {line for (line,) in pbx.commands if "uuid_dump" not in line} == {
        "auth word",
        "api uuid_setvar_multi caller RINGTRUE_P_SPOOF=0.99900;RINGTRUE_VERDICT=spoof",
        f"api uuid_display ann {TEXT}|{shown}",
        "api uuid_displace ann start tone_stream://%(200,0,700,900) 0 mux",
    }


@only_freeswitch
def test_no_tone_is_tried_where_its_failure_would_end_the_call(pbx):
    pbx.add("ann", DISPLACE_HANGUP_ON_ERROR="true")
    pbx.bridge("caller", "ann")
    with pytest.raises(Refused, match="DISPLACE_HANGUP_ON_ERROR"):
        tell(pbx.connect(display=True, tone=True), SPOOF)
    assert (pbx.shown, pbx.beeped) == ([("ann", TEXT)], [])


@pytest.mark.parametrize(
    "text", ["", " ", "x" * (TEXT_CHARACTERS + 1), 'a"b', "a|b", "${x}", "{who}", "a\nb"]
)
@pytest.mark.parametrize("key", ["spoof_text", "impersonation_text"])
def test_a_text_that_a_phone_cannot_be_sent_is_refused(key, text):
    with pytest.raises(ValueError, match=key):
        AsteriskSettings(password="word", **{key: text})
    assert AsteriskSettings(password="word", **{key: "Voix d'IA ?".ljust(TEXT_CHARACTERS, "!")})


@settings(derandomize=True)
@given(st.text("a é'\"\\|;<>${}\r\n\0\u202e\xa0", max_size=60))
def test_any_name_becomes_a_short_line_without_syntax(name):
    text = plain(name)
    assert text.isprintable() and len(text) <= TEXT_CHARACTERS and not set(text) & set("\"'\\|;<>$")
    assert plain(text) == text


@settings(derandomize=True)
@given(st.lists(st.binary() | st.sampled_from([b"\n", b"Content-Length: ", b"9", b"-1", "²".encode()])))
def test_any_answer_gives_headers_or_a_connection_error(pieces):
    conversation = Conversation(io.BytesIO(b"".join(pieces)))
    with suppress(ConnectionError):
        headers = conversation.block()
        assert headers
        conversation.body(headers)


def test_a_body_past_the_limit_is_refused():
    conversation = Conversation(io.BytesIO(bytes(3 * BODY_BYTES)))
    assert len(conversation.body({"Content-Length": str(BODY_BYTES)})) == BODY_BYTES
    with pytest.raises(ConnectionError, match="at most"):
        conversation.body({"Content-Length": str(BODY_BYTES + 1)})
