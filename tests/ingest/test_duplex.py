"""Echo between the two directions of a call, with the demo's two voices and no models."""

from itertools import pairwise
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile

from agent.ingest.duplex import Duplex
from agent.ingest.recordings import read_recording
from agent.ingest.source import IgnoredLeg
from agent.leg import LegInfo
from agent.media.audio import Audio, Channel
from agent.offline.cliplist import read_clips
from tests.rig import CLIPS
from tests.rig.recorder import Recorder

RATE = 8000
PERSON, GREETING = (
    soundfile.read(CLIPS / f"{name}.wav", dtype="float32")[0] for name in ("genuine", "synthetic")
)
LENGTH = len(GREETING) + len(PERSON) + 2 * RATE
FAR = np.pad(GREETING, (0, LENGTH - len(GREETING)))
OWN = np.pad(PERSON, (LENGTH - len(PERSON), 0))


def echo(db, delay_s):
    return np.roll(FAR, round(delay_s * RATE)) * np.float32(10 ** (db / 20))


def converse(near, far, piece_s=0.1, far_from_s=0, far_ignored=False, pair="call"):
    """The near leg is fed first. The far one may open late."""
    recorder = Recorder()
    duplex = Duplex(lambda info: IgnoredLeg() if far_ignored and info.leg == "far" else recorder.open(info))
    legs, size = (
        [duplex.open(LegInfo(name, "call", "L16", pair=pair)) for name in ("near", "far")],
        round(piece_s * RATE),
    )
    for leg, start_s in zip(legs, (0, far_from_s), strict=True):
        leg.align(5000 + start_s)
    for at in range(0, len(near), size):
        for leg, samples, start_s in zip(legs, (near, far), (0, far_from_s), strict=True):
            if at >= start_s * RATE and leg.listening:
                leg.feed(Audio(samples[at : at + size], RATE, Channel("L16")))
    for leg in legs:
        leg.end()
    assert recorder.legs[0].seconds + recorder.legs[0].skipped_s == pytest.approx(len(near) / RATE)
    assert [len(leg.ends) for leg in recorder.legs] == [1] * len(recorder.legs)
    assert not duplex._calls
    return [sum(float(audio.samples @ audio.samples) for audio in leg.audio) for leg in recorder.legs]


@pytest.mark.parametrize("piece_s", [0.02, 1, 3, 60])
@pytest.mark.parametrize(("db", "delay_s"), [(-6, 0), (-15, 0.25), (-25, 0.8)])
def test_echo_is_left_out_and_both_talkers_are_kept(db, delay_s, piece_s):
    heard = echo(db, delay_s)
    assert converse(heard, FAR, piece_s)[0] < 0.02 * heard @ heard
    assert converse(heard + OWN, FAR, piece_s) == pytest.approx([OWN @ OWN, FAR @ FAR], rel=0.02)


def test_directions_that_start_apart_are_lined_up_by_their_clocks():
    near, far = np.pad(echo(-15, 0.1), (3 * RATE, 0)), np.pad(FAR, (3 * RATE, 0))
    assert converse(near, far, far_from_s=3)[0] < 0.02 * near @ near


def test_a_direction_that_is_not_analysed_still_reveals_its_echo():
    heard = echo(-15, 0.1)
    assert converse(heard, FAR, far_ignored=True)[0] < 0.02 * heard @ heard


@pytest.mark.parametrize("near", [FAR, np.resize(PERSON, LENGTH) / 5], ids=["twin", "quiet and talking over"])
def test_what_is_not_echo_is_kept_whole(near):
    assert converse(near, FAR) == pytest.approx([near @ near, FAR @ FAR], rel=1e-3)


def test_legs_without_a_pair_are_left_alone():
    heard = echo(-15, 0.1)
    assert converse(heard, FAR, pair=None)[0] == pytest.approx(heard @ heard, rel=1e-3)


def test_two_people_who_talk_at_once_are_not_taken_for_each_others_echo(shared):
    """Their envelopes often match for a moment. Believing that would drop the quieter one's words."""
    folder = shared / "speech/speakers"
    voices = {clip.speaker: [] for clip in read_clips(folder / "clips.tsv")}
    for clip in read_clips(folder / "clips.tsv"):
        voices[clip.speaker].append(read_recording(clip.path)[0].samples)
    talk = [np.resize(np.concatenate(own), 30 * 16_000) for own in voices.values()]
    skipped = []
    for loud, quiet in pairwise(talk):
        duplex = Duplex(lambda _: Mock(listening=True, skip=skipped.append))
        legs = [duplex.open(LegInfo(name, "call", "L16", pair="call")) for name in "ab"]
        sides = loud * (0.1 / loud.std()), quiet * (0.02 / quiet.std())
        for start in range(0, len(loud), 1600):
            for leg, samples in zip(legs, sides, strict=True):
                leg.feed(Audio(samples[start : start + 1600], 16_000, Channel("L16")))
    assert not skipped


def test_a_talker_is_not_held_back_when_the_other_side_begins_to_talk_over_them():
    """By then the first answer may be due."""
    recorder = Recorder()
    duplex = Duplex(recorder.open)
    legs = [duplex.open(LegInfo(name, "call", "L16", pair="call")) for name in "ab"]
    sides = np.resize(PERSON, 6 * RATE) / 5, np.pad(GREETING, (3 * RATE, 3 * RATE))
    for end in range(800, 6 * RATE, 800):
        for leg, samples in zip(legs, sides, strict=True):
            leg.feed(Audio(samples[end - 800 : end], RATE, Channel("L16")))
        assert end / RATE - recorder.legs[0].seconds < 0.25
