"""Both commands from end to end, on protocol files, with the default models in the checkpoint's place."""

import numpy as np
import pytest
import soundfile

from agent.detect import bundle
from agent.offline.cliplist import Clip, read_clips
from scripts.reproduce import iss, scoring, streaming


@pytest.fixture
def folder(shared):
    return shared / "speech/asvspoof2019"


@pytest.fixture
def arguments(folder, tmp_path):
    words = ["--bundles", tmp_path, "--detector", next(iter(scoring.loaded().detectors)), "--test-clips", 4]
    for kind in ("int8", "fp32"):
        (tmp_path / kind).symlink_to(bundle.DEFAULT)
    for part, split in (("fit", "train"), ("test", "test")):
        (tmp_path / part).write_text(
            "".join(
                f"{clip.speaker} {clip.path.stem} - {clip.generator} {('bonafide', 'spoof')[clip.spoof]}\n"
                for clip in read_clips(folder / "clips.tsv", where=(f"split={split}",))
            )
        )
        words += [f"--{part}", tmp_path / part, f"--{part}-audio", folder]
    return [*map(str, words), "--cache", str(tmp_path / "scores")]


def test_streaming_prints_every_table_with_its_sample_size(arguments, capsys):
    streaming.main([*arguments, "--fit-clips", "4", "--channel", "pcmu"])
    sheets = capsys.readouterr().out.split("\n\n")
    assert len(sheets) == 6
    assert "Fitted on 4 clips a channel. Tested on 2 genuine and 2 fake clips" in sheets[0]
    channels = [line.split()[0] for line in sheets[1].splitlines()[2:-1]]
    assert channels == ["clean", "pcmu", "speex-wb:9800", "speex-wb:12800/loss20"]


def test_iss_prints_every_table_with_its_controls(arguments, capsys):
    pytest.importorskip("pyworld")
    if scoring.loaded().speaker is None:
        pytest.skip("needs a speaker model in the default bundle")
    iss.main([*arguments, "--channel", "clean"])
    sheets = capsys.readouterr().out.split("\n\n")
    assert len(sheets) == 3
    assert all("margin" in sheet and "shuffled" in sheet.lower() for sheet in sheets)
    assert "4 clips, with pitch and formants shifted by the WORLD vocoder" in sheets[2]


def test_clips_that_were_fitted_on_are_never_tested_on(arguments, tmp_path):
    with pytest.raises(SystemExit, match="among both"):
        streaming.main([*arguments, "--fit", str(tmp_path / "test")])


def test_a_clean_clip_is_heard_with_its_silence_and_level(folder):
    clip = read_clips(folder / "clips.tsv")[0]
    np.testing.assert_allclose(scoring.heard(clip, scoring.CLEAN), soundfile.read(clip.path)[0], atol=1e-6)


def test_a_clip_is_never_compared_with_its_own_speaker(tmp_path):
    voices = dict(zip("abcdefghijkl", np.eye(12), strict=True))
    for name in "abcdefghijkl":
        clip = Clip(tmp_path / name, False, name, "-", "-")
        assert iss.similarities(clip, voices[name], voices).tolist() == [0] * 10
