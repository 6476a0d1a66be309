"""Trains one of the detectors on the pool of examples."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from agent.offline.metrics import caught_at, equal_error_rate
from scripts.networks.catalogue import DETECTORS
from scripts.networks.wav2vec2 import Wav2Vec2
from scripts.train import loop
from scripts.train.examples import WINDOW, Pool

SMOOTHING = 0.02
"""Some labels are model-labelled, and a few of those are wrong."""
NEW_PARTS = ("summary", "verdict", "mix")


def on_device(pcm: NDArray[np.int16]) -> Tensor:
    return torch.from_numpy(pcm).to(loop.DEVICE, non_blocking=True) / 32768


@torch.no_grad()
def watch(model: nn.Module, audio: NDArray[np.int16]) -> Tensor:
    with loop.low_precision():
        parts = [model(on_device(audio[first : first + 64].copy())) for first in range(0, len(audio), 64)]
    return torch.cat(parts).float().cpu()


def main() -> None:
    parser = loop.arguments(__doc__)
    parser.add_argument("--network", choices=DETECTORS, required=True)
    parser.add_argument("--pool", type=Path, required=True)
    parser.add_argument("--rate", type=float, default=1e-3, help="the peak learning rate")
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--freeze", nargs="*", default=[], help="parts that keep their starting weights")
    parser.add_argument("--compile", action="store_true", help="takes a minute, and speeds up long runs")
    args = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high")
    model, pool = DETECTORS[args.network](), Pool(args.pool)
    model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    groups = []
    for name, part in model.named_parameters():
        part.requires_grad_(not name.startswith(tuple(args.freeze)))
        groups.append((name.split(".")[0] in NEW_PARTS, part))
    rng = np.random.default_rng()
    encode = torch.compile(model.frames, dynamic=False, disable=not args.compile)

    def loss() -> Tensor:
        whole = not isinstance(model, Wav2Vec2) and rng.random() < 0.25
        labels, pcm = pool.draw(*((args.batch // 2, WINDOW) if whole else (args.batch, WINDOW // 2)))
        gains = 10 ** (torch.randn(len(pcm), 1, device=loop.DEVICE) * 0.1)
        target = torch.from_numpy(labels["spoof"] * (1 - 2 * SMOOTHING) + SMOOTHING).float().to(loop.DEVICE)
        frames = encode(on_device(pcm) * gains)
        total = binary_cross_entropy_with_logits(model.score(frames).float(), target)
        if isinstance(model, Wav2Vec2):  # Each block must find its own evidence.
            each = model.score(frames.flatten(0, 1)[:, None]).float()
            total = (
                total + binary_cross_entropy_with_logits(each, target.repeat_interleave(frames.shape[1]))
            ) / 2
        return total

    def report(average: nn.Module) -> str:
        rows = pool.watched()
        if not len(rows):
            return ""
        scores, spoof = watch(average, rows["audio"]).numpy(), rows["spoof"]
        np.save(args.out.with_suffix(".npy"), np.column_stack([rows["clip"], spoof, scores]))
        return f"EER {equal_error_rate(scores, spoof):.1%}, caught at 1% {caught_at(scores, spoof, 0.01):.0%}"

    rates = {False: args.rate, True: 1e-3}
    parts = [
        {"params": [part for new, part in groups if new == kind], "lr": rate} for kind, rate in rates.items()
    ]
    loop.train(model, parts, loss, args, report)


if __name__ == "__main__":
    main()
