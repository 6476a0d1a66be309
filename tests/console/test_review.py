"""A call's page, its marks and links, and what is worked out from them."""

import html
import re
import time
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import pytest

from agent.console import legs, thresholds, trends, voices
from agent.errors import InputError
from agent.settings import ConsoleSettings
from tests.console.events import DAY_S, event, impersonation, leg, store, voiceprint

SETTINGS = {
    "link_voices": True,
    "recording_url": "https://pbx.example.com/{date}/{call_id}.wav?from={caller}",
}


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page.text)).split())


def test_a_calls_page_tells_what_happened_in_order(console, reviewer):
    events = leg(1)
    store(console, events, [impersonation(events)])
    assert (
        "0:04 Voice 2 sounded synthetic until 0:20, with a score of 99.0%. "
        "0:08 After 4.0 s of speech, Ringtrue raised an alert for a synthetic voice. The score was 99.0%. "
        "0:08 A synthetic voice sounded like Finance director. "
        "0:40 The call ended. Ringtrue analysed 19 of its 20 s of speech."
    ) in words(reviewer.get("/calls/1"))


def test_an_alert_is_shown_while_the_call_is_still_up(console, reviewer):
    store(console, leg(1)[:1])
    assert "1 alert is waiting" in words(reviewer.get("/"))
    assert "It may still be up." in words(reviewer.get("/calls/1"))


def test_marks_keep_who_and_when_and_the_latest_stands(console, reviewer):
    store(console, leg(1), leg(2, p=0.98))
    before = time.time()
    assert (
        reviewer.submit("/calls/1", mark="fraud", note="Asked for\r\na transfer", next="").location
        == "/calls/2"
    )
    assert reviewer.submit("/calls/1", mark="real").location == "/calls/1"
    (marked,) = legs.load(console.database, [1])
    assert [mark[:3] for mark in marked.marks] == [
        ("real", "", "reviewer"),
        ("fraud", "Asked for\na transfer", "reviewer"),
    ]
    assert before <= marked.marks[1].at <= marked.marks[0].at <= time.time()
    assert reviewer.submit("/calls/2", mark="harmless", next="").location == "/"


def test_a_refused_mark_keeps_what_was_typed(console, reviewer):
    store(console, leg(1))
    for fields in ({"note": "a note"}, {"mark": "fraud", "note": "n" * (legs.LONGEST_NOTE + 1)}):
        answer = reviewer.submit("/calls/1", **fields)
        assert (answer.status_code, f">{fields['note']}</textarea>" in answer.text) == (400, True)
    assert reviewer.submit("/calls/1", mark="fraud", note="n" * legs.LONGEST_NOTE).status_code == 303
    assert reviewer.submit("/calls/2", mark="fraud").status_code == 404
    assert reviewer.get(f"/calls/{2**64}").status_code == 404


def test_a_callers_text_cannot_steer_the_recordings_link(console):
    def link(call_id, caller="+1"):
        return console.settings.recording_of(
            DAY_S * 365.5, call_id=call_id, caller=caller, callee="", node=""
        )

    assert link("../a@b?c#d") == "https://pbx.example.com/1971-01-01/..%2Fa%40b%3Fc%23d.wav?from=%2B1"
    assert (link(".."), link("a", caller="")) == (None, None)


@pytest.mark.parametrize(
    "settings",
    [
        {"recording_url": "javascript:alert(1)"},
        {"recording_url": "https://{caller}.example.com/"},
        {"recording_url": "https://example.com/{uniqueid}"},
        {"listen": "8470"},
        {"proxy": "127.0.0.1:443"},
        {"timezone": "Europe/Nowhere"},
        {"keep_days": 0},
        {"secrets": ("short",)},
    ],
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(ValueError, match=f"^{next(iter(settings))} "):
        ConsoleSettings(**settings)


def linked(console, leg_id=1):
    return sorted(link.leg_id for link in voices.links(console.database, console.settings, leg_id))


def test_one_voice_is_linked_across_numbers(console, reviewer):
    prints = [voiceprint(1)] * 4 + [voiceprint(2), voiceprint(1, model="another")]
    callers = ["+15145550101", "+15145550102", "5145550102", "+15145550103", "+15145550104", "+15145550105"]
    store(console, *(leg(n, caller=callers[n], end=each) for n, each in enumerate(prints)))
    assert linked(console) == [2, 3, 4]
    assert "This voice also called from 2 other numbers" in words(reviewer.get("/calls/1"))


def test_voiceprints_are_kept_only_of_recent_accused_legs_and_only_if_asked(console):
    same = voiceprint(1)
    store(console, leg(1, end=same), leg(2, "bonafide", end=same), leg(3, end=same, ago_s=31 * DAY_S))
    store(replace(console, settings=replace(console.settings, link_voices=False)), leg(4, end=same))
    assert legs.ids(console.database.execute("SELECT leg FROM voiceprints")) == [1]
    assert not console.database.value("SELECT count(*) FROM events WHERE body LIKE '%embedding%'")


def test_a_real_persons_voiceprint_is_deleted_or_never_stored(console):
    commit, end = leg(3, end=voiceprint(1))
    store(console, leg(1, end=voiceprint(1)), leg(2, end=voiceprint(1)), [commit])
    for leg_id in (2, 3):
        legs.mark(console.database, leg_id, "real", "", "reviewer")
    store(console, [end])
    assert legs.ids(console.database.execute("SELECT leg FROM voiceprints")) == [1]


@pytest.fixture
def marked(console):
    """100 scored legs, of which 14 are alerts, and 2 legs that must not count."""
    plan = [("spoof", 0.996, "fraud")] * 10 + [("spoof", 0.97, "real")] * 3 + [("spoof", 0.97, "")]
    plan += [("deferred", 0.92, "fraud"), ("deferred", 0.85, "")] + [("bonafide", 0.1, "")] * 84
    store(console, *(leg(n, verdict, p) for n, (verdict, p, _) in enumerate(plan)))
    store(console, leg("old", ago_s=100 * DAY_S), leg("silent", "deferred", None))
    store(console, [event("ready", time.time(), spoof_threshold=0.96)])
    for leg_id, (_, _, mark) in enumerate(plan, 1):
        if mark:
            legs.mark(console.database, leg_id, mark, "", "reviewer")


def test_the_threshold_page_matches_figures_worked_out_by_hand(marked, reviewer):
    page = words(reviewer.get("/threshold"))
    assert "False-alert rate 3.4% of real voices, or up to 4.5% if every waiting alert is false" in page
    assert (
        "False alerts 3 23.1% of the 13 alerts reviewed Fraud caught 10 1 more marked that raised no alert"
        in page
    )
    assert (
        "0.8 16 11 3 0 2 0.9 15 11 3 0 1 0.95 14 10 3 0 1 0.96 In use 14 10 3 0 1 0.98 Suggested 10 10 0 0 0"
        in page
    )
    assert "[decision] spoof_threshold = 0.98" in page
    typed = words(reviewer.get("/threshold?try=97,0%25"))
    assert "would have raised 14 alerts: 10 for fraud and 3 for real people" in typed
    assert "spoof_threshold = 0.97" in typed


def test_no_threshold_is_suggested_on_too_few_marks(marked, console, reviewer):
    legs.mark(console.database, 1, "harmless", "", "reviewer")
    assert "A suggestion needs 10 alerts marked as fraud" in words(reviewer.get("/threshold"))


@pytest.mark.parametrize("text", ["0.5", "1", "100", "nan", "inf", "high", "0.97%", "0.9999999999"])
def test_a_threshold_that_a_gateway_would_refuse_is_refused(text):
    with pytest.raises(InputError, match=r"above 0\.5 and below 1"):
        thresholds.typed(text)


def test_trends_count_calls_alerts_and_coverage(console):
    callee = leg(2, "bonafide", 0.1, call_id="call-1", direction="callee", end={"analysed_s": 11})
    store(
        console,
        callee,
        leg(1),
        leg(3, "deferred", 0.5, ago_s=2 * DAY_S, codec="G729"),
        leg(4, ago_s=9 * DAY_S),
    )
    today = datetime.now(timezone.utc).date()
    found = trends.Trends(console.database, today - timedelta(6), today)
    assert (found.calls, found.alerts, found.coverage) == (2, 1, pytest.approx(49 / 60))
    assert found.sheets()[1].rows == [
        ["PCMU", "2", "1", "50.00", "0.00"],
        ["G729", "1", "0", "0.00", "100.00"],
    ]


def test_an_empty_queue_does_not_hide_a_silent_gateway(console, reviewer):
    store(console, [event("heartbeat", time.time() - 30, node="gw2")])
    assert "needs attention" not in words(reviewer.get("/"))
    store(console, [event("heartbeat", time.time() - 400)])
    assert "gw1 needs attention" in words(reviewer.get("/"))
