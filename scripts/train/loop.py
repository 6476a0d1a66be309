"""The training loop that every network shares: timed, resumable, and on a GPU where there is one."""

import argparse
import math
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
REPORTS = 6


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "out", type=Path, help="the weights to write; OUT.resume holds the state to go on from"
    )
    parser.add_argument("--minutes", type=float, required=True, help="the whole schedule's length")
    parser.add_argument("--start", type=Path, help="weights to begin with")
    return parser


def low_precision() -> torch.autocast:
    return torch.autocast(DEVICE.type, torch.bfloat16, enabled=DEVICE.type == "cuda")


def train(
    model: nn.Module,
    groups: Iterable[dict[str, Any]],
    loss: Callable[[], Tensor],
    args: argparse.Namespace,
    report: Callable[[nn.Module], str] = lambda _: "",
) -> None:
    """Minimise `loss`, and keep a running average of the weights, which is what `args.out` gets."""
    if args.start:
        model.load_state_dict(torch.load(args.start, map_location="cpu"))
    model.to(DEVICE).train()
    optimiser = torch.optim.AdamW(list(groups), weight_decay=0.02, fused=True)
    peaks = [group["lr"] for group in optimiser.param_groups]
    fading = get_ema_multi_avg_fn(0.97)  # type: ignore[no-untyped-call]
    average = AveragedModel(model, multi_avg_fn=fading, use_buffers=True).eval()
    parts: dict[str, Any] = {"model": model, "optimiser": optimiser, "average": average}
    resume, done, steps = args.out.with_suffix(".resume"), 0.0, 0
    if resume.exists():
        saved = torch.load(resume, map_location=DEVICE)
        done, steps = saved["done"], saved["steps"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])
    began, losses = time.monotonic() - done * args.minutes * 60, []
    while done < 1:
        for group, peak in zip(optimiser.param_groups, peaks, strict=True):
            group["lr"] = peak * min((steps + 1) / 100, 1) * (0.02 + 0.49 * (1 + math.cos(math.pi * done)))
        with low_precision():
            value = loss()
        value.backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(model.parameters(), 3.0)
        optimiser.step()
        optimiser.zero_grad()
        losses.append(value.detach())
        steps += 1
        before, done = done, (time.monotonic() - began) / (args.minutes * 60)
        if steps % 8 == 1:
            average.update_parameters(model)
        if int(done * REPORTS) > int(before * REPORTS):
            mean, losses = torch.stack(losses).mean(), []
            print(
                f"{args.out.stem} {done:.0%} step {steps} loss {mean:.3f}", report(average.module), flush=True
            )
            state = {name: part.state_dict() for name, part in parts.items()} | {"done": done, "steps": steps}
            for path, content in ((args.out, average.module.state_dict()), (resume, state)):
                torch.save(content, draft := args.out.with_suffix(".draft"))
                draft.replace(path)
