"""The recipes in the docs, and the warning, on a real Asterisk with baresip at both ends."""

import itertools
import re
import socket
from contextlib import ExitStack, closing, contextmanager

import numpy as np
import pytest

from agent.actions.asterisk import Asterisk
from agent.demo.ports import free_port
from agent.events.publisher import Publisher
from agent.ingest.audiosocket import AudioSocketSource
from agent.ingest.websocket import WebSocketSource
from agent.settings import AsteriskSettings, AudioSocketSettings, WebSocketSettings
from tests.events.examples import example
from tests.rig import speech, wait_for
from tests.rig.asterisk import RealAsterisk
from tests.rig.daemon import daemon
from tests.rig.recorder import running
from tests.rig.softphone import Softphone, softphone

NUMBER = "+15145550123"
WARNING = "Possible fake voice"
SOURCES = {
    "WebSocket": (WebSocketSource, WebSocketSettings),
    "AudioSocket": (AudioSocketSource, AudioSocketSettings),
}
DIALPLAN = """
exten => s,1,Dial(PJSIP/ann)
exten => sales,1,Dial(PJSIP/ann)
exten => 7,1,Dial(PJSIP/ann)
exten => _[+0-9]XXXXXXXXXX.,1,Dial(PJSIP/ann)
exten => _a[,()^"$]!,1,Dial(PJSIP/ann)
exten => bob,1,Dial(PJSIP/bob)
exten => queue,1,Answer()
 same => n,Dial(Local/bob@from-pstn/n)
exten => withheld,1,Set(CALLERID(pres)=prohib)
 same => n,Dial(PJSIP/ann)
exten => nameless,1,Set(CALLERID(num-valid)=0)
 same => n,Dial(PJSIP/ann)
exten => _8XX,1,Wait(30)
exten => room,1,ConfBridge(room)
"""


class Site:
    """A trunk and two desks. Ann's phone answers by itself, and Bob's does not."""

    def __init__(self, stack, folder, tap, port, voice="genuine", without=()):
        ports = itertools.count(free_port(4 * Softphone.PORTS), Softphone.PORTS)
        self.pbx = RealAsterisk(folder / "asterisk", sip := next(ports), ami=sip + 1)

        def phone(name, says, answers=True):
            return stack.enter_context(softphone(folder, name, next(ports), sip, says, answers))

        silence = np.zeros(120 * 8000, np.int16)
        self.caller = phone(NUMBER, np.resize(speech(voice), len(silence)))
        self.ann = phone("ann", silence)
        self.bob = phone("bob", silence, answers=False)
        phones = {"ann": self.ann.port, "bob": self.bob.port}
        self.pbx.configure(tap, port, DIALPLAN, self.caller.port, phones, without)
        stack.enter_context(self.pbx.running())

    @contextmanager
    def call(self, to):
        """The trunk's channel, once the call is answered. Afterwards no channel may be left."""
        for phone in (self.caller, self.ann, self.bob):
            phone.forget()
        self.dial(to)
        wait_for(lambda: "Call established" in self.caller.log)
        (channel,) = self.pbx.channels("PJSIP/trunk")
        try:
            yield channel
            assert "BYE" not in [message.split()[0] for message in self.caller.received()]
        finally:
            self.caller.command("hangup")
        wait_for(lambda: not self.pbx.channels())

    def dial(self, to):
        self.caller.command("dial", f"sip:{to}@127.0.0.1:{self.pbx.sip}")

    def alert(self, channel, **fields):
        leg = {"call_id": channel.get("RINGTRUE_ID", channel["Uniqueid"]), "source": self.tap.lower()}
        self.publisher.publish(
            example(leg | (fields or {"event": "commit", "verdict": "spoof", "p_spoof": 0.999}))
        )


@pytest.fixture(scope="module", params=SOURCES)
def site(request, tmp_path_factory):
    port, (source, settings) = free_port(), SOURCES[request.param]
    with ExitStack() as stack:
        site = Site(stack, tmp_path_factory.mktemp("site"), request.param, port)
        site.tap = request.param
        site.heard = stack.enter_context(running(source(settings(listen=f"127.0.0.1:{port}"))))
        address = f"127.0.0.1:{site.pbx.ami}"
        action = Asterisk(
            AsteriskSettings(address=address, password=site.pbx.password, display=True, tone=True)
        )
        site.publisher = stack.enter_context(closing(Publisher([action])))
        yield site


def shows(phone, text):
    return text in "".join(phone.identities()[-1:])


def beeps(phone):
    """How often it has heard 700 and 900 Hz together, and little else."""
    heard = phone.heard()
    power = np.abs(np.fft.rfft(heard[: len(heard) // 400 * 400].reshape(-1, 400))) ** 2
    tones = np.flatnonzero(power[:, [35, 45]].min(axis=1) > 0.4 * power.sum(axis=1))
    return len(tones) and 1 + np.count_nonzero(np.diff(tones) > 6)


def assert_told_nothing(caller):
    """The desks are silent, so anything that the caller hears is ours."""
    heard = len(caller.heard())
    wait_for(lambda: len(caller.heard()) > heard + 4000)
    assert np.ptp(caller.heard()) == 0
    assert {message.split()[0] for message in caller.received()} == {"SIP/2.0"}  # Answers, and no request.
    assert WARNING not in caller.log


@pytest.mark.parametrize("to", ["s", "sales", "7", "+15145550100", "a,2", "a)$("])
def test_every_call_gets_through_with_one_leg_and_one_cdr(site, to):
    legs, cdrs = len(site.heard.legs), len(site.pbx.cdrs())
    with site.call(to) as channel:
        wait_for(lambda: site.heard.legs[legs:] and site.heard.legs[-1].seconds > 0.3)
    (leg,) = site.heard.legs[legs:]
    (cdr,) = wait_for(lambda: site.pbx.cdrs()[cdrs:])
    assert (cdr[2], cdr[5]) == (to, channel["Channel"])
    assert leg.info.call_id in cdr[-2:]
    if site.tap == "WebSocket":
        told = leg.info.details
        assert (told["caller"], told["callee"]) == (NUMBER, re.sub(r"[^\w+]", "", to))


def test_the_tap_carries_the_callers_own_samples(site):
    legs = len(site.heard.legs)
    with site.call("s"):
        wait_for(lambda: site.heard.legs[legs:] and site.heard.legs[-1].seconds > 2)
    assert site.heard.legs[-1].pcm[:16000].tobytes() in np.tile(speech(), 5).tobytes()


def test_calls_that_arrive_together_each_get_their_own_leg(site):
    legs = len(site.heard.legs)
    for number in range(800, 840):
        site.pbx.act(
            "Originate", Channel=f"Local/{number}@from-trunk-ringtrue/n", Application="Wait", Async="yes"
        )
    wait_for(lambda: len(site.heard.legs) == legs + 40)
    tapped = [channel for channel in site.pbx.channels("Local/8") if channel["Channel"].endswith(";2")]
    site.pbx.act("Hangup", Channel="/^Local.8/")
    wait_for(lambda: not site.pbx.channels())
    ids = {channel.get("RINGTRUE_ID", channel["Uniqueid"]) for channel in tapped}
    assert {leg.info.call_id for leg in site.heard.legs[legs:]} == ids


@pytest.mark.parametrize(("to", "status"), [("nobody", "404"), ("1514", "484")])
def test_a_call_that_the_former_context_refused_gets_the_same_answer(site, to, status):
    site.caller.forget()
    site.dial(to)
    assert wait_for(lambda: re.findall(r"^SIP/2.0 ([2-6]\d\d)", site.caller.log, re.M))[0] == status


@pytest.mark.parametrize("tap", SOURCES)
@pytest.mark.parametrize(
    "without",
    [
        "",
        "app_originate",
        "func_module",
        "app_chanspy func_uuid func_cdr func_strings",
        "chan_websocket chan_audiosocket",
    ],
)
def test_calls_go_on_without_ringtrue_or_a_module(tmp_path, tap, without):
    with ExitStack() as stack:
        site = Site(stack, tmp_path, tap, free_port(), without=without.split())
        with site.call("s"):
            wait_for(lambda: (site.ann.heard() > 1000).any())


@pytest.mark.parametrize("tap", SOURCES)
def test_a_call_does_not_wait_for_a_ringtrue_that_never_answers(tmp_path, tap):
    with socket.create_server(("127.0.0.1", 0), backlog=0) as deaf, ExitStack() as stack:
        stack.enter_context(socket.create_connection(deaf.getsockname()))  # Later connections now hang.
        site = Site(stack, tmp_path, tap, deaf.getsockname()[1])
        with site.call("s"):
            before_dial = site.pbx.log.split("Called PJSIP/ann")[0].split("Asterisk Ready")[1]
            assert not re.search(r"timed? ?out|failed", before_dial, re.I)
        assert re.search(r"timed? ?out|failed", site.pbx.log.split("Called PJSIP/ann")[1], re.I)


def test_the_agent_sees_and_hears_one_warning_and_the_caller_nothing(site):
    with site.call("s") as channel:
        site.alert(channel)
        wait_for(lambda: shows(site.ann, f'"{WARNING}" <sip:{NUMBER}@') and beeps(site.ann))
        site.alert(channel, event="defer", p_spoof=0.5)
        site.alert(channel, event="impersonation", sounds_like="Zoë O'Neil")
        wait_for(lambda: shows(site.ann, "May not be Zoë O\N{RIGHT SINGLE QUOTATION MARK}Neil"))
        assert_told_nothing(site.caller)
        assert (len(site.ann.identities()), beeps(site.ann)) == (3, 1)
        (channel,) = site.pbx.channels("PJSIP/trunk")
        assert (channel["RINGTRUE_VERDICT"], channel["RINGTRUE_P_SPOOF"]) == ("spoof", "0.99900")
    assert site.pbx.log.count("'ringtrue' logged on") == 1


@pytest.mark.parametrize("to", ["withheld", "nameless"])
def test_a_hidden_number_does_not_hide_the_warning_and_stays_hidden(site, to):
    with site.call(to) as channel:
        site.alert(channel)
        wait_for(lambda: shows(site.ann, f'"{WARNING}" <sip:anonymous@'))
        assert NUMBER not in "".join(site.ann.identities())


def test_the_warning_waits_for_an_answer_behind_a_local_channel(site):
    with site.call("queue") as channel:
        site.alert(channel)
        wait_for(lambda: "RINGTRUE_VERDICT" in site.pbx.channels("PJSIP/trunk")[0])
        wait_for(site.bob.received)
        site.bob.command("accept")
        wait_for(lambda: shows(site.bob, WARNING) and beeps(site.bob))
        assert WARNING not in site.caller.log


def test_the_warning_follows_a_transfer(site):
    with site.call("s") as channel:
        site.alert(channel)
        wait_for(lambda: shows(site.ann, WARNING))
        site.ann.command("transfer", f"sip:bob@127.0.0.1:{site.pbx.sip}")
        wait_for(site.bob.received)
        site.bob.command("accept")
        wait_for(lambda: shows(site.bob, WARNING) and beeps(site.bob))
        assert WARNING not in site.caller.log


def test_the_warning_comes_back_if_the_name_is_changed(site):
    with site.call("s") as channel:
        site.alert(channel)
        wait_for(lambda: shows(site.ann, WARNING))
        (desk,) = site.pbx.channels("PJSIP/ann")
        site.pbx.act("Setvar", Channel=desk["Channel"], Variable="CONNECTEDLINE(name)", Value="Your bank")
        wait_for(lambda: "Your bank" in site.ann.log and shows(site.ann, WARNING))


def test_a_conference_is_warned_and_the_caller_in_it_is_not(site):
    with site.call("room") as channel:
        site.pbx.act("Originate", Channel="PJSIP/ann", Application="ConfBridge", Data="room")
        site.alert(channel)
        wait_for(lambda: shows(site.ann, WARNING) and beeps(site.ann))
        assert_told_nothing(site.caller)
        site.ann.command("hangup")


def test_the_daemon_warns_of_a_synthetic_caller(tmp_path):
    with ExitStack() as stack:
        port = free_port()
        site = Site(stack, tmp_path, "WebSocket", port, voice="synthetic")
        tables = f"""
            [websocket]
            listen = "127.0.0.1:{port}"
            [asterisk]
            address = "127.0.0.1:{site.pbx.ami}"
            password = "{site.pbx.password}"
            display = true
            tone = true
        """
        ringtrue = stack.enter_context(daemon(extra=tables))
        with site.call("s") as channel:
            ringtrue.syslog.first(event="commit", verdict="spoof", call_id=channel["Uniqueid"])
            wait_for(lambda: shows(site.ann, WARNING) and beeps(site.ann))
            assert_told_nothing(site.caller)
