"""The training loop that every network shares: timed, resumable, and on a GPU where there is one."""

import argparse
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
REPORTS = 12


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "out", type=Path, help="the weights to write; OUT.resume holds the state to go on from"
    )
    parser.add_argument(
        "--minutes", type=float, required=True, help="the whole schedule's length, in CPU time without a GPU"
    )
    parser.add_argument("--start", type=Path, help="weights to begin with")
    return parser


def low_precision() -> torch.autocast:
    return torch.autocast(DEVICE.type, torch.bfloat16)


class MatrixSteps(torch.optim.Muon):
    """Muon, for convolutions too. It takes each kernel as a matrix that shares the kernel's memory."""

    def __init__(self, kernels: list[nn.Parameter], rate: float) -> None:
        self._pairs = [(kernel, self._matrix(kernel.data)) for kernel in kernels]
        matrices = [matrix for _, matrix in self._pairs]
        super().__init__(matrices, rate, weight_decay=0.05, ns_steps=4, adjust_lr_fn="match_rms_adamw")

    @staticmethod
    def _matrix(kernel: Tensor) -> Tensor:
        return (kernel.permute(0, 2, 3, 1) if kernel.ndim == 4 else kernel).view(len(kernel), -1)

    def step(self) -> None:  # type: ignore[override]
        for kernel, matrix in self._pairs:
            assert kernel.grad is not None
            matrix.grad = self._matrix(kernel.grad)
        super().step()  # type: ignore[no-untyped-call]


def clock() -> float:
    """On a CPU, only the time that training really got counts, so that other work does not shorten it."""
    return time.monotonic() if DEVICE.type == "cuda" else time.process_time()


def share_of_peak(steps: int, done: float) -> float:
    """The learning rate warms up, holds for the first third of the run, and then falls evenly."""
    return min((steps + 1) / 100, 1, 0.01 + 1.5 * (1 - done))


def train(
    model: nn.Module,
    rate: float,
    losses: Callable[[], Iterable[Tensor]],
    args: argparse.Namespace,
    report: Callable[[nn.Module], str] = lambda _: "",
    matrices: Callable[[str, Tensor], bool] = lambda *_: False,
) -> None:
    """Minimise the sum of `losses`, and keep a running average of the weights, which `args.out` gets.

    The weights that `matrices` picks are trained by Muon, and the others by AdamW.
    """
    if args.start:
        model.load_state_dict(torch.load(args.start, map_location="cpu"))
    model.to(DEVICE).train()
    weights = {name: part for name, part in model.named_parameters() if part.requires_grad}
    kernels = [weights.pop(name) for name in list(weights) if matrices(name, weights[name])]
    optimisers: list[torch.optim.Optimizer] = [torch.optim.AdamW(weights.values(), rate, fused=True)]
    optimisers += [MatrixSteps(kernels, rate)] if kernels else []
    fading = get_ema_multi_avg_fn(0.97)  # type: ignore[no-untyped-call]
    average = AveragedModel(model, multi_avg_fn=fading, use_buffers=True).eval()
    parts: list[Any] = [model, average, *optimisers]
    resume, done, steps = args.out.with_suffix(".resume"), 0.0, 0
    if resume.exists():
        saved = torch.load(resume, map_location=DEVICE)
        done, steps = saved["done"], saved["steps"]
        for part, state in zip(parts, saved["parts"], strict=True):
            part.load_state_dict(state)
    began, seen = clock() - done * args.minutes * 60, []
    while done < 1:
        for value in losses():
            value.backward()  # type: ignore[no-untyped-call]
            seen.append(value.detach())
        nn.utils.clip_grad_norm_(model.parameters(), 3.0)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate * share_of_peak(steps, done)
            optimiser.step()
        model.zero_grad()
        steps += 1
        before, done = done, (clock() - began) / (args.minutes * 60)
        if steps % 4 == 1:
            average.update_parameters(model)
        if int(done * REPORTS) > int(before * REPORTS):
            state = {"parts": [part.state_dict() for part in parts], "done": done, "steps": steps}
            for path, content in ((args.out, halved(average.module)), (resume, state)):
                torch.save(content, draft := args.out.with_suffix(".draft"))
                draft.replace(path)
            mean, seen = torch.stack(seen).mean(), []
            print(
                f"{args.out.stem} {done:.0%} step {steps} loss {mean:.3f}", report(average.module), flush=True
            )


def halved(model: nn.Module) -> dict[str, Tensor]:
    """The weights as they are committed: matrices in half precision, and the few others as they are."""
    return {name: value.half() if value.ndim > 1 else value for name, value in model.state_dict().items()}
