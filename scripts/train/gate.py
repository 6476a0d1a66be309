"""Trains the speech gate on scenes of speech, silence, tones, noise and music."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage
from torch import Tensor

from agent.media import gate
from agent.media.audio import Samples
from agent.media.frontend import band_pass
from agent.offline.channels import Route, random_route
from scripts.networks import BAND_HZ
from scripts.networks.gate import GateNetwork
from scripts.train import augment, loop, sounds
from scripts.train.augment import CORPUS_RATE, Backgrounds
from scripts.train.corpus import activity
from scripts.train.pack import FRAME, Clip, frame_levels_db, read_pack

SCENE_FRAMES = 400
BATCH = 48
KEPT_SCENES = 12_000
LABELLED_CLIPS = 2_500

Speech = tuple[Samples, Samples]
"""Some sound, and which of its frames are speech."""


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


def labelled(clips: Sequence[Clip], rng: Generator) -> list[Speech]:
    """As many noisy clips as quiet ones, with each source counting by the square root of its size."""
    sizes = Counter(clip.source for clip in clips)
    shuffled = sorted(clips, key=lambda clip: rng.exponential(sizes[clip.source] ** 0.5))
    quiet: list[Clip] = []
    noisy: list[Clip] = []
    for clip in shuffled:
        (quiet if is_quietly_recorded(clip) else noisy).append(clip)
    speech = [(clip.samples, speech_frames(clip.samples)) for clip in quiet[:LABELLED_CLIPS]]
    for first in range(0, min(len(noisy), LABELLED_CLIPS), 50):
        batch = [clip.samples for clip in noisy[first : first + 50]]
        size = max(map(len, batch)) + activity.STEP
        chances = activity.chances(np.stack([np.pad(each, (0, size - len(each))) for each in batch]))
        for samples, row in zip(batch, chances, strict=True):
            steps = np.minimum(np.arange(len(samples) // FRAME) * FRAME // activity.STEP + 1, len(row) - 1)
            if (spoken := row[steps] > 0.5).mean() > 0.3:
                speech.append((samples, spoken.astype(np.float32)))
    return speech


def part(speech: Sequence[Speech], others: Sequence[Samples], rng: Generator) -> Speech:
    kind, frames = rng.random(), int(rng.integers(25, SCENE_FRAMES))
    if kind < 0.42:
        (samples, spoken), speed = augment.one_of(speech, rng), rng.uniform(0.75, 1.2)
        samples = augment.retune(samples, speed)
        spoken = spoken[np.minimum(np.arange(len(samples) // FRAME) * speed, len(spoken) - 1).astype(int)]
        if rng.random() < 0.25:  # People talk over music, and it must not hide them.
            music = augment.excerpt(augment.one_of(others, rng), len(samples), rng)
            samples = samples + augment.at_level(
                music, augment.rms(samples) * augment.decibels(-rng.uniform(1, 14))
            )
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


def scene(speech: Sequence[Speech], others: Sequence[Samples], rng: Generator) -> tuple[Tensor, Tensor]:
    parts: list[Speech] = []
    while sum(len(spoken) for _, spoken in parts) < SCENE_FRAMES:
        samples, spoken = part(speech, others, rng)
        parts.append((augment.at_level(samples, augment.decibels(rng.uniform(-5, 5))), spoken))
    samples, spoken = (np.concatenate(column) for column in zip(*parts, strict=True))
    samples = augment.surroundings(samples[: SCENE_FRAMES * FRAME], Backgrounds(others, ()), rng).samples
    level = augment.decibels(rng.triangular(-56, -35, -14))
    route = random_route(rng) if rng.random() < 0.15 else Route.parse(rng.choice(["pcmu", "pcma", "clean"]))
    heard = route.transmit(augment.at_level(samples, level), rng, CORPUS_RATE)
    narrow = augment.retune(heard.samples, heard.rate / CORPUS_RATE)
    if rng.random() < 0.7:
        narrow = np.convolve(narrow, band_pass(BAND_HZ, CORPUS_RATE), "same")
    span = len(gate.taper(CORPUS_RATE))
    rows = gate.features(gate.band_powers(np.pad(narrow, (span - FRAME, span)), CORPUS_RATE))[0]
    late = np.pad(spoken, (gate.LOOKAHEAD, 0))
    return torch.from_numpy(rows[:SCENE_FRAMES]).half(), torch.from_numpy(late[:SCENE_FRAMES])


def main() -> None:
    parser = loop.arguments(__doc__)
    parser.add_argument("--pack", type=Path, required=True)
    args = parser.parse_args()
    clips, rng = [clip for clip in read_pack(args.pack) if clip.split != "test"], np.random.default_rng()
    speech = labelled([clip for clip in clips if clip.label], rng)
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

    loop.train(model, 3e-3, lambda: [loss()], args)


if __name__ == "__main__":
    main()
