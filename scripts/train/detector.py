"""Trains one of the detectors on the pool of examples."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss

from agent.offline.metrics import caught_at, equal_error_rate
from scripts.networks.base import Streaming
from scripts.networks.catalogue import DETECTORS, restored
from scripts.networks.resnet import ResNet
from scripts.train import loop
from scripts.train.examples import Pool

SMOOTHING = 0.02
"""Some labels are model-labelled, and a few of those are wrong."""
CROP = 12_000
"""1.5 s, the least speech that is ever judged."""


def on_device(pcm: NDArray[np.int16]) -> Tensor:
    return torch.from_numpy(pcm).to(loop.DEVICE, non_blocking=True) / 32768


@torch.no_grad()
def scores(model: nn.Module, audio: Tensor, batch: int) -> Tensor:
    with loop.low_precision():
        return torch.cat([model(part) for part in torch.split(audio, batch)]).float()


def errors(model: Streaming, audio: Tensor, target: Tensor, damage: Tensor) -> Tensor:
    with loop.low_precision():
        frames = model.frames(audio)
        total = binary_cross_entropy_with_logits(model.score(frames).float(), target)
    if isinstance(model, ResNet):  # Each block must also find evidence of its own.
        each = frames[:, :, 0].float()
        total = 0.7 * total + 0.3 * binary_cross_entropy_with_logits(each, target[:, None].expand_as(each))
        total += mse_loss(model.damage(frames).float(), damage)
    return total


def main() -> None:
    parser = loop.arguments(__doc__)
    add = parser.add_argument
    add("--network", choices=DETECTORS, required=True)
    add("--pool", type=Path, required=True)
    add("--rate", type=float, default=1e-3, help="the peak learning rate")
    add("--batch", type=int, default=64, help="examples in one step")
    add("--part", type=int, default=16, help="examples run at once: on a CPU, what fits its cache")
    add("--freeze", nargs="*", default=[], help="parts that keep their starting weights")
    add("--teachers", type=Path, nargs="*", default=[], help="weights whose mean score is half of the target")
    add("--watch", type=int, default=2, metavar="N", help="report on every Nth watched clip, or none with 0")
    add("--compile", action="store_true", help="spend two minutes, with a C++ compiler, to train faster")
    args = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    torch.set_flush_denormal(True)
    model, pool = DETECTORS[args.network](), Pool(args.pool)
    teachers = [restored(DETECTORS[path.stem](), path) for path in args.teachers]
    for network in (model, *teachers):
        network.to(loop.DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload]
    for name, part in model.named_parameters():
        part.requires_grad_(not name.startswith(tuple(args.freeze)))
    error = torch.compile(errors, dynamic=False, disable=not args.compile)

    def loss() -> Tensor:
        labels, pcm = pool.draw(args.part, CROP)
        audio = on_device(pcm) * 10 ** (torch.randn(len(pcm), 1, device=loop.DEVICE) * 0.1)
        target = torch.tensor(labels["spoof"], device=loop.DEVICE) * (1 - 2 * SMOOTHING) + SMOOTHING
        if teachers:
            target = (
                target + torch.stack([scores(each, audio, 4) for each in teachers]).mean(0).sigmoid()
            ) / 2
        return error(model, audio, target, torch.tensor(labels["damage"], device=loop.DEVICE))

    def losses() -> Iterator[Tensor]:
        return (loss() for _ in range(args.batch // args.part))

    def report(average: nn.Module) -> str:
        if not args.watch or not len(rows := pool.watched()[:: args.watch]):
            return ""
        found, spoof = scores(average, on_device(rows["audio"].copy()), 4).cpu().numpy(), rows["spoof"]
        return f"EER {equal_error_rate(found, spoof):.1%}, caught at 1% {caught_at(found, spoof, 0.01):.0%}"

    def is_matrix(name: str, weights: Tensor) -> bool:
        return "conv" in name and weights.ndim > 2 and weights.shape[1] > 4

    loop.train(model, args.rate, losses, args, report, is_matrix)


if __name__ == "__main__":
    main()
