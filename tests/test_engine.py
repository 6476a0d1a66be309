"""The default models and tables, on real audio."""

import math
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from agent.decide import voiceprints
from agent.engine import Engine
from agent.events.record import fields_of
from agent.ingest.recordings import read_recording
from agent.leg import LegInfo
from agent.media.audio import Audio, Channel
from agent.settings import ModelSettings
from tests.rig import CLIPS

TIME = np.arange(20 * 8000) / 8000
HOLD_MUSIC = sorted(Path("/usr/share/asterisk/moh").glob("*.wav"))


def events(engine, audio, cuts=()):
    leg = engine.open(LegInfo("1", "call", audio.channel.codec))
    pieces = [replace(audio, samples=piece) for piece in np.split(audio.samples, cuts)]
    return list(map(fields_of, [event for piece in pieces for event in leg.feed(piece)] + leg.end()))


def clip(name):
    return read_recording(CLIPS / f"{name}.wav")[0]


def tones(*hertz, on=math.inf, every=math.inf):
    return sum(np.sin(2 * np.pi * each * TIME) for each in hertz) * (TIME % every < on)


def keys():
    rng = np.random.default_rng(0)
    rows, columns = (
        np.repeat(rng.choice(side, 100), 1600) for side in ([697, 770, 852, 941], [1209, 1336, 1477])
    )
    return tones(rows, columns, on=0.12, every=0.2)


def fax():
    bits = np.repeat(np.random.default_rng(0).integers(2, size=6000), 27)[: len(TIME)]
    return np.sin(2 * np.pi * np.cumsum(1650 + 200 * bits) / 8000)


SOUNDS = {
    "silence": lambda: 0 * TIME,
    "offset": lambda: 1 + 0 * TIME,
    "US ringback": lambda: tones(440, 480, on=2, every=6),
    "UK ringback": lambda: tones(400, 450, on=0.4, every=0.6),
    "busy": lambda: tones(425, on=0.5, every=1),
    "DTMF": keys,
    "fax calling": lambda: tones(1100, on=0.5, every=3.5),
    "fax answer": lambda: tones(2100),
    "fax handshake": fax,
    "hum": lambda: sum(tones(50 * order) / order for order in range(1, 30)),
    "hiss": lambda: np.random.default_rng(0).normal(size=len(TIME)),
}


@pytest.mark.parametrize(("name", "verdict"), [("genuine", "bonafide"), ("synthetic", "spoof")])
@pytest.mark.parametrize("gain", [1, 0.1])
def test_the_demo_clips_are_told_apart_at_any_level(engine, name, verdict, gain):
    audio = clip(name)
    assert events(engine, replace(audio, samples=audio.samples * gain))[-1]["verdict"] == verdict


@pytest.mark.parametrize("name", ["genuine", "synthetic"])
def test_packet_sizes_change_nothing(engine, name):
    audio = clip(name)
    ragged = np.sort(np.random.default_rng(0).integers(len(audio.samples), size=300))
    whole = events(engine, audio)
    assert whole[0]["p_spoof"] is not None
    assert (
        events(engine, audio, range(160, len(audio.samples), 160)) == events(engine, audio, ragged) == whole
    )


def test_silence_before_the_speech_changes_no_score(engine):
    audio = clip("genuine")
    late = replace(audio, samples=np.pad(audio.samples, (16000, 0)))
    assert events(engine, late)[0]["scores"] == pytest.approx(events(engine, audio)[0]["scores"], abs=0.3)


@pytest.mark.parametrize("name", SOUNDS)
@pytest.mark.parametrize("level", [0.2, 0.005])
def test_line_sounds_are_not_speech(engine, name, level):
    defer, end = events(engine, Audio((SOUNDS[name]() * level).astype(np.float32), 8000, Channel("PCMU")))
    assert (defer["reason"], end["analysed_s"]) == ("no_speech", 0)


def test_hold_music_is_not_speech(engine):
    if not HOLD_MUSIC:
        pytest.skip("needs Debian's asterisk-moh-opsound-wav")
    ends = [events(engine, read_recording(path)[0])[-1] for path in HOLD_MUSIC]
    assert {(end["verdict"], end["analysed_s"]) for end in ends} == {("deferred", 0)}


def test_every_default_model_runs_and_is_in_the_events(engine):
    commit = events(engine, clip("synthetic"))[0]
    assert commit["scores"].keys() == commit["iss_scores"].keys() == {*engine.tables.weights, "fused"}
    assert len(engine.speakers.reference.names) >= 20
    assert list(engine.warnings()) == []


def test_voiceprints_of_another_model_are_kept_and_reported(tmp_path):
    store = tmp_path / "store.json"
    voiceprints.save(store, {"Old": voiceprints.Voiceprint("another", 10, (1.0, 0.0))})
    before = store.read_bytes()
    engine = Engine(ModelSettings(enrollments=store))
    assert "re-enroll" in engine.describe()["warnings"][0]
    assert "sounds_like" not in events(engine, clip("genuine"))[0]
    assert store.read_bytes() == before


def test_onnx_runtime_leaves_no_telemetry_behind(tmp_path):
    """Left on, it writes a device id under the home folder as it starts."""
    command = [sys.executable, "-c", "from agent.engine import Engine; Engine()"]
    subprocess.run(command, env={"HOME": str(tmp_path)}, check=True)
    assert list(tmp_path.iterdir()) == []
