import json
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from agent.events import cef
from agent.events.chain import REPORTS_PER_S, redact
from agent.events.destination import Record
from agent.events.limits import COLLECTOR_BYTES, fit
from agent.events.publisher import Publisher
from agent.events.record import parse, render, stamp
from tests.events.collector import ALERT, Collector
from tests.events.examples import example


def published(*events, observers=(), **traits):
    with closing(Publisher([collector := Collector(**traits)], observers=observers)) as publisher:
        for event in events:
            publisher.publish(example(event))
    return collector.events


@pytest.mark.parametrize(
    ("number", "shown"), [("+15145550123", "********0123"), ("8001", "***1"), ("12", "**"), ("", "")]
)
def test_masking_shows_at_most_a_third_of_a_number(number, shown):
    event = example(ALERT | {"caller": number, "callee": shown})
    assert redact(event, mask_numbers=True) == replace(event, caller=shown)
    assert redact(event, mask_numbers=False) == event


def test_numpys_numbers_become_json_and_nan_becomes_null():
    (event,) = published({"event": "defer", "p_spoof": np.float32(0.5), "iss": np.float64("nan")})
    assert (event["p_spoof"], event["iss"]) == (0.5, None)


def test_a_peers_text_is_cut_at_200_characters_in_any_field():
    (event,) = published({"event": "defer", "leg": "a", "detail": "x" * 70_000, "caller": "1" * 200})
    assert (event["detail"], event["caller"], event.get("clipped")) == ("x" * 200, "1" * 200, None)


def test_an_event_is_cut_only_past_the_limit_and_then_says_so():
    event = example(stamp({"event": "ready", "warnings": ["a", ""]}))
    event.warnings[1] = "b" * (COLLECTOR_BYTES - len(render(event)))
    assert fit(event, COLLECTOR_BYTES) == (event, render(event))
    assert parse(fit(event, COLLECTOR_BYTES - 1)[1]) == replace(event, warnings=["a"], clipped=["warnings"])


TEXTS = st.builds(str.__mul__, st.sampled_from(["a", "\\", '"', "=", "\x1b", "é", "😀"]), st.integers(0, 300))
FIELDS = ("call_id", "codec", "caller", "callee", "peer", "label", "siprec_call_id", "detail", "sounds_like")


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.fixed_dictionaries(dict.fromkeys(FIELDS, TEXTS)))
def test_no_text_makes_an_event_too_long_or_costs_it_its_timeline_or_its_call(texts):
    about = {"id": "a-1", "leg": "a", "node": "n" * 100, **texts}
    timeline = {"percent": [100] * 500}
    defer, end = (
        Record.of(redact(example(stamp(about | fields)), mask_numbers=False))
        for fields in ({"event": "defer"}, {"event": "leg_end", "timeline": timeline})
    )
    assert max(len(defer.line), len(end.line)) <= COLLECTOR_BYTES
    assert max(len(cef.render(each.event).encode()) for each in (defer, end)) < 8096 - 200
    assert json.loads(end.line)["timeline"] == timeline
    assert json.loads(end.line)["call_id"] == json.loads(defer.line)["call_id"]


def test_a_flood_of_refusals_is_counted_in_full_and_hides_no_error():
    refusal = {"event": "call_refused", "source": "sip", "peer": "192.0.2.1", "reason": "not_allowed"}
    error, seen = {"event": "source_error", "source": "sip", "error": "a worker was lost"}, []
    events = published(*[refusal] * 80, error, observers=[lambda event: seen.append(event.name())])
    assert [event["event"] for event in events[REPORTS_PER_S:]] == ["source_error", "events_dropped"]
    assert (events[-1]["count"], events[-1]["kind"], seen.count("call_refused")) == (30, "call_refused", 80)


def test_an_observer_that_fails_loses_no_event():
    assert len(published(ALERT, observers=[lambda event: 1 / 0])) == 1


def test_a_destination_that_fails_on_an_event_keeps_it_from_no_other():
    with closing(Publisher([Collector(wants=lambda event: event.absent), other := Collector()])) as publisher:
        publisher.publish(example(ALERT))
    assert len(other.events) == 1


def test_a_leg_that_two_processes_end_has_one_id():
    end = {"event": "leg_end", "leg": "a"}
    assert published(end)[0]["id"] == published(ALERT, end)[1]["id"] != published(end | {"leg": "b"})[0]["id"]


def test_a_voiceprint_goes_only_where_it_is_wanted():
    end = {"event": "leg_end", "voiceprint": {"embedding": "AAAA"}}
    assert "voiceprint" not in published(end)[0]
    assert published(end, takes_voiceprints=True)[0]["voiceprint"] == end["voiceprint"]
