"""A leg's first answer, and its phases. tests/decide/test_whole_calls.py has what follows."""

import math
from dataclasses import replace

import pytest

from agent.decide.tables import Scope
from agent.decide.voiceprints import Voiceprint
from agent.events.record import fields_of
from agent.leg import Phase
from agent.media.audio import Channel
from tests.scripted import Scripted, hear, leg, silence, speakers, story, table, tables, voice


@pytest.mark.parametrize(("score", "verdict"), [(3, "spoof"), (-3, "bonafide")])
def test_clear_speech_commits_at_the_second_step_from_the_floor(score, verdict):
    commit, end = hear(voice(score, 3))
    assert (commit["event"], commit["verdict"], commit["speech_s"]) == ("commit", verdict, 1.75)
    assert commit["p_spoof"] == end["p_spoof"] == pytest.approx(1 / (1 + math.exp(-score)), abs=1e-4)
    assert commit["scores"] == {"one": score, "fused": score}
    assert (end["verdict"], end["audio_s"], end["analysed_s"]) == (verdict, 3, 3)
    assert commit["at_s"] == 1.8


def test_time_counts_in_speech():
    commit, end = hear(silence(5), voice(3, 1), silence(5), voice(3, 1))
    assert (commit["speech_s"], commit["at_s"], end["speech_s"], end["audio_s"]) == (1.75, 11.8, 2, 12)


def test_one_step_past_the_threshold_does_not_commit():
    events = hear(voice(2, 2), voice(5, 0.25), voice(-5, 0.25), voice(0, 1))
    assert story(events) == [("defer", "hangup"), ("leg_end", "deferred")]


def test_each_side_has_its_own_threshold():
    settings = {"spoof_threshold": 0.99, "bonafide_threshold": 0.3}
    assert hear(voice(3, 3), **settings)[-1]["verdict"] == "deferred"
    assert hear(voice(-1, 3), **settings)[-1]["verdict"] == "bonafide"
    assert hear(voice(1, 3), theta=0.7)[-1]["verdict"] == "spoof"


def test_an_undecided_leg_is_deferred_while_the_call_is_up():
    [defer] = map(fields_of, leg().feed(voice(1, 4.1)))
    assert (defer["reason"], defer["lean"], defer["speech_s"]) == ("undecided", "spoof", 4.04)


def test_a_hangup_before_the_floor_gives_a_lean_but_no_commit():
    defer, end = hear(voice(9, 1.1))
    assert (defer["reason"], defer["lean"], defer["speech_s"]) == ("hangup", "spoof", 1)
    assert (end["verdict"], end["p_spoof"]) == ("deferred", defer["p_spoof"])


def test_a_leg_without_speech_has_no_score():
    defer, end = hear(silence(10))
    assert (defer["reason"], defer["lean"], defer["p_spoof"], end["p_spoof"]) == (
        "no_speech",
        None,
        None,
        None,
    )


@pytest.mark.parametrize(("score", "verdict"), [(6, "spoof"), (-8, "bonafide")])
def test_a_deferred_leg_may_commit_later(score, verdict):
    events = hear(voice(0.2, 4.1), voice(score, 6))
    assert story(events) == [("defer", "undecided"), ("commit", verdict), ("leg_end", verdict)]
    assert events[1]["speech_s"] > 4.04


@pytest.mark.parametrize("steps", [1, 2, 4, 16])
def test_the_latest_first_step_still_allows_a_first_answer(steps):
    commit, _ = hear(voice(5, 5), min_speech_s=4, steps=steps)
    assert (commit["verdict"], commit["speech_s"]) == ("spoof", 4.04)


@pytest.mark.parametrize("reason", ["codec", "encrypted"])
def test_a_failure_after_a_bonafide_commit_is_reported_and_the_leg_is_not_cleared(reason):
    one = leg()
    events = one.feed(voice(-5, 3)) + one.abandon(reason, detail="why") + one.feed(voice(9, 9)) + one.end()
    assert story(events) == [("commit", "bonafide"), ("defer", reason), ("leg_end", "deferred")]
    assert (events[2].stopped, events[2].reason, events[2].unheard_s) == (reason, reason, 9)


def test_a_spoof_commit_outlasts_a_failure():
    one = leg()
    events = one.feed(voice(5, 3)) + one.abandon("codec") + one.end()
    assert (story(events), events[1].stopped) == ([("commit", "spoof"), ("leg_end", "spoof")], "codec")


@pytest.mark.parametrize("broken", [lambda: 1 / 0, lambda: lambda speech: math.nan])
def test_a_failing_model_stops_the_leg_with_an_event(broken):
    bundle = Scripted()
    one = leg(bundle=bundle)
    events = one.feed(voice(-5, 3))
    bundle.detectors["one"].start = broken
    events += one.feed(voice(-5, 9))
    assert (one.phase, one.listening) == (Phase.STOPPED, False)
    assert story(events + one.end()) == [("commit", "bonafide"), ("defer", "error"), ("leg_end", "deferred")]
    assert one.end() == []


def test_a_leg_is_heard_again_after_overload():
    one = leg()
    events = one.miss(5) + one.miss(5) + one.feed(voice(5, 3)) + one.end()
    assert story(events) == [("defer", "overload"), ("commit", "spoof"), ("leg_end", "spoof")]
    assert (events[1].at_s, events[2].unheard_s, events[2].audio_s) == (11.8, 10, 13)


@pytest.mark.parametrize(
    ("missed_s", "verdict", "reason"), [(9, "bonafide", None), (11, "deferred", "unheard")]
)
def test_a_leg_ends_bonafide_only_if_most_of_it_was_heard(missed_s, verdict, reason):
    one = leg()
    *_, end = one.feed(voice(-5, 30)) + one.miss(missed_s) + one.end()
    assert (end.verdict, end.reason, end.speech_s) == (verdict, reason, 30 + missed_s)


def test_packet_sizes_change_nothing():
    call = [voice(-5, 5), silence(1), voice(6, 9)]
    packets = [
        replace(a, samples=a.samples[at : at + 170]) for a in call for at in range(0, len(a.samples), 170)
    ]
    assert hear(*packets) == hear(*call)


def test_the_table_follows_the_channel():
    lossy = table("lossy", Scope(("PCMU",), loss=(0.1, 2)), slope=0.5)
    fitted = tables(table(scope=Scope(("PCMU",), loss=(0, 0.1))), lossy)
    defer, _ = hear(voice(0, 2), voice(3, 2.3, Channel("PCMU", 64000, 0.2)), fitted=fitted)
    assert (defer["event"], defer["table"]) == ("defer", "lossy")


def test_an_abandoned_leg_says_why_once_and_is_not_scored():
    one = leg()
    events = (
        one.abandon("encrypted")
        + one.feed(voice(9, 5))
        + one.abandon("encrypted")
        + one.end(packets=7, lost=2)
    )
    assert story(events) == [("defer", "encrypted"), ("leg_end", "deferred")]
    assert (events[1].p_spoof, events[1].packets, events[1].lost) == (None, 7, 2)


def prototypes():
    """The similarity of the leg's voice to each is the first value of its embedding."""
    cosines = {"a": -0.4, "b": -0.2, "own": 0.9, "c": 0, "d": 0.2, "e": 0.4}
    return speakers(
        {name: Voiceprint("m", 10, (cos, math.sqrt(1 - cos**2), *[0] * 8)) for name, cos in cosines.items()}
    )


def test_a_sensitive_leg_is_flagged_once():
    events = hear(voice(0, 4.1), voice(8, 6), known=prototypes(), iss_threshold=0.05)
    assert [event["event"] for event in events] == ["defer", "iss_flag", "commit", "leg_end"]
    assert events[1]["iss"] == pytest.approx(math.tanh(0.5), abs=1e-3)  # σ(1) − σ(−1)
    assert (events[1]["detector"], events[1]["threshold"]) == ("fused", 0.05)


def test_a_flagged_commit_can_be_held_back():
    fitted = replace(tables(), iss_threshold=0.05)
    assert story(hear(voice(3, 3), fitted=fitted, known=prototypes()))[0] == ("commit", "spoof")
    held = hear(voice(3, 3), fitted=fitted, known=prototypes(), defer_flagged=True)
    assert story(held) == [("defer", "iss"), ("iss_flag", None), ("leg_end", "deferred")]
