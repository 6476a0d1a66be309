"""`calibrate` and `evaluate`, on stretches of the demo's two clips."""

import json
import shutil

import numpy as np
import pytest
import soundfile

from agent.cli import main
from agent.decide import tables
from agent.detect.bundle import DEFAULT
from agent.offline import composed
from tests.detect.loudness import add_loudness_detector
from tests.rig import CLIPS


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("clips"), ["path,label,speaker,source"]
    for name, label in (("genuine", "bonafide"), ("synthetic", "spoof")):
        (folder / name).mkdir()
        samples = soundfile.read(CLIPS / f"{name}.wav")[0]
        for part in range(10):
            soundfile.write(folder / f"{name}/{part}.wav", samples[part * 4000 :][:20000], 8000, "ULAW")
            rows.append(f"{name}/{part}.wav,{label},{name}{part % 2},<i>{name}")
    (folder / "clips.csv").write_text("\n".join(rows))
    return folder / "clips.csv"


@pytest.fixture(autouse=True)
def one_core(monkeypatch):
    """Workers would each load the models, which takes longer than these few clips."""
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0})


def run(*words):
    return main(list(map(str, words)))


def test_a_users_own_detector_is_calibrated_and_fused(clips, tmp_path, capsys):
    add_loudness_detector(shutil.copytree(DEFAULT, tmp_path / "bundle"))
    config = tmp_path / "c.toml"
    config.write_text('[models]\nbundle = "bundle"')
    assert run("scan", "--config", config, CLIPS / "synthetic.wav") == 1
    assert "fitted on other models (loudness)" in capsys.readouterr().err
    assert run("calibrate", clips, "--config", config, "--channel", "pcmu", "--out", tmp_path / "t.json") == 0
    assert len(json.loads((tmp_path / "t.json").read_text())["tables"][0]["reference"]) == 4
    config.write_text('[models]\nbundle = "bundle"\ntables = "t.json"')
    capsys.readouterr()
    run("scan", "--json", "--config", config, CLIPS / "synthetic.wav")
    answer = json.loads(capsys.readouterr().out.splitlines()[0])
    assert "loudness" in answer["scores"]
    assert answer["p_spoof"] > 0.7


def test_genuine_calls_alone_set_the_spoof_threshold_and_the_drift_reference(clips, tmp_path, engine, capsys):
    words = "calibrate", clips.parent / "genuine", "--false-alarms", "30%", "--out", tmp_path / "t.json"
    assert run(*words) == 0
    said = capsys.readouterr().out
    assert "takes 9." in said
    assert "of the calibration fakes" in said
    site = type(engine.tables).load(tmp_path / "t.json", engine.tables.models)
    assert [(t.slopes, t.offsets) for t in site.tables] == [
        (t.slopes, t.offsets) for t in engine.tables.tables
    ]
    assert site.tables[0].reference["bonafide_score"].count == 10
    assert site.spoof_threshold < engine.tables.spoof_threshold


def test_too_few_calls_to_be_sure_never_lower_the_threshold(clips, tmp_path, engine, capsys):
    words = "calibrate", clips.parent / "genuine", "--false-alarms", "20%", "--out", tmp_path / "t.json"
    assert run(*words) == 0
    assert "takes 14, so the threshold is not lowered" in capsys.readouterr().out
    assert json.loads((tmp_path / "t.json").read_text())["spoof_threshold"] == engine.tables.spoof_threshold


@pytest.mark.parametrize("option", ["--json", "--html"])
def test_evaluate_does_not_write_over_its_list(clips, option):
    before = clips.read_text()
    assert run("evaluate", clips, option, clips) == 1
    assert clips.read_text() == before


@pytest.mark.parametrize("option", ["--json", "--cache"])
def test_evaluate_does_not_write_over_tables(clips, option, tmp_path):
    copy = shutil.copy(tables.DEFAULT, tmp_path / "t.json")
    assert run("evaluate", clips, "--tables", copy, option, copy) == 1
    assert copy.read_bytes() == tables.DEFAULT.read_bytes()


def test_evaluate_takes_a_long_stereo_call_in_parts_and_by_its_more_suspicious_side(tmp_path, monkeypatch):
    monkeypatch.setattr("agent.offline.trials.PART_S", 3)
    sides = [soundfile.read(CLIPS / f"{name}.wav")[0][:56000] for name in ("genuine", "synthetic")]
    soundfile.write(tmp_path / "call.wav", np.transpose(sides), 8000)
    (tmp_path / "list").write_text("path,label\ncall.wav,spoof")
    for words, caught in (((), 1), (("--audio-channel", 1), 0)):
        assert run("evaluate", tmp_path / "list", "--json", tmp_path / "e.json", *words) == 0
        report = json.loads((tmp_path / "e.json").read_text())["channels"]["pcmu"]
        assert report["overall"]["figures"]["caught"]["value"] == caught


def test_evaluate_builds_whole_calls(clips, tmp_path, monkeypatch):
    monkeypatch.setitem(composed.LATE_S, composed.Kind.LATE_120, 5)
    assert run("evaluate", clips, "--whole-calls", 1, "--json", tmp_path / "e.json") == 0
    kinds = json.loads((tmp_path / "e.json").read_text())["channels"]["pcmu"]["whole_calls"]
    accused = {kind for kind, tally in kinds.items() if tally["spoof"]}
    assert accused == {"alone", "late_20", "late_120", "mix", "under_echo"}
    assert kinds.keys() - accused == {"echo_paired", "echo_alone", "prompt", "handover"}


def test_existing_tables_are_not_overwritten(clips, tmp_path, capsys):
    (tmp_path / "t.json").write_text("in use")
    assert run("calibrate", clips, "--out", tmp_path / "t.json") == 1
    assert "--force" in capsys.readouterr().err
    assert (tmp_path / "t.json").read_text() == "in use"


def test_evaluate_writes_figures_with_intervals_and_a_self_contained_page(clips, tmp_path, monkeypatch):
    words = (
        "evaluate",
        clips,
        "--json",
        tmp_path / "e.json",
        "--html",
        tmp_path / "e.html",
        "--cache",
        tmp_path / "c",
    )
    assert run(*words) == 0
    report = json.loads((tmp_path / "e.json").read_text())["channels"]["pcmu"]
    figures = report["overall"]["figures"]
    assert (report["overall"]["genuine"], report["overall"]["fakes"], figures["eer"]["value"]) == (10, 10, 0)
    assert figures["accused"] == {"value": 0, "low": 0, "high": 0.3085}  # Clopper and Pearson's, for 0 of 10.
    assert figures["eer"]["high"] == 0.1684  # And for 0 of 20.
    assert report["sources"]["<i>genuine"]["figures"]["caught"] is None
    assert [(call["label"], call["p_peak"] > 0.5) for call in report["calls"][::10]] == [
        ("bonafide", False),
        ("spoof", True),
    ]
    page = (tmp_path / "e.html").read_text()
    assert (page.count("<svg"), "<i>" in page, "://" in page) == (3, False, False)

    first = (tmp_path / "e.json").read_text()
    monkeypatch.setattr("agent.offline.scorecache.ScoreCache.add", None)  # Nothing is scored again.
    assert run(*words) == 0
    assert (tmp_path / "e.json").read_text() == first


def test_evaluate_joins_each_speakers_clips_into_a_long_call(clips, tmp_path):
    run("evaluate", clips, "--call-seconds", 20, "--where", "label=spoof", "--json", tmp_path / "e.json")
    overall = json.loads((tmp_path / "e.json").read_text())["channels"]["pcmu"]["overall"]
    assert (overall["fakes"], overall["figures"]["caught"]["value"]) == (2, 1)
