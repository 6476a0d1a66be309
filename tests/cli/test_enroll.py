import json

import numpy as np
import pytest
import soundfile

from agent.cli import main
from agent.decide import voiceprints
from agent.engine import Engine
from agent.settings import ModelSettings
from tests.rig import CLIPS

GENUINE, SYNTHETIC = CLIPS / "genuine.wav", CLIPS / "synthetic.wav"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "state/store.json"


@pytest.fixture
def enroll(store, capsys):
    def run(action, *words):
        status = main(["enroll", action, "--store", str(store), *map(str, words)])
        return status, "".join(capsys.readouterr())

    return run


def test_a_person_is_added_privately_listed_and_really_removed(enroll, store):
    assert enroll("add", "The CFO", GENUINE)[0] == 0
    assert (store.stat().st_mode & 0o777, store.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert json.loads(store.read_text())["speakers"]["The CFO"].keys() == {
        "model",
        "speech_s",
        "embedding",
        "numbers",
        "baseline",
    }
    assert "The CFO" in enroll("list")[1]
    assert "enrolled already" in enroll("add", "The CFO", GENUINE)[1]
    assert enroll("remove", "The CFO")[0] == 0
    assert not any("CFO" in path.read_text() for path in store.parent.iterdir())
    assert enroll("remove", "The CFO")[0] == 1


def test_scan_names_the_enrolled_voice_and_no_other(enroll, store, tmp_path, capsys):
    enroll("add", "The CFO", GENUINE)
    (tmp_path / "c.toml").write_text(f'[models]\nenrollments = "{store}"')
    main(["scan", "--config", str(tmp_path / "c.toml"), str(GENUINE), str(SYNTHETIC)])
    assert ["sounds like The CFO" in line for line in capsys.readouterr().out.splitlines()[1:3]] == [
        True,
        False,
    ]


def test_too_little_speech_is_refused_by_name(enroll, store, tmp_path):
    soundfile.write(tmp_path / "short.wav", soundfile.read(GENUINE)[0][:24000], 8000)
    status, said = enroll("add", "A", tmp_path / "short.wav")
    assert (status, "too little speech" in said, "short.wav" in said, store.exists()) == (
        1,
        True,
        True,
        False,
    )


def test_the_clip_of_another_voice_is_refused_by_name(enroll, tmp_path):
    for part in range(3):
        soundfile.write(tmp_path / f"own{part}.wav", soundfile.read(GENUINE)[0][part * 24000 :][:24000], 8000)
    status, said = enroll("add", "A", tmp_path, SYNTHETIC)
    assert (status, "synthetic.wav" in said, "own0" in said) == (1, True, False)


def test_a_recording_of_both_directions_needs_a_choice(enroll, tmp_path):
    left = soundfile.read(GENUINE)[0]
    soundfile.write(tmp_path / "call.wav", list(zip(left, left * 0, strict=True)), 8000)
    assert "--audio-channel" in enroll("add", "A", tmp_path / "call.wav")[1]
    assert enroll("add", "A", tmp_path / "call.wav", "--audio-channel", 1)[0] == 0


def test_voiceprints_of_another_model_survive_changes(enroll, store):
    old = voiceprints.Voiceprint("another", 10, (0.6, 0.8))
    store.parent.mkdir()
    voiceprints.save(store, {"Old": old})
    enroll("add", "New", GENUINE)
    assert voiceprints.load(store)["Old"] == old
    assert ["re-enroll" in line for line in enroll("list")[1].splitlines()] == [True, False]


def test_a_recording_of_two_people_is_refused(enroll, tmp_path):
    turns = [np.array_split(soundfile.read(path)[0], 2) for path in (GENUINE, SYNTHETIC)]
    soundfile.write(
        tmp_path / "two.wav", np.concatenate([t for both in zip(*turns, strict=True) for t in both]), 8000
    )
    status, said = enroll("add", "A", tmp_path / "two.wav")
    assert (status, "two.wav seems to hold more than one person" in said) == (1, True)


def test_a_version_1_store_opens_whole_through_a_link_and_in_either_form_of_an_accent(
    enroll, store, tmp_path
):
    entry = {"model": "m", "speech_s": 9.5, "embedding": [0.6, 0.8]}
    (real := tmp_path / "real.json").write_text(
        json.dumps({"format": 1, "speakers": {"Zoe\u0308": entry, "Zo\u00eb": entry, "Kept": entry}})
    )
    store.parent.mkdir()
    store.symlink_to(real)
    assert enroll("remove", "Zo\u00eb")[0] == 0
    assert (store.is_symlink(), json.loads(real.read_text())["format"]) == (True, 2)
    assert voiceprints.load(real) == {"Kept": voiceprints.Voiceprint("m", 9.5, (0.6, 0.8))}


def test_numbers_and_a_baseline_are_stored_and_numbers_outlast_a_new_enrollment(enroll, store):
    assert "--number has" in enroll("add", "A", GENUINE, "--number", "")[1]
    enroll("add", "A", GENUINE, "--number", "+1 (514) 555-0123, 8001")
    enroll("add", "A", GENUINE, "--replace")
    assert enroll("list")[1].endswith("15145550123, 8001\n")
    speakers = Engine(ModelSettings(enrollments=store)).speakers
    assert (speakers.enrolled.owners("5145550123"), speakers.baselines["A"] < 0) == (["A"], True)


def test_a_damaged_store_is_not_overwritten(enroll, store):
    store.parent.mkdir()
    store.write_text('{"format": 1, "speak')
    assert enroll("add", "A", GENUINE)[0] == 1
    assert store.read_text() == '{"format": 1, "speak'


def test_a_gateways_command_enrolls_into_the_services_store(tmp_path, monkeypatch):
    (tmp_path / "ringtrue.toml").write_text('[models]\nenrollments = "service.json"')
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RINGTRUE_CONFIG_DIR", str(tmp_path))
    assert main(["enroll", "add", "A", str(GENUINE)]) == 0
    assert list(voiceprints.load(tmp_path / "service.json")) == ["A"]
