import gzip
import itertools
import json
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agent.console import intake, legs, search, trends
from agent.console.intake import MOST_EVENT_BYTES, Arrival, EventIntake, Fate
from agent.errors import InputError
from tests.console.events import DAY_S, event, impersonation, leg, signed, store, voiceprint
from tests.offline.logs import written

RELEASED = Path(__file__).with_name("released.log")
SETTINGS = {"keep_days": 36500}


def post(client, fields, **how):
    body, headers = signed(fields, **how)
    return client.post("/events", data=body, headers=headers)


def rows(console, sql):
    return [tuple(row) for row in console.database.execute(sql)]


def imported(console, path):
    return EventIntake(console.database, console.settings).import_log(path)


def test_an_event_counts_once_however_often_it_is_posted(console, stranger):
    assert {post(stranger, each).status_code for each in leg(1) * 3} == {204}
    assert rows(console, "SELECT count(*) FROM events") == [(2,)]
    assert rows(console, "SELECT legs, calls, alerts FROM tallies WHERE kind = 'node'") == [(1, 1, 1)]


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ({"secret": "another gateway's secret"}, "secret"),
        ({"skew_s": 310}, "clock"),
        ({"skew_s": -310}, "clock"),
    ],
)
def test_a_badly_signed_event_is_refused_with_the_cause(console, stranger, how, cause):
    answer = post(stranger, leg(1)[0], **how)
    assert (answer.status_code, cause in answer.text) == (401, True)
    assert stranger.post("/events", json=leg(1)[0]).status_code == 401
    assert rows(console, "SELECT * FROM legs") == []


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{", 400, "not a valid event"),
        (b"[]", 400, "not a valid event"),
        (b"\xff\xfe\xfd", 400, "not a valid event"),
        (b"[" * 100_000, 400, "not a valid event"),
        (leg(1)[0] | {"p_spoof": 2}, 400, "p_spoof"),
        (leg(1)[0] | {"verdict": None}, 400, "verdict"),
        (leg(1)[0] | {"id": ""}, 400, "no id"),
        (leg(1)[0] | {"schema": 2}, 503, "schema 2"),
    ],
    ids=range(8),
)
def test_a_bad_event_is_refused_with_the_cause(stranger, body, status, cause):
    answer = post(stranger, body)
    assert (answer.status_code, cause in answer.text) == (status, True)


def test_an_event_may_reach_the_size_limit_but_not_pass_it(stranger):
    body = json.dumps(leg(1)[0]).encode().ljust(MOST_EVENT_BYTES)
    assert (post(stranger, body).status_code, post(stranger, body + b" ").status_code) == (204, 413)


def test_an_event_that_cannot_be_written_is_not_acknowledged(console, stranger):
    console.database.execute("PRAGMA busy_timeout=0")
    with closing(sqlite3.connect(console.settings.database, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert post(stranger, leg(1)[0]).status_code == 503
    assert post(stranger, leg(1)[0]).status_code == 204


def test_the_order_of_a_legs_events_changes_nothing(console):
    events = leg(1, "bonafide", 0.01)[:1] + leg(1)
    events.append(impersonation(events[1:]))
    for node, order in enumerate(itertools.permutations(events)):
        store(console, [each | {"node": f"gw{node}"} for each in order])
    assert rows(console, "SELECT count(*), verdict, person, peak FROM legs GROUP BY started, suspicion") == [
        (24, "spoof", "Finance director", 0.99)
    ]


def test_a_leg_with_too_many_events_still_gets_its_alert_and_its_end(console, monkeypatch):
    monkeypatch.setattr(intake, "MOST_EVENTS_PER_LEG", 3)
    store(console, [leg(1, "deferred")[0] for _ in range(4)], leg(1))
    assert rows(console, "SELECT count(*), verdict, speech_s FROM events JOIN legs ON legs.id = leg") == [
        (5, "spoof", 20)
    ]


def test_the_sides_of_a_call_are_one_call_and_a_reused_call_id_is_another(console):
    store(
        console,
        leg(1, "bonafide", 0.01, call_id="same", direction="callee"),
        leg(2, call_id="same"),
        leg(3, "bonafide", 0.01, call_id="same", ago_s=3500),
        leg(4, "bonafide", 0.01, call_id="same", caller="+15145550199"),
    )
    assert [each.id for each in legs.call_of(console.database, 1)] == [1, 2]
    assert rows(console, "SELECT id FROM legs WHERE lead ORDER BY id") == [(2,), (3,), (4,)]


def test_a_gateway_is_known_by_its_latest_word(console):
    now = time.time()
    events = [
        event("reloaded", now - 500, spoof_threshold=0.97),
        event("ready", now - 900, spoof_threshold=0.9, version="0.1.0"),
        event("heartbeat", now - 400, problems={"spool": "the spool is full"}, version="0.2.0"),
        event("heartbeat", now - 460, problems={}),
        event("an event of a later release", now - 20, node="gw2"),
    ]
    store(console, events)
    one, two = trends.gateways(console.database)
    assert (one.spoof_threshold, one.version, one.problems, one.silent) == (
        0.97,
        "0.2.0",
        "the spool is full",
        True,
    )
    assert (two.seen, two.silent) == (pytest.approx(now - 20, abs=0.01), False)


def test_a_log_of_the_first_release_is_imported_whole_and_once(console, reviewer, tmp_path):
    """The file has what its daemon and its `scan --json` printed for the demo's two clips."""
    fates, gap = imported(console, RELEASED)
    assert (fates[Fate.STORED], gap) == (8, "")
    (tmp_path / "log.gz").write_bytes(gzip.compress(RELEASED.read_bytes()))
    assert imported(console, tmp_path / "log.gz")[0][Fate.REPEATED] == 8
    assert rows(console, "SELECT verdict, count(*) FROM legs GROUP BY 1") == [("bonafide", 2), ("spoof", 2)]
    for leg_id in search.waiting(console.database):
        assert "raised an alert for a synthetic voice" in reviewer.get(f"/calls/{leg_id}").text


def test_a_file_scanned_twice_is_one_call_and_another_of_its_name_is_a_second(console, tmp_path):
    def scanned(*how, **when):
        events = leg("a.wav#1", *how, source="file", call_id="a.wav", **when)
        return [{key: value for key, value in each.items() if key not in ("id", "node")} for each in events]

    imported(console, written(tmp_path / "log", scanned() + scanned(ago_s=10) + scanned("bonafide", 0.1)))
    assert rows(console, "SELECT verdict FROM legs ORDER BY id") == [("spoof",), ("bonafide",)]


def test_an_import_says_what_it_left_out(console, tmp_path):
    log = written(tmp_path / "log", leg(1) + leg(2, ago_s=20 * DAY_S))
    log.write_text(log.read_text() + '{"event":"commit","ti')
    settings = type(console.settings)(keep_days=10)
    assert EventIntake(console.database, settings).import_log(log) == (
        {Fate.STORED: 2, Fate.TOO_OLD: 2},
        "events cut short or altered: 1, the first on line 5",
    )


END = leg(1, end=voiceprint(1))[1]
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(st.characters(), max_size=8),
    lambda inner: st.lists(inner, max_size=2),
    max_leaves=2,
) | st.sampled_from([0, 1e-320, 1e8, "\ud800", "0001-01-01T00:00:00Z", "8999-12-31T23:59:59Z"])


@settings(derandomize=True, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck))
@given(st.sampled_from([*END, "started", "at_s", "step_s", "percent", "voice", "embedding"]), VALUES)
def test_any_value_in_any_field_is_refused_or_gives_a_page(console, reviewer, field, value):
    fields = json.loads(json.dumps(END | {"leg": f"{field} {value!a}"}))
    next((inner for inner in (fields["timeline"], fields["voiceprint"]) if field in inner), fields)[field] = (
        value
    )
    arrival = None
    with suppress(ValueError, InputError):
        arrival = Arrival.of(fields)
    if arrival and EventIntake(console.database, console.settings).take([arrival])[Fate.STORED]:
        latest = console.database.value("SELECT max(id) FROM legs")
        assert reviewer.get(f"/calls/{latest}").status_code == 200
