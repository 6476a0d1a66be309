import json
from datetime import datetime, timedelta, timezone

from agent.events.record import render, stamp


def test_time_is_utc_with_milliseconds():
    when = datetime(2026, 3, 1, 12, 0, 0, 250_000, timezone(timedelta(hours=2)))
    assert stamp({"event": "ready"}, when) == {
        "event": "ready",
        "time": "2026-03-01T10:00:00.250Z",
        "schema": 1,
    }


def test_rendering_keeps_an_earlier_stamp():
    event = stamp({"event": "ready"}, datetime(2026, 3, 1, tzinfo=timezone.utc))
    assert json.loads(render(event)) == event


def test_a_callers_text_stays_on_one_printable_line():
    name = 'a"\n<13>1 \x1b[2J\u2028\x7f\udcff'
    line = render({"event": "defer", "caller": name})
    assert line.isascii() and line.isprintable()
    assert json.loads(line)["caller"] == name
