import math
from dataclasses import replace

import numpy as np
import pytest

from agent.decide.identity import Identity
from agent.decide.tables import Scope
from agent.decide.voiceprints import Voiceprint, Voices
from agent.media.audio import Channel
from tests.scripted import hear, leg, silence, table, tables, voice


def story(events):
    return [(event["event"], event.get("verdict") or event.get("reason")) for event in events]


@pytest.mark.parametrize(("score", "verdict"), [(3, "spoof"), (-3, "bonafide")])
def test_clear_speech_commits_at_the_second_step_from_the_floor(score, verdict):
    commit, end = hear(voice(score, 3))
    assert (commit["event"], commit["verdict"], commit["speech_s"]) == ("commit", verdict, 1.75)
    assert commit["p_spoof"] == end["p_spoof"] == pytest.approx(1 / (1 + math.exp(-score)), abs=1e-4)
    assert commit["scores"] == {"one": score, "fused": score}
    assert (end["verdict"], end["audio_s"], end["analysed_s"]) == (verdict, 3, 1.75)


def test_time_counts_in_speech():
    commit, end = hear(silence(5), voice(3, 1), silence(5), voice(3, 1))
    assert (commit["speech_s"], end["audio_s"]) == (1.75, 12)


def test_one_step_past_the_threshold_does_not_commit():
    events = hear(voice(0, 2), voice(8, 0.25), voice(0, 0.25), voice(8, 0.25), voice(0, 1))
    assert story(events) == [("defer", "hangup"), ("leg_end", "deferred")]


def test_each_side_has_its_own_threshold():
    settings = {"spoof_threshold": 0.99, "bonafide_threshold": 0.3}
    assert hear(voice(3, 3), **settings)[-1]["verdict"] == "deferred"
    assert hear(voice(-1, 3), **settings)[-1]["verdict"] == "bonafide"
    assert hear(voice(1, 3), theta=0.7)[-1]["verdict"] == "spoof"


def test_an_undecided_leg_is_deferred_while_the_call_is_up():
    [defer] = leg().feed(voice(1, 4.2))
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


def test_a_deferred_leg_may_commit_later():
    events = hear(voice(1.5, 4.1), voice(6, 4))
    assert story(events) == [("defer", "undecided"), ("commit", "spoof"), ("leg_end", "spoof")]
    assert events[1]["speech_s"] > 4.04


def test_a_switch_to_a_clone_is_caught_and_is_final():
    events = hear(voice(-5, 20), voice(6, 45), voice(-5, 100))
    assert story(events) == [("commit", "bonafide"), ("commit", "spoof"), ("leg_end", "spoof")]


def test_later_looks_need_more_than_the_first():
    assert hear(voice(2.5, 3))[-1]["verdict"] == "spoof"
    assert story(hear(voice(-5, 3), voice(2.5, 300))) == [("commit", "bonafide"), ("leg_end", "bonafide")]


def test_a_brief_oddity_in_a_long_genuine_call_accuses_nobody():
    assert hear(voice(-5, 6.7), voice(9, 3), voice(-5, 60))[-1]["verdict"] == "bonafide"


def test_a_cleared_leg_is_mostly_left_alone():
    assert hear(voice(-5, 180))[-1]["analysed_s"] < 16
    assert hear(voice(-5, 180), recheck_s=0)[-1]["analysed_s"] == 1.75


def test_without_spare_cpu_only_the_first_verdict_is_worked_for():
    one = leg()
    events = one.feed(voice(-5, 3), spare=False) + one.feed(voice(9, 60), spare=False) + one.end()
    assert (events[-1]["verdict"], events[-1]["analysed_s"]) == ("bonafide", 1.75)


@pytest.mark.parametrize("score", [1.0, 2.7, 4.0])
def test_closest_is_the_threshold_at_which_a_leg_is_just_accused(score):
    call = [voice(-3, 3), voice(score, 60)]
    deaf = leg(spoof_threshold=0.999999)
    for piece in call:
        deaf.feed(piece)
    deaf.end()
    for margin, verdict in ((-0.01, "spoof"), (0.01, "bonafide")):
        threshold = 1 / (1 + math.exp(-deaf.closest - margin))
        assert hear(*call, spoof_threshold=threshold)[-1]["verdict"] == verdict


def test_the_table_follows_the_channel():
    lossy = table("lossy", Scope(("PCMU",), loss=(0.1, 2)), slope=0.5)
    fitted = tables(table(scope=Scope(("PCMU",), loss=(0, 0.1))), lossy)
    defer, _ = hear(voice(0, 2), voice(3, 2.2, Channel("PCMU", 64000, 0.2)), fitted=fitted)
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
    assert (events[1]["p_spoof"], events[1]["packets"], events[1]["lost"]) == (None, 7, 2)


def identity():
    """The leg's embedding is (1, 0). Its similarity to a voice is that voice's first value."""

    def voices(**cosines):
        prints = {name: Voiceprint("m", 10, (cos, math.sqrt(1 - cos**2))) for name, cos in cosines.items()}
        return Voices(prints, "m")

    embed = lambda speech: [np.array([[1, 0]], np.float32)]  # noqa: E731
    return Identity(
        embed, voices(a=-0.4, b=-0.2, own=0.9, c=0, d=0.2, e=0.4), voices(cfo=0.8, cto=0.7, ceo=0.1)
    )


def test_a_sensitive_leg_is_flagged_once():
    events = hear(voice(0, 4.1), voice(8, 5), identity=identity(), iss_threshold=0.05)
    assert [event["event"] for event in events] == ["defer", "iss_flag", "commit", "leg_end"]
    assert events[1]["iss"] == pytest.approx(math.tanh(0.5), abs=1e-4)  # σ(1) − σ(−1)
    assert (events[1]["detector"], events[1]["threshold"]) == ("fused", 0.05)


def test_a_flagged_commit_can_be_held_back():
    fitted = replace(tables(), iss_threshold=0.05)
    assert story(hear(voice(3, 3), fitted=fitted, identity=identity()))[0] == ("commit", "spoof")
    held = hear(voice(3, 3), fitted=fitted, identity=identity(), defer_flagged=True)
    assert story(held) == [("defer", "iss"), ("iss_flag", None), ("leg_end", "deferred")]


def test_events_name_the_closest_enrolled_person():
    assert {(e["sounds_like"], e["similarity"]) for e in hear(voice(5, 3), identity=identity())} == {
        ("cfo", 0.8)
    }
    assert "sounds_like" not in hear(voice(5, 3), identity=replace(identity(), match=0.85))[0]
