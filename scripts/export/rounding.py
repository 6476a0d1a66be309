"""Rounds the weights of matrix products onto the quantiser's grid, with little change to their outputs.

Each input's rounding error is passed on to the inputs not yet rounded, in proportion to how they vary
together on real speech (Frantar et al., "GPTQ", 2023).
"""

import torch
from torch import Tensor, nn

LEVELS = 64
"""The largest integer of ONNX Runtime's reduced range."""
BATCH = 128


def rounded(weight: Tensor, moments: Tensor) -> Tensor:
    """`moments` is the mean outer product of the inputs."""
    peaks, peak_at = weight.abs().max(dim=1)
    step, size = peaks / LEVELS + 1e-20, len(moments)
    damped = moments + 0.02 * moments.diag().mean() * torch.eye(size)
    spread = torch.linalg.cholesky(torch.cholesky_inverse(torch.linalg.cholesky(damped)), upper=True)
    columns = weight.T.clone(memory_format=torch.contiguous_format)
    for first in range(0, size, BATCH):
        last, errors = min(first + BATCH, size), []
        for index in range(first, last):
            snapped = (columns[index] / step).round().clamp(-LEVELS, LEVELS) * step
            # Each row's peak stays as it is, so that the quantiser finds the same grid.
            snapped = torch.where(peak_at == index, weight[:, index], snapped)
            errors.append((columns[index] - snapped) / spread[index, index])
            columns[index] = snapped
            columns[index + 1 : last] -= torch.outer(spread[index, index + 1 : last], errors[-1])
        columns[last:] -= spread[first:last, last:].T @ torch.stack(errors)
    return columns.T


@torch.no_grad()
def round_weights(model: nn.Module, examples: list[Tensor]) -> None:
    """Round, in place, every large linear layer that the model uses on these examples."""
    layers = [part for part in model.modules() if isinstance(part, nn.Linear) and part.in_features >= 512]
    moments = {id(layer.weight): torch.zeros(layer.in_features, layer.in_features) for layer in layers}

    class Observer(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):  # type: ignore[no-untyped-def]
            if func is nn.functional.linear and id(args[1]) in moments:
                rows = args[0].flatten(0, -2)
                rows = rows[:: max(len(rows) // 200, 1)]
                moments[id(args[1])].addmm_(rows.T, rows)
            return func(*args, **(kwargs or {}))

    with Observer():
        for example in examples:
            model(example)
    for layer in layers:
        layer.weight.copy_(rounded(layer.weight, moments[id(layer.weight)]))
