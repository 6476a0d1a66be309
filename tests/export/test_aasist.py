import csv

import numpy as np
import pytest
import soundfile
import torch

from agent.detect.bundle import Bundle
from agent.errors import InputError
from scripts.export import published, upstream
from scripts.networks.aasist import WINDOW, Aasist


@pytest.fixture(scope="module", params=["aasist-asvspoof2019", "aasist-asvspoof5"])
def exported(request, shared, tmp_path_factory):
    """Both kinds of detector, and the reference clips with their logits."""
    name, out = request.param, tmp_path_factory.mktemp("bundles")
    published.export(out, {name: upstream.load(name, shared / "weights")})
    with (shared / "weights/reference_logits.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["checkpoint"] == f"{name}.pth"]
    clips = [soundfile.read(shared / "speech/asvspoof2019" / row["clip"], dtype="float32")[0] for row in rows]
    logits = np.array([[float(row["logit_spoof"]), float(row["logit_bonafide"])] for row in rows])
    return *(Bundle(out / kind).detectors[name] for kind in ("fp32", "int8")), clips, logits


def test_fp32_matches_the_reference_logits(exported):
    fp32, _, clips, logits = exported
    ours = np.concatenate([fp32.model(np.resize(clip, (1, WINDOW)))[0] for clip in clips])
    assert len(ours) == 54
    assert np.abs(ours - logits).max() < 0.01


def test_int8_streaming_follows_the_reference(exported):
    _, int8, clips, logits = exported
    ours = [int8.start()(np.resize(clip, WINDOW)) for clip in clips[::4]]
    assert np.corrcoef(ours, (logits[:, 0] - logits[:, 1])[::4])[0, 1] > 0.95


@pytest.mark.parametrize("tamed", [False, True])
@torch.no_grad()
def test_encoding_block_by_block_equals_encoding_at_once(tamed):
    torch.manual_seed(0)
    model = Aasist(tamed).eval()
    audio = torch.randn(1, 4 * model.block + model.overlap) / 10
    state, frames = model.initial_state(1), []
    for block in model.blocks(audio):
        frame, state = model.encode(block[None], state)
        frames.append(frame)
    assert torch.allclose(torch.cat(frames, 1), model.encode(audio, model.initial_state(1))[0], atol=1e-5)


@pytest.mark.parametrize("hertz", [300, 1000, 3400])
def test_the_narrow_bank_puts_a_tone_in_the_same_band_as_the_published_one(hertz):
    tone = torch.sin(2 * torch.pi * hertz * torch.arange(8000)[None] / 16_000)
    wide, narrow = Aasist().bank.whole(tone)[0], Aasist(tamed=True).bank.whole(tone[:, ::2])[0]
    assert narrow.shape[0] == pytest.approx(wide.shape[0] / 2, abs=1)
    assert narrow.mean(0).argmax() == wide.mean(0).argmax()


def test_a_checkpoint_with_another_checksum_is_refused(tmp_path):
    torch.save({}, tmp_path / "aasist-asvspoof5.pth")
    with pytest.raises(InputError, match="not the published 8f10fe1d"):
        upstream.load("aasist-asvspoof5", tmp_path)


def test_a_checkpoint_is_downloaded_where_no_folder_is_given(shared, monkeypatch):
    name = "aasist-asvspoof5"
    real = upstream.CHECKPOINTS[name]
    local = upstream.Checkpoint(real.file, (shared / "weights" / real.file).as_uri(), real.sha256)
    monkeypatch.setitem(upstream.CHECKPOINTS, name, local)
    assert upstream.load(name, None)["out_layer.weight"].shape == (2, 160)
