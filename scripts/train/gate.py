"""Trains the speech gate on scenes of speech, silence, tones, noise and music."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soxr
import torch
from numpy.random import Generator
from scipy import ndimage
from torch import Tensor

from agent.media import gate
from agent.media.audio import RATE, Samples
from agent.media.frontend import TAPS, band_pass
from agent.offline.channels import Route, random_route
from scripts.networks import BAND_HZ
from scripts.networks.gate import GateNetwork
from scripts.train import augment, loop, sounds
from scripts.train.pack import FRAME, Clip, frame_levels_db, read_pack

SCENE_FRAMES = 400
BATCH = 48
KEPT_SCENES = 12_000


def speech_frames(samples: Samples) -> Samples:
    """Within 30 dB of the loudest frames, with short pauses kept and a little margin."""
    levels = frame_levels_db(samples)
    loud = np.pad(levels > np.quantile(levels, 0.95) - 30, 10)
    spoken = ndimage.binary_opening(ndimage.binary_closing(loud, np.ones(9)), np.ones(5))
    return np.asarray(ndimage.binary_dilation(spoken)[10:-10], dtype=np.float32)


def is_quietly_recorded(clip: Clip) -> bool:
    """Loudness tells speech from pauses only in such clips."""
    low, high = np.quantile(frame_levels_db(clip.samples), [0.07, 0.95])
    return bool(high - low > 34)


def part(speech: Sequence[Clip], others: Sequence[Samples], rng: Generator) -> tuple[Samples, Samples]:
    """Some sound, and which of its frames are speech."""
    kind, frames = rng.random(), int(rng.integers(25, SCENE_FRAMES))
    if kind < 0.42:
        samples = augment.retune(augment.one_of(speech, rng).samples, rng.uniform(0.85, 1.2))
        spoken = speech_frames(samples)
        first = int(rng.integers(len(spoken) // 2)) if rng.random() < 0.2 else 0
        return samples[first * FRAME : len(spoken) * FRAME], spoken[first:]
    if kind < 0.52:
        frames //= 4
        samples = np.zeros(frames * FRAME, np.float32)
    elif kind < 0.82:
        stretch = augment.excerpt(augment.one_of(others, rng), 2 * frames * FRAME, rng)
        samples = np.resize(augment.retune(stretch, rng.uniform(0.7, 1.4)), frames * FRAME)
    else:
        samples = sounds.MAKERS[rng.integers(len(sounds.MAKERS))](frames * FRAME, rng)
    return samples, np.zeros(frames, np.float32)


def scene(speech: Sequence[Clip], others: Sequence[Samples], rng: Generator) -> tuple[Tensor, Tensor]:
    parts: list[tuple[Samples, Samples]] = []
    while sum(len(spoken) for _, spoken in parts) < SCENE_FRAMES:
        samples, spoken = part(speech, others, rng)
        parts.append((augment.at_level(samples, augment.decibels(rng.uniform(-5, 5))), spoken))
    samples, spoken = (np.concatenate(column) for column in zip(*parts, strict=True))
    samples = augment.surroundings(samples[: SCENE_FRAMES * FRAME], others, rng)
    level = augment.decibels(rng.triangular(-56, -35, -14))
    wide = soxr.resample(augment.at_level(samples, level), augment.CORPUS_RATE, RATE)
    route = random_route(rng) if rng.random() < 0.2 else Route.parse(rng.choice(["pcmu", "pcma", "clean"]))
    heard = route.transmit(wide, rng)
    wide = soxr.resample(heard.samples, heard.rate, RATE)
    if rng.random() < 0.7:
        wide = np.convolve(wide, band_pass(BAND_HZ))[TAPS // 2 :]
    rows = gate.features(gate.band_powers(np.pad(wide, (gate.SPAN - gate.HOP, gate.SPAN))))[0]
    late = np.pad(spoken, (gate.LOOKAHEAD, 0))
    return torch.from_numpy(rows[:SCENE_FRAMES]).half(), torch.from_numpy(late[:SCENE_FRAMES])


def main() -> None:
    parser = loop.arguments(__doc__)
    parser.add_argument("--pack", type=Path, required=True)
    args = parser.parse_args()
    clips, rng = [clip for clip in read_pack(args.pack) if clip.split != "test"], np.random.default_rng()
    speech = [clip for clip in clips if clip.label and is_quietly_recorded(clip)]
    others = [clip.samples for clip in clips if not clip.label]
    scenes = [scene(speech, others, rng) for _ in range(BATCH * 4)]
    model = GateNetwork()

    def loss() -> Tensor:
        scenes.extend(scene(speech, others, rng) for _ in range(3))
        del scenes[:-KEPT_SCENES]
        chosen = [scenes[index] for index in rng.integers(len(scenes), size=BATCH)]
        rows, spoken = (torch.stack(column).float().to(loop.DEVICE) for column in zip(*chosen, strict=True))
        # Letting in a sound that is far from any speech can accuse someone; an edge or a miss only delays.
        near = torch.max_pool1d(spoken, 31, 1, 15)
        return torch.nn.functional.binary_cross_entropy_with_logits(model(rows)[0], spoken, 4 - 3 * near)

    loop.train(model, [{"params": model.parameters(), "lr": 4e-3}], loss, args)


if __name__ == "__main__":
    main()
