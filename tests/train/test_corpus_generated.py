import os
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile

from scripts.train.corpus import audio, copies, debian, stages, tts
from scripts.train.corpus.clones import Clones
from scripts.train.corpus.store import Corpus

needs_flite = pytest.mark.skipif(not shutil.which("flite"), reason="Flite is not installed")


def row(index, **changes):
    genuine = {"label": "bonafide", "speaker": "ann", "split": "train", "source": "calls", "rate": "16000"}
    return {**genuine, "path": f"clips/{index}.flac", **changes}


def hiss(seconds):
    return np.random.default_rng(0).normal(0, 0.01, int(seconds * audio.RATE)).astype(np.float32)


def test_only_genuine_training_clips_of_voices_outside_the_test_split_are_copied():
    rows = [row(0), row(1, label="spoof"), row(2, speaker="bob"), row(3, speaker="bob", split="test")]
    assert copies.originals(rows, copies.Recipe("any", 10)) == [row(0)]


def test_a_large_source_does_not_swamp_a_small_one_even_in_an_unfinished_run():
    rows = [row(i, source="large") for i in range(1600)] + [row(-i, source="small") for i in range(100)]
    sources = [chosen["source"] for chosen in copies.originals(rows, copies.Recipe("any", 1))]
    assert Counter(sources) == {"large": 40, "small": 10}
    assert Counter(sources[:10]) == {"large": 8, "small": 2}


def test_a_copy_has_its_originals_level_and_bandwidth(tmp_path):
    def wideband_and_loud(samples, rng):
        return rng.normal(0, 0.5, len(samples)).astype(np.float32)

    corpus, original = Corpus(tmp_path), row(0, rate="8000")
    corpus.save(original["path"], hiss(3))
    copies.build(corpus, copies.Recipe("noise", 1), wideband_and_loud, [original])
    [copy] = corpus.rows("copy_noise")
    power = np.abs(np.fft.rfft(corpus.load(copy))) ** 2
    assert (copy["label"], copy["speaker"], copy["generator"]) == ("spoof", "ann", "copy-noise")
    assert corpus.load(copy).std() == pytest.approx(0.01, rel=0.02)
    assert power[3 * 4100 :].sum() < 1e-4 * power.sum()


@needs_flite
def test_a_resumed_run_speaks_what_a_whole_run_would(tmp_path):
    def script(rng):
        return f"Your code is {rng.integers(1000)}."

    whole, resumed = Corpus(tmp_path / "whole"), Corpus(tmp_path / "resumed")
    for corpus, count in (whole, 3), (resumed, 1), (resumed, 3):
        tts.build(corpus, "flite", tts.flite, script, count)
    clips = [[c.load(row).tobytes() for row in c.rows("tts_flite")] for c in (whole, resumed)]
    assert clips[0] == clips[1]
    assert len(set(clips[0])) == 3


def test_short_prompts_are_joined_and_tones_are_left_out(tmp_path):
    part = debian.SPEECH[0]
    folder = tmp_path / part.package / "sounds"
    (folder / "silence").mkdir(parents=True)
    for name in "one", "two", "three", "beep", "ascending-2tone", "silence/1":
        soundfile.write(folder / f"{name}.wav", hiss(1.2), audio.RATE)
    files = [file for file, _ in debian.Packages(tmp_path).files(part)]
    assert {file.stem for file in files} == {"one", "two", "three"}
    assert [(len(clip), rate) for clip, rate in debian.phrases(files)] == [(57_600, 16_000)]


@needs_flite
@pytest.mark.parametrize("name", [recipe.name for recipe in stages.COPIES if recipe.keeps_voice])
def test_a_vocoder_keeps_the_spectrogram_and_replaces_the_waveform(name):
    for library in "librosa", "pyworld", "ai_edge_litert", "torch":
        pytest.importorskip(library, reason="see scripts/train/corpus/requirements.txt")
    folder = os.environ.get("RINGTRUE_CLONES", "")
    if not folder and name in ("lyra", "hifigan", "nsf"):
        pytest.skip("set RINGTRUE_CLONES to a folder of clones that holds its weights")
    rng = np.random.default_rng(0)
    speech = tts.flite("Please call me back before Friday.", rng).samples
    copy = stages.load_vocoder(name, Clones(Path(folder), offline=True))(speech, rng)

    def bands(samples):
        frames = samples[:28_000].reshape(-1, 400) * np.hanning(400)
        return np.log(np.abs(np.fft.rfft(frames))[:, :200].reshape(-1, 20, 10).mean(axis=2) + 1e-2).ravel()

    assert max(np.corrcoef(bands(speech), bands(copy[lag:]))[0, 1] for lag in range(0, 640, 80)) > 0.9
    assert abs(np.corrcoef(speech[:28_000], copy[:28_000])[0, 1]) < 0.99
