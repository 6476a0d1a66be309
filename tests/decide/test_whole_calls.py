"""What follows the first answer, with scripted models. The spoof threshold is at log-odds 2.2."""

import base64
import json
import math
from dataclasses import replace

import numpy as np
import pytest

from agent.decide.tables import probability
from tests.scripted import PEOPLE, Scripted, hear, leg, person, silence, speakers, story, tables, voice

CAUGHT_LATE = [("commit", "bonafide"), ("commit", "spoof"), ("leg_end", "spoof")]
CLEARED = [("commit", "bonafide"), ("leg_end", "bonafide")]
DOUBTED = [("commit", "bonafide"), ("leg_end", "deferred")]


def call(*pieces, **settings):
    return hear(*pieces, **{"known": speakers()} | settings)


@pytest.mark.parametrize("start_s", [20, 120, 600])
def test_ten_seconds_of_a_clone_are_caught_however_late_they_come(start_s):
    events = call(voice(-5, start_s), voice(5, 10, who=1), voice(-5, 20))
    assert story(events) == CAUGHT_LATE
    assert 3 <= events[1]["at_s"] - start_s <= 6
    [stretch] = events[2]["stretches"]
    assert (stretch["start_s"], stretch["end_s"]) == pytest.approx((start_s, start_s + 10), abs=1.3)
    assert stretch["voice"] == events[1]["voice"] == 2
    assert events[2]["analysed_s"] == events[2]["speech_s"] == start_s + 30


def test_without_a_speaker_model_a_clone_is_still_caught():
    events = hear(voice(-5, 20), voice(7, 10), voice(-5, 20))
    assert (story(events), events[1]["voice"], len(events[2]["stretches"])) == (CAUGHT_LATE, None, 1)


def test_a_familiar_voice_needs_more_evidence_than_a_new_one():
    assert story(call(voice(-5, 20), voice(3.6, 20, who=1))) == CAUGHT_LATE
    assert story(call(voice(-5, 20), voice(3.6, 20))) == DOUBTED
    assert story(call(voice(-5, 20), voice(8, 10))) == CAUGHT_LATE


def test_a_voice_that_stays_below_the_threshold_is_never_accused_however_long_it_speaks():
    assert call(voice(2, 900))[-1]["verdict"] == "deferred"


def test_one_odd_segment_casts_doubt_but_accuses_nobody():
    events = call(voice(-5, 20), silence(1), voice(9.5, 2, who=1), silence(1), voice(-5, 60))
    assert (story(events), events[1]["reason"], len(events[1]["stretches"])) == (DOUBTED, "doubt", 1)


def test_a_leg_that_mostly_leans_synthetic_does_not_end_bonafide():
    assert story(call(voice(-5, 2), voice(0.8, 60))) == DOUBTED


def test_a_fakes_short_turns_add_up_between_a_persons():
    turn = [voice(-6, 8), silence(1), voice(5, 2, who=1), silence(1)]
    assert story(call(*turn * 3)) == CAUGHT_LATE


def test_changes_from_one_person_to_another_raise_nothing():
    events = call(*(voice(-4, 15, who=who) for who in range(8)))
    assert (story(events), events[1]["stretches"]) == (CLEARED, [])


@pytest.mark.parametrize("score", [1.0, 3.7, 6.0])
def test_the_peak_is_the_threshold_at_which_a_leg_is_just_accused(score):
    pieces = voice(-3, 8), voice(score, 30, who=1)
    deaf = leg(known=speakers(), spoof_threshold=0.999999)
    *_, end = deaf.play(pieces)
    assert end.p_peak == pytest.approx(probability(deaf.peak))
    for margin, accused in ((-0.01, True), (0.01, False)):
        if (threshold := probability(deaf.peak + margin)) > 0.5:
            events = call(*pieces, spoof_threshold=threshold)
            assert (events[-1]["verdict"] == "spoof") == accused
            assert not accused or events[1]["p_spoof"] >= threshold


def test_genuine_speech_costs_only_the_first_stage_and_the_line_meter():
    bundle = Scripted("one", "costly", "meter")
    fitted = replace(
        tables(), models=dict.fromkeys(["gate", "one", "costly"], ""), weights={"one": 0.5, "costly": 0.5}
    )
    commit, end = call(voice(-5, 100), bundle=bundle, fitted=fitted)
    seconds = {name: detector.seconds for name, detector in bundle.detectors.items()}
    assert (seconds["costly"], bundle.embedded_s) == (1.5 + 1.75, 1.75)
    assert seconds["one"] == seconds["meter"] >= end["analysed_s"] == 100
    assert commit["scores"].keys() == {"one", "costly", "fused"}


@pytest.mark.parametrize("db", [-15, -25])
def test_a_faint_real_voice_does_not_clear_a_fake(db):
    turn = [voice(-6, 5, db=db), silence(0.5), voice(4, 3, who=1), silence(0.5)]
    assert call(*turn * 2)[-1]["verdict"] == "spoof"
    assert call(voice(-6, 5, db=db), voice(0, 3, who=1))[-1]["verdict"] == "deferred"


@pytest.mark.parametrize("first", [True, False])
def test_a_faint_synthetic_voice_casts_doubt_but_does_not_accuse_the_main_talker(first):
    greeting, caller = voice(8, 12, who=1, db=-22), voice(-5, 10)
    events = call(*([greeting, caller] if first else [caller, greeting, caller]))
    assert story(events) == [("defer", "faint")] * first + DOUBTED


@pytest.mark.parametrize(("seconds", "at_s"), [(5, 5), (40, 20.5)])
def test_a_lone_faint_fake_is_accused_in_the_end(seconds, at_s):
    *_, commit, end = call(voice(8, seconds, db=-22))
    assert (commit["verdict"], end["verdict"]) == ("spoof", "spoof")
    assert commit["at_s"] == pytest.approx(at_s, abs=2)


def test_a_loud_hello_does_not_hide_a_quieter_clone_for_long():
    assert call(voice(-5, 3, db=10), voice(7, 50, who=1, db=-5))[-1]["verdict"] == "spoof"


def test_a_cough_does_not_make_the_talker_faint():
    assert story(call(voice(-5, 10), voice(-5, 0.3, db=19), voice(7, 10, who=1))) == CAUGHT_LATE


def test_the_timeline_shows_where_and_stays_small_for_any_call():
    end = call(voice(-5, 20), voice(6, 10, who=1), silence(10), voice(-5, 6))[-1]
    assert end["timeline"]["step_s"] == 2
    assert end["timeline"]["percent"][:9] + end["timeline"]["percent"][11:14] == [1] * 9 + [100] * 3
    assert end["timeline"]["percent"][17:19] + end["timeline"]["voice"][11:14] == [None, None, 2, 2, 2]
    rng = np.random.default_rng(0)
    end = call(*(voice(rng.choice([-6, 6]), 6, who=rng.integers(10)) for _ in range(200)))[-1]
    assert (len(end["stretches"]), len(end["voices"]), len(end["timeline"]["percent"])) == (6, 6, 38)
    assert len(json.dumps(end, separators=(",", ":"))) < 1600


def test_a_voiceprint_is_given_only_of_an_accused_voice_and_only_if_asked():
    pieces = voice(-5, 10), voice(7, 10, who=3)
    assert "voiceprint" not in call(*pieces)[-1]
    assert "voiceprint" not in call(pieces[0], report_voiceprints=True)[-1]
    given = call(*pieces, report_voiceprints=True)[-1]["voiceprint"]
    assert np.frombuffer(base64.b64decode(given["embedding"]), np.int8).argmax() == 3


def posing(*pieces, **details):
    known = speakers(baselines={"cfo": -4}, cfo=person(1, numbers=("15145550123",)), cto=person(2))
    events = call(*pieces, known=known, details=details)
    return [(e["reason"], e["sounds_like"]) for e in events if e["event"] == "impersonation"], events


def test_a_clone_of_an_enrolled_person_is_reported_once():
    reasons, (commit, alert, end) = posing(voice(6, 30, who=1))
    assert reasons == [("synthetic", "cfo")]
    assert (alert["p_spoof"], alert["at_s"], end["sounds_like"]) == (commit["p_spoof"], commit["at_s"], "cfo")
    assert alert["baseline"] == pytest.approx(1 / (1 + math.exp(4)), abs=1e-5)


@pytest.mark.parametrize("seconds", [3, 30])
def test_a_clone_that_is_not_caught_may_still_stand_out_from_the_baseline(seconds):
    assert posing(voice(1, seconds, who=1))[0] == [("above_baseline", "cfo")]
    assert posing(voice(1, seconds, who=2))[0] == posing(voice(-3, seconds, who=1))[0] == []


@pytest.mark.parametrize(
    ("similarity", "score", "reasons"),
    [(0.5, 6, ["synthetic"]), (0.5, 2.1, ["above_baseline"]), (0.5, 1, []), (0.45, 6, [])],
)
def test_a_loose_likeness_counts_only_with_stronger_evidence(similarity, score, reasons):
    mixed = np.eye(PEOPLE)[1] * similarity + np.eye(PEOPLE)[2] * math.sqrt(1 - similarity**2)
    known = speakers(baselines={"cfo": -4}, cfo=replace(person(1), embedding=tuple(mixed)))
    events = call(voice(score, 30, who=1), known=known)
    assert [event["reason"] for event in events if event["event"] == "impersonation"] == reasons
    assert "sounds_like" not in events[-1]


def test_a_real_enrolled_person_beside_a_fake_is_not_said_to_be_cloned():
    reasons, events = posing(voice(-5, 20, who=1), voice(7, 10, who=3))
    assert (reasons, events[-1]["verdict"], "sounds_like" in events[-1]) == ([], "spoof", False)


def test_a_voice_is_named_even_if_it_speaks_late():
    assert posing(voice(-5, 60), voice(-5, 10, who=2))[1][-1]["sounds_like"] == "cto"


@pytest.mark.parametrize(
    ("people", "details", "reported"),
    [
        ([0], {"caller": "+1 514 555 0123", "direction": "caller"}, True),
        ([0], {"caller": "5145550123"}, True),
        ([1], {"caller": "5145550123", "direction": "caller"}, False),
        ([0], {"caller": "5145550123", "direction": "callee"}, False),
        ([0], {"caller": "0123", "direction": "caller"}, False),
        ([0, 1], {"caller": "5145550123"}, False),
    ],
)
def test_another_voice_on_a_persons_number_is_reported(people, details, reported):
    reasons, _ = posing(*(voice(-5, 20, who=who) for who in people), **details)
    assert reasons == [("wrong_voice", "cfo")] * reported
