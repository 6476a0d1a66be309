import csv
import io
import re
from datetime import date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.console import legs, numbers, search
from agent.console.search import PAGE, Search
from tests.console.events import DAY_S, impersonation, leg, store


def found(console, zone=timezone.utc, **form):
    return sorted(position.leg_id for position in search.find(console.database, Search.of(form), zone))


def listed(page):
    return [int(number) for number in re.findall(r'<td class="who"><a href="/calls/(\d+)"', page.text)]


def test_the_queue_has_unmarked_alerts_with_the_most_suspicious_first(console, reviewer):
    clone, wrong_voice = leg(3, p=0.96), leg(5, "bonafide", 0.02)
    store(console, leg(1, p=0.97), leg(2, p=0.999), clone, leg(4, "deferred", 0.9), wrong_voice, leg(6))
    store(console, [impersonation(clone), impersonation(wrong_voice, "wrong_voice")])
    legs.mark(console.database, 6, "harmless", "", "reviewer")
    assert listed(reviewer.get("/")) == [3, 2, 1, 5]


@pytest.mark.parametrize(
    "typed",
    [
        "+44 20 7946 0123",
        "020 7946 0123",
        "0044 (0)20-7946-0123",
        "\u202a+44\u00a020\u20117946 0123\u202c",
        "\uff10\uff11\uff12\uff13",
        "tel:+442079460123",
    ],
)
def test_a_number_is_found_however_it_was_sent_or_typed(console, typed):
    store(
        console,
        leg(1, caller="+442079460123"),
        leg(2, caller="02079460123"),
        leg(3, caller="8000", callee="011442079460123"),
        leg(4, caller="+442079460124"),
    )
    assert found(console, number=typed) == [1, 2, 3]


def test_extensions_names_and_masked_numbers_are_found(console):
    store(console, leg(1, caller="123"), leg(2, caller="Anonymous"), leg(3, caller="********0199"), leg(4))
    assert [found(console, number=typed) for typed in ("123", "anonymous", "0199", "%a%")] == [
        [1],
        [2],
        [3],
        [],
    ]


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.from_regex(r"[2-9][0-9]{9}", fullmatch=True), st.sampled_from(" -.\u2011"), st.text())
def test_punctuation_and_country_codes_do_not_make_another_line(national, mark, text):
    key = numbers.key(f"+1{national}")
    assert numbers.same_line(key, numbers.key(mark.join(national)))
    assert not numbers.same_line(key, numbers.key(f"+44{national}"))
    assert numbers.in_text(key).search(f"in-8000-{national}-20270102.wav")
    assert numbers.same_line(numbers.key(text), numbers.key(text))


def test_conditions_combine(console):
    clone = leg(1)
    store(console, clone, leg(2, caller="555"), leg(3, "bonafide", 0.1, sounds_like="Finance director"))
    store(console, leg(4, "deferred", 0.5), [impersonation(clone)])
    legs.mark(console.database, 2, "fraud", "", "reviewer")
    assert {name: found(console, verdict=name) for name in search.VERDICTS} == {
        "alert": [1, 2], "impersonation": [1], "spoof": [1, 2], "deferred": [4], "bonafide": [3]
    }  # fmt: skip
    assert found(console, person="Finance director") == [1, 3]
    assert found(console, person="Finance director", verdict="bonafide", number="0123") == [3]
    assert (found(console, mark="none"), found(console, mark="fraud")) == ([1], [2])


def test_dates_are_whole_days_in_the_sites_zone(console):
    zone, day = ZoneInfo("Asia/Tokyo"), date.today() - timedelta(5)
    since_s = (datetime.now(zone) - datetime(day.year, day.month, day.day, tzinfo=zone)).total_seconds()
    store(console, *(leg(at, ago_s=since_s - at) for at in (-5, 5, DAY_S - 5, DAY_S + 5)))
    assert found(console, zone, **{"from": str(day), "to": str(day)}) == [2, 3]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("from=01/02/2027", "year first"),
        ("to=9999-12-31", "year first"),
        ("from=2027-02-01&to=2027-01-01", "after the last"),
        ("verdict=maybe", "from their lists"),
        ("number=--", "no digits"),
        ("number=" + "1" * 201, "up to 200"),
    ],
)
def test_a_bad_search_says_why(reviewer, query, cause):
    for path in ("/calls", "/calls.csv"):
        answer = reviewer.get(f"{path}?{query}")
        assert (answer.status_code, cause in answer.text) == (400, True)


@pytest.mark.parametrize("path", ["/", "/calls", "/calls?number=8000"])
def test_the_pages_of_a_list_hold_each_call_once(console, reviewer, path):
    events = leg(0)  # All start at one moment.
    store(console, *([each | {"leg": str(n), "call_id": str(n)} for each in events] for n in range(PAGE + 3)))
    first = reviewer.get(path)
    link = re.search(r'href="([^"]*)" rel="next"', first.text)[1].replace("&amp;", "&")
    assert sorted(listed(first) + listed(reviewer.get("/" + link.lstrip("/")))) == list(range(1, PAGE + 4))


def test_the_export_has_every_match_and_no_formula(console, reviewer, monkeypatch):
    monkeypatch.setattr(search, "EXPORT_BATCH", 2)
    callers = ["=1+1", "+15145550123", "@SUM(A1)", 'x;=2,"3', "\t-1\r\n=2"]
    store(
        console,
        *(leg(n, caller=caller, ago_s=100 + n) for n, caller in enumerate(callers)),
        leg(9, "bonafide"),
    )
    legs.mark(console.database, 1, "fraud", "-Zoë's\nnote", "reviewer")
    rows = list(
        csv.DictReader(io.StringIO(reviewer.get("/calls.csv?verdict=spoof").data.decode("utf-8-sig")))
    )
    assert [row["caller"] for row in rows] == [
        "'=1+1",
        "'+15145550123",
        "'@SUM(A1)",
        "x;'=2,\"3",
        r"\t-1\r\n=2",
    ]
    told = [rows[0][name] for name in ("p_spoof", "synthetic_stretches", "mark", "note", "marked_by")]
    assert told == ["0.99", "4 to 20 s", "fraud", "'-Zoë's note", "reviewer"]
