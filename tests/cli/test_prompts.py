import json
import shutil

import numpy as np
import pytest
import soundfile
import soxr

from agent.cli import main
from agent.decide import prompts
from agent.media.audio import RATE
from agent.offline.channels import Route
from tests.rig import CLIPS

GREETING_S = 4
PERSON, VOICE = (
    soxr.resample(soundfile.read(CLIPS / f"{name}.wav", dtype="float32")[0], 8000, RATE)
    for name in ("genuine", "synthetic")
)
GREETING, OTHER_WORDS = VOICE[: GREETING_S * RATE], VOICE[GREETING_S * RATE :]


@pytest.fixture
def ringtrue(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.toml").write_text('[models]\nenrollments = "state/people.json"')

    def run(*words):
        return main([*map(str, words), "--config", "c.toml"]), "".join(capsys.readouterr())

    return run


def register(ringtrue):
    assert ringtrue("prompts", "add", CLIPS / "synthetic.wav", "--to", GREETING_S, "--name", "Hello")[0] == 0


def test_prompts_are_added_once_listed_and_removed(ringtrue, tmp_path):
    for folder, name in (("a", "genuine"), ("b", "synthetic")):
        (tmp_path / folder).mkdir()
        shutil.copy(CLIPS / f"{name}.wav", tmp_path / folder / "greeting.wav")
    soundfile.write("a/silence.wav", np.zeros(8000), 8000)
    assert "Left out a/silence.wav" in ringtrue("prompts", "add", "a", "b")[1]
    assert "holds 2 prompts" in ringtrue("prompts", "add", "b/greeting.wav")[1]
    assert [line[10:] for line in ringtrue("prompts", "list")[1].splitlines()] == [
        "greeting.wav",
        "greeting.wav (2)",
    ]
    assert ringtrue("prompts", "remove", "greeting.wav", "absent")[0] == 1
    assert "holds 1 prompts" in ringtrue("prompts", "remove", "greeting.wav")[1]


def test_nothing_is_added_past_the_limit(ringtrue, monkeypatch):
    monkeypatch.setattr(prompts, "MOST_SECONDS", GREETING_S)
    register(ringtrue)
    status, said = ringtrue("prompts", "add", CLIPS / "genuine.wav")
    assert (status, "in all" in said, ringtrue("prompts", "list")[1]) == (1, True, "   4.0 s  Hello\n")


@pytest.mark.parametrize(("route", "gain"), [("pcmu", 1), ("gsm/loss5+pcma", 0.06), ("g722", 0.5)])
def test_a_prompt_is_found_through_codecs_and_as_echo_and_nothing_else_is(ringtrue, tmp_path, route, gain):
    register(ringtrue)
    known = prompts.Prompts(prompts.load(tmp_path / "state/prompts.json"))
    call = np.concatenate([PERSON[: 3 * RATE + 123], GREETING * gain, PERSON, OTHER_WORDS])
    audio = Route.parse(route).transmit(call, np.random.default_rng(0))
    assert known.spans(prompts.fingerprint([audio])) == [pytest.approx((3, 3 + GREETING_S), abs=0.6)]


def test_a_greeting_neither_accuses_a_person_nor_covers_its_voices_other_words(ringtrue):
    register(ringtrue)
    calls = {"alone": [], "person": [PERSON], "fake": [OTHER_WORDS]}
    for name, rest in calls.items():
        soundfile.write(f"{name}.wav", np.concatenate([GREETING, np.zeros(RATE), *rest]), RATE)
    events = map(json.loads, ringtrue("scan", "--json", *(f"{name}.wav" for name in calls))[1].splitlines())
    ends = [event for event in events if event["event"] == "leg_end"]
    assert [end["verdict"] for end in ends] == ["deferred", "bonafide", "spoof"]
    assert (ends[0]["reason"], ends[0]["prompt_s"]) == ("no_speech", pytest.approx(GREETING_S, abs=0.7))


@pytest.mark.parametrize(
    "text", ['{"format": 2, "prompts": {}}', '{"format": 1, "prompts": {"a": "AAAA"}}', "["]
)
def test_a_damaged_store_is_named_and_kept(ringtrue, tmp_path, text):
    (store := tmp_path / "s.json").write_text(text)
    status, said = ringtrue("prompts", "add", CLIPS / "genuine.wav", "--store", store)
    assert (status, "s.json" in said, store.read_text()) == (1, True, text)
