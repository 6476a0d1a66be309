import argparse

import numpy as np
import pytest
import torch

from agent.detect.bundle import DEFAULT
from scripts.networks.catalogue import DETECTORS
from scripts.train import examples, loop, pack
from tests.rig import CLIPS


def clip(label, source="a", speaker="-", split="train"):
    return pack.Clip(
        pack.trimmed(pack.read_clip(CLIPS / "genuine.wav"), 3), label, speaker, "-", source, split
    )


def test_classes_are_drawn_equally_and_test_clips_never():
    clips = (
        [clip("bonafide")] * 30
        + [clip("spoof")] * 2
        + [clip("spoof", "b"), clip("spoof", split="test"), clip("", split="")]
    )
    shares = examples.shares(clips)
    assert (shares[:30].sum(), shares[30:33].sum(), shares[33:].sum()) == pytest.approx((0.5, 0.5, 0))


def test_an_example_is_a_whole_levelled_window():
    maker, rng = (
        examples.Maker([clip("bonafide"), clip("spoof")], DEFAULT / "gate.onnx"),
        np.random.default_rng(0),
    )
    for pcm in (maker.example(rng).audio for _ in range(8)):
        assert len(pcm) == examples.WINDOW
        assert 0.05 < pcm.std() / 32768 < 0.15


@pytest.mark.parametrize("name", DETECTORS)
def test_every_weight_of_a_detector_gets_a_gradient(name):
    model = DETECTORS[name]()
    model(torch.randn(2, 9000) / 10).sum().backward()
    assert [key for key, weights in model.named_parameters() if weights.grad is None] == []


def test_training_goes_on_from_where_it_was_stopped(tmp_path, monkeypatch):
    args, steps = argparse.Namespace(out=tmp_path / "w.pt", minutes=10, start=None), []
    monkeypatch.setattr(loop, "clock", lambda: float(len(steps)))  # A step takes a second.

    def train(stop_at):
        model = torch.nn.Linear(1, 1, bias=False)

        def loss():
            if len(steps) == stop_at:
                raise KeyboardInterrupt
            steps.append(model.weight.item())
            return (model.weight - 3).square().sum()

        loop.train(model, 0.2, lambda: [loss()], args)

    with pytest.raises(KeyboardInterrupt):
        train(stop_at=310)
    train(stop_at=None)
    assert len(steps) == pytest.approx(610, abs=2)
    assert steps[310] == pytest.approx(steps[300], abs=0.01)
    assert torch.load(args.out)["weight"].item() == pytest.approx(3, abs=0.5)


def test_kernels_learn_through_the_matrices_that_share_their_memory(tmp_path, monkeypatch):
    torch.manual_seed(0)
    model = torch.nn.Conv2d(8, 4, 3, bias=True).to(memory_format=torch.channels_last)
    wanted, steps = torch.randn_like(model.weight) / 10, []
    monkeypatch.setattr(loop, "clock", lambda: float(len(steps)))

    def loss():
        steps.append((model.weight - wanted).square().mean())
        return [steps[-1] + model.bias.square().sum()]

    args = argparse.Namespace(out=tmp_path / "w.pt", minutes=4, start=None)
    loop.train(model, 0.02, loss, args, matrices=lambda _, weights: weights.ndim == 4)
    assert steps[-1] < steps[0] / 100
