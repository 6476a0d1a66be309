import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from agent.events.publisher import Publisher
from agent.events.syslog import Syslog, SyslogSettings
from tests.rig import wait_for
from tests.rig.rsyslog import Rsyslog

HOSTILE = 'Zoë "\n<13>1 2026-01-01T00:00:00Z forged\r\x00'


@pytest.fixture
def rsyslog():
    with tempfile.TemporaryDirectory() as folder:  # Short enough for a socket's path.
        yield Rsyslog(Path(folder))


def publishing(rsyslog, transport, **settings):
    if transport == "tls":
        settings = dict.fromkeys(("ca", "certificate", "key"), rsyslog.secure()) | settings
    return closing(Publisher([Syslog(SyslogSettings(**{"url": rsyslog.urls[transport]} | settings), "gw")]))


@pytest.mark.parametrize("transport", ["udp", "tcp", "tls", "unix"])
def test_rsyslog_parses_each_event_whole(rsyslog, transport):
    with publishing(rsyslog, transport, facility="local3") as publisher, rsyslog:
        publisher.publish({"event": "commit", "verdict": "spoof", "caller": HOSTILE, "p_spoof": 0.995})
        publisher.publish({"event": "commit", "verdict": "bonafide"})
        routine, alarm = rsyslog.first(verdict="bonafide"), rsyslog.first(verdict="spoof")
    assert (alarm["priority"], routine["priority"]) == ("local3.warning", "local3.info")
    assert alarm["caller"] == HOSTILE.removesuffix("\x00")  # rsyslog's own JSON strings end at a NUL.
    assert (alarm["p_spoof"], alarm["schema"]) == (0.995, 1)
    assert len(rsyslog.events()) == 2


@pytest.mark.parametrize("transport", ["udp", "tcp", "tls", "unix"])
def test_events_wait_in_order_for_a_restarted_collector(rsyslog, transport, caplog):
    with publishing(rsyslog, transport) as publisher:
        with rsyslog:
            publisher.publish({"event": "leg_end", "number": 0})
            rsyslog.first(number=0)
        for number in (1, 2, 3):
            publisher.publish({"event": "leg_end", "number": number})
        wait_for(lambda: "they will wait" in caplog.text)
        with rsyslog:
            rsyslog.first(number=3)
    assert list({event["id"]: event["number"] for event in rsyslog.events(event="leg_end")}.values()) == [
        0,
        1,
        2,
        3,
    ]


@pytest.mark.parametrize("transport", ["tcp", "tls"])
def test_a_clean_stop_leaves_nothing_to_resend(rsyslog, transport, caplog):
    closer = publishing(rsyslog, transport)
    with rsyslog, closer as publisher:
        publisher.publish({"event": "leg_end"})
        rsyslog.first()
    assert not caplog.text


@pytest.mark.parametrize("mistake", ["signer", "name"])
def test_nothing_goes_to_a_collector_whose_certificate_is_wrong(rsyslog, mistake, caplog):
    wrong = (
        {"ca": None}
        if mistake == "signer"
        else {"url": rsyslog.urls["tls"].replace("127.0.0.1", "localhost")}
    )
    closer = publishing(rsyslog, "tls", **wrong)
    with rsyslog, closer as publisher:
        publisher.publish({"event": "leg_end"})
    assert "certificate verify failed" in caplog.text
    assert not rsyslog.events()


def test_rsyslog_receives_cef_as_one_record(rsyslog):
    with rsyslog, publishing(rsyslog, "tcp", format="cef") as publisher:
        publisher.publish({"event": "commit", "verdict": "spoof", "caller": HOSTILE})
    (line,) = [line for line in (rsyslog.folder / "received").read_text().splitlines() if "forged" in line]
    assert line.startswith("1 ringtrue daemon.warning commit ")
    assert "|commit spoof|8|" in line and "suser=Zoë " in line
