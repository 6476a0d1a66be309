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


@pytest.mark.parametrize("transport", ["udp", "tcp", "unix"])
def test_rsyslog_parses_each_event_whole(rsyslog, transport):
    settings = SyslogSettings(rsyslog.urls[transport], facility="local3")
    with rsyslog, closing(Publisher([Syslog(settings)])) as publisher:
        publisher.publish({"event": "commit", "verdict": "spoof", "caller": HOSTILE, "p_spoof": 0.995})
        publisher.publish({"event": "commit", "verdict": "bonafide"})
        routine, alarm = rsyslog.first(verdict="bonafide"), rsyslog.first(verdict="spoof")
    assert (alarm["priority"], routine["priority"]) == ("local3.warning", "local3.info")
    assert alarm["caller"] == HOSTILE.removesuffix("\x00")  # rsyslog's own JSON strings end at a NUL.
    assert (alarm["p_spoof"], alarm["schema"]) == (0.995, 1)
    assert len(rsyslog.events()) == 2


@pytest.mark.parametrize("transport", ["udp", "tcp", "unix"])
def test_events_wait_in_order_for_a_restarted_collector(rsyslog, transport, caplog):
    with closing(Publisher([Syslog(SyslogSettings(rsyslog.urls[transport]))])) as publisher:
        with rsyslog:
            publisher.publish({"event": "leg_end", "number": 0})
            rsyslog.first(number=0)
        for number in (1, 2, 3):
            publisher.publish({"event": "leg_end", "number": number})
        wait_for(lambda: "they will wait" in caplog.text)
        with rsyslog:
            rsyslog.first(number=3)
    assert [event["number"] for event in rsyslog.events()] == [0, 1, 2, 3]
