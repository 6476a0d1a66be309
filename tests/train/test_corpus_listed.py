import io
import subprocess

import numpy as np
import pytest
import soundfile

from agent.errors import InputError
from scripts.train.corpus import listed
from scripts.train.corpus.__main__ import main
from scripts.train.corpus.clones import Clones
from scripts.train.corpus.stages import RECORDED
from scripts.train.corpus.store import Corpus, read_table


def tone(seconds, rate=22_050, level=0.5):
    wave = level * np.sin(2 * np.pi * 440 * np.arange(int(seconds * rate)) / rate)
    file = io.BytesIO()
    soundfile.write(file, np.stack([wave, wave], axis=1), rate, format="WAV", subtype="FLOAT")
    return file.getvalue()


def git(folder, *arguments, data=None):
    done = subprocess.run(["git", "-C", folder, *arguments], input=data, capture_output=True, check=True)
    return done.stdout.decode().strip()


def entry(folder, data, **changes):
    """Store the data in a repository, and give its line of a source list."""
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init")
    blob = git(folder, "hash-object", "-w", "--stdin", data=data)
    row = {"split": "train", "source": "page", "label": "spoof", "speaker": "unknown", "generator": "vits"}
    return {**row, "repo": "owner/name", "blob": blob, "file": "a.wav", **changes}


@pytest.fixture
def repo(tmp_path):
    return tmp_path / "clones/owner+name"


@pytest.fixture
def corpus(tmp_path):
    return Corpus(tmp_path / "corpus")


@pytest.fixture
def build(tmp_path, corpus):
    def run(*entries, offline=True):
        return listed.build(corpus, Clones(tmp_path / "clones", offline=offline), "list", list(entries))

    return run


def test_a_clip_becomes_mono_16_khz_flac_at_the_same_pitch(build, repo, corpus):
    build(entry(repo, tone(2)))
    [row] = corpus.rows("list")
    info = soundfile.info(corpus.root / row["path"])
    assert (info.format, info.subtype, info.channels, info.samplerate) == ("FLAC", "PCM_16", 1, 16_000)
    assert np.abs(np.fft.rfft(corpus.load(row))).argmax() == 2 * 440
    assert (row["rate"], row["speaker"], row["label"]) == ("22050", "-", "spoof")


def test_a_clip_beyond_full_scale_is_turned_down_not_clipped(build, repo, corpus):
    build(entry(repo, tone(2, level=2)))
    samples = corpus.load(corpus.rows("list")[0])
    assert samples.std() / np.abs(samples).max() == pytest.approx(0.5**0.5, abs=0.02)


@pytest.mark.parametrize(
    ("split", "seconds", "lengths"), [("train", 28, [4, 12, 12]), ("train", 13, [12]), ("test", 28, [12])]
)
def test_a_long_recording_gives_several_clips_only_for_training(build, repo, corpus, split, seconds, lengths):
    build(entry(repo, tone(seconds), split=split))
    assert sorted(len(corpus.load(row)) / 16_000 for row in corpus.rows("list")) == lengths


def test_missing_silent_and_broken_files_are_skipped_and_counted(build, repo, corpus):
    good = entry(repo, tone(1))
    skipped = build(
        {**good, "blob": "0" * 40, "source": "no blob"},
        {**good, "repo": "owner/other", "source": "no clone"},
        entry(repo, tone(1, level=0), source="silent"),
        entry(repo, b"not audio", source="broken"),
        good,
    )
    assert skipped == {"no blob": 1, "no clone": 1, "silent": 1, "broken": 1}
    assert [row["source"] for row in corpus.rows("list")] == ["page"]


def test_a_second_run_makes_only_the_clips_that_are_missing(build, repo, corpus):
    entries = entry(repo, tone(1)), entry(repo, tone(2))
    build(*entries)
    kept, lost = (corpus.root / row["path"] for row in corpus.rows("list"))
    before = kept.stat().st_ino
    lost.unlink()
    build(*entries)
    assert (kept.stat().st_ino, lost.exists(), len(corpus.rows("list"))) == (before, True, 2)


@pytest.mark.parametrize("inside", [".", "repo"])
def test_a_clone_may_be_one_folder_down(build, repo, inside):
    assert not build(entry(repo / inside, tone(1)))


def test_a_repository_is_cloned_when_absent_and_skipped_when_gone(build, corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", f"url.{tmp_path}/hub/.insteadOf")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", "https://github.com/")
    good = entry(tmp_path / "hub/owner/name", tone(1))
    assert build(good, {**good, "repo": "owner/gone", "source": "gone"}, offline=False) == {"gone": 1}
    assert len(corpus.rows("list")) == 1


def test_missing_weights_are_an_error_that_names_the_repository(tmp_path):
    with pytest.raises(InputError, match="google/lyra"):
        Clones(tmp_path, offline=True).need("google/lyra", "0" * 40)


def test_an_unknown_stage_is_refused_before_any_work(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main([str(tmp_path / "out"), "--no-clone", "sources", "nonsense"])
    assert "no stage is named nonsense" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("stage", ["halves", "copy_world"])
def test_a_stage_is_refused_until_those_that_it_draws_on_are_built(corpus, capsys, stage):
    corpus.publish("sources", ["path"], [])
    with pytest.raises(SystemExit):
        main([str(corpus.root), "--no-clone", stage])
    assert f"first build the stages {' '.join(RECORDED[1:])}" in capsys.readouterr().err
    assert not corpus.has("report")


def test_librispeech_speakers_have_the_names_that_demo_pages_give_them():
    assert listed.speaker_id({"source": "librispeech", "speaker": "1221"}) == "libri_1221"
    assert listed.speaker_id({"source": "e1tts", "speaker": "libri_1221"}) == "libri_1221"


def test_further_sources_are_open_and_bring_in_nothing_that_is_held_out():
    sources, further = read_table(listed.SOURCES), read_table(listed.FURTHER)
    test = [entry for entry in sources if entry["split"] == "test"]
    held_out = {*map(listed.speaker_id, test)} - {
        listed.speaker_id(e) for e in sources if e["split"] == "train"
    }
    assert {entry["split"] for entry in further} == {"train"}
    assert all(entry["licence"].startswith(("MIT", "Apache", "BSD", "CC0", "CC-BY-4")) for entry in further)
    assert not held_out & {*map(listed.speaker_id, further)}
    assert not {entry["repo"] for entry in test} & {entry["repo"] for entry in further}
    assert len({entry["blob"] for entry in sources + further}) == len(sources) + len(further)
