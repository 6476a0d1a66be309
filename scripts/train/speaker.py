"""Trains the compact ECAPA: to tell the corpus's speakers apart, and to agree with a teacher.

The teacher is Resemblyzer's GE2E encoder, which has heard ten times as many speakers as the corpus holds.
"""

from collections import Counter
from pathlib import Path

import numpy as np
import soxr
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, one_hot

from agent.media.audio import RATE
from scripts.networks.ecapa import EMBEDDING, Ecapa
from scripts.networks.spectra import MelPower, slaney_bands
from scripts.train import augment, loop
from scripts.train.detector import on_device
from scripts.train.examples import SPEEDS, WINDOW, Pool, has_speaker
from scripts.train.pack import Clip, read_pack

MARGIN = 0.2
SHARPNESS = 30


class Teacher(nn.Module):
    def __init__(self, checkpoint: Path) -> None:
        super().__init__()
        self.bank = MelPower(torch.hann_window(400), slaney_bands(40))
        self.lstm, self.linear = nn.LSTM(40, 256, 3, batch_first=True), nn.Linear(256, 256)
        weights = torch.load(checkpoint, map_location="cpu")["model_state"]
        self.load_state_dict({name: weights[name] for name in self.state_dict()})

    def forward(self, audio: Tensor) -> Tensor:
        """The mean over stretches of 1.6 s, as it was trained on."""
        stretches = self.bank(audio).unfold(1, 160, 80).transpose(2, 3)
        each = normalize(torch.relu(self.linear(self.lstm(stretches.flatten(0, 1))[1][0][-1])))
        return normalize(each.view(len(audio), -1, 256).mean(1))

    @torch.no_grad()
    def targets(self, clips: list[Clip]) -> Tensor:
        """[clip, speed, 256], from the undisturbed audio, with what all voices share taken out."""
        batches = []
        for first in range(0, len(clips), 256):
            narrow = [np.resize(clip.samples, 36_000) for clip in clips[first : first + 256]]
            rows = np.column_stack([augment.at_level(samples, 0.04) for samples in narrow])
            retuned = [
                soxr.resample(rows, augment.CORPUS_RATE * speed, RATE, "LQ")[:64_320].T for speed in SPEEDS
            ]
            batches.append(
                torch.stack([self(torch.tensor(audio, device=loop.DEVICE)) for audio in retuned], 1)
            )
        targets = torch.cat(batches)
        return normalize(targets - targets.mean((0, 1)), dim=2)


def speaker_numbers(clips: list[Clip]) -> Tensor:
    """−1 where the speaker is unknown or rare, or the clip only imitates them."""
    names = [
        clip.speaker if clip.label == "bonafide" and clip.split == "train" and has_speaker(clip) else ""
        for clip in clips
    ]
    numbers = {name: number for number, name in enumerate(filter(None, Counter(names)))}
    return torch.tensor([numbers.get(name, -1) for name in names], device=loop.DEVICE)


def main() -> None:
    parser = loop.arguments(__doc__)
    for name in ("--pool", "--pack", "--teacher"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--batch", type=int, default=256)
    args = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    clips, pool = read_pack(args.pack), Pool(args.pool)
    targets, speakers = Teacher(args.teacher).to(loop.DEVICE).targets(clips), speaker_numbers(clips)
    classes = (int(speakers.max()) + 1) * len(SPEEDS)  # A voice at another speed is another speaker.
    model = nn.ModuleDict(
        {
            "ecapa": Ecapa(),
            "centres": nn.Linear(EMBEDDING, classes, False),
            "mimic": nn.Linear(EMBEDDING, 256, False),
        }
    )

    def loss() -> Tensor:
        labels, pcm = pool.draw(args.batch, WINDOW)
        wide = soxr.resample(pcm.T, augment.CORPUS_RATE, RATE).T.copy()
        clip, speed = (torch.tensor(labels[name], device=loop.DEVICE).long() for name in ("clip", "speed"))
        embeddings = model["ecapa"](on_device(wide))
        label = torch.where(speakers[clip] < 0, -1, speakers[clip] * len(SPEEDS) + speed)
        cosines = (embeddings @ normalize(model.get_parameter("centres.weight")).T).float()
        handicapped = SHARPNESS * (cosines - MARGIN * one_hot(label.clamp(min=0), classes))
        naming = cross_entropy(handicapped, label, ignore_index=-1, reduction="sum") / len(label)
        wanted = targets[clip, speed]
        mimicry = 1 - (normalize(model["mimic"](embeddings).float()) * wanted).sum(1).mean()
        likeness = ((embeddings @ embeddings.T).float() - wanted @ wanted.T).square().mean()
        total: Tensor = naming + 8 * mimicry + 40 * likeness
        return total

    loop.train(model, 3e-3, lambda: [loss()], args)


if __name__ == "__main__":
    main()
