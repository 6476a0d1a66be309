import re
import tracemalloc

from agent.events.record import render
from agent.offline.audit import MOST_ROWS, Audit
from agent.offline.auditlog import parse
from tests.offline.logs import event, leg_end

EVENTS = [
    event("iss_flag", 1, when="2027-01-01T23:59:59+00:00"),
    leg_end(1, verdict="spoof", iss=0.3, packets=96, lost=4),
    leg_end(2, iss=0.1, peer="10.0.0.2"),
    leg_end(3, verdict="deferred", codec="G729", packets=0, peer=None, when="2027-01-04T00:00:00+00:00"),
    leg_end(4, iss=0.02, packets=80, lost=20),
]


def audit(events):
    return Audit(parse(render(each)) for each in events)


def rows(events):
    return {sheet.title: [" | ".join(row) for row in sheet.rows] for sheet in audit(events).sheets()}


def test_rates_match_those_worked_out_by_hand():
    three, deferred = "3 | 1 | 33.33 | 0.00 | 33.33 | 0.10000", "1 | 0 | 0.00 | 100.00 | - | -"
    assert rows(EVENTS) == {
        "In all": ["all legs | 4 | 1 | 25.00 | 25.00 | 33.33 | 0.10000"],
        "By codec": [f"PCMU | {three}", f"G729 | {deferred}"],
        "By packet loss": [
            "under 1% | 1 | 0 | 0.00 | 0.00 | 0.00 | 0.10000",
            "4% to 15% | 1 | 1 | 100.00 | 0.00 | 100.00 | 0.30000",
            "15% or more | 1 | 0 | 0.00 | 0.00 | 0.00 | 0.02000",
            f"unknown | {deferred}",
        ],
        "By trunk": [
            "10.0.0.1 | 2 | 1 | 50.00 | 0.00 | 50.00 | 0.16000",
            "10.0.0.2 | 1 | 0 | 0.00 | 0.00 | 0.00 | 0.10000",
            f"unknown | {deferred}",
        ],
        "By day": [f"2027-01-02 | {three}", f"2027-01-04 | {deferred}"],
    }


def test_order_and_repeats_change_nothing():
    assert rows(EVENTS[::-1] + EVENTS[1:3]) == rows(EVENTS)


def test_legs_of_two_captures_with_one_name_count_apart():
    assert audit([leg_end("a.pcap#1", call_id=call) for call in "xy"]).legs == 2


def test_the_quietest_trunks_share_a_row():
    trunks = rows([leg_end(leg, peer=f"p{min(leg, MOST_ROWS + 4)}") for leg in range(MOST_ROWS + 9)])[
        "By trunk"
    ]
    assert trunks[0].startswith(f"p{MOST_ROWS + 4} | 5 |")
    assert trunks[MOST_ROWS:] == ["5 more | 5 | 0 | 0.00 | 0.00 | - | -"]


def test_charts_place_each_day_by_its_date():
    bars = re.findall(r'x="([\d.]+)%"[^>]*><title>(.*?)<', audit(EVENTS).charts()[1])
    assert bars == [("2.67", "2 Jan 2027: 0.00%"), ("69.33", "4 Jan 2027: 100.00%")]
    assert not list(audit(EVENTS[:3]).charts())


def test_a_rare_verdict_gets_an_axis_that_shows_it():
    events = [leg_end(n, when=f"2027-01-0{1 + n % 2}T09:00:00+00:00") for n in range(1, 2000)]
    spoof = audit([*events, leg_end(0, verdict="spoof")]).charts()[0]
    assert re.findall(r">([\d.]+%)</text>", spoof) == ["0%", "0.05%", "0.1%"]


def test_a_leg_costs_a_few_numbers_however_long_its_text():
    end = parse(render(leg_end(0)))
    audit(EVENTS).sheets()  # NumPy imports parts of itself on first use.
    tracemalloc.start()
    Audit(end._replace(leg=(str(leg), f"{leg:200}")) for leg in range(20_000)).sheets()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 150
