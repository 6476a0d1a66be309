"""Checkpoints with the published ones' names and shapes, filled with seeded numbers; and sounds to run on."""

import zlib

import numpy as np
import torch


def layer(name, outputs, *inputs):
    return {f"{name}.weight": (outputs, *inputs), f"{name}.bias": (outputs,)}


def norm(name, width):
    statistics = {f"{name}.running_mean": (width,), f"{name}.running_var": (width,)}
    return layer(name, width) | statistics | {f"{name}.num_batches_tracked": ()}


def rawnet2_layout():
    shapes = norm("first_bn", 20) | norm("bn_before_gru", 128)
    for index, (inputs, outputs) in enumerate([(20, 20), (20, 20), (20, 128), *[(128, 128)] * 3]):
        block = f"block{index}.0"
        shapes |= layer(f"{block}.conv1", outputs, inputs, 3) | layer(f"{block}.conv2", outputs, outputs, 3)
        shapes |= norm(f"{block}.bn2", outputs) | layer(f"fc_attention{index}.0", outputs, outputs)
        shapes |= norm(f"{block}.bn1", inputs) if index else {}
        shapes |= layer(f"{block}.conv_downsample", outputs, inputs, 1) if inputs != outputs else {}
    for index, inputs in enumerate((128, 1024, 1024)):
        shapes |= {f"gru.weight_ih_l{index}": (3072, inputs), f"gru.weight_hh_l{index}": (3072, 1024)}
        shapes |= {f"gru.bias_ih_l{index}": (3072,), f"gru.bias_hh_l{index}": (3072,)}
    return shapes | layer("fc1_gru", 1024, 1024) | layer("fc2_gru", 2, 1024)


def ecapa_layout():
    def tdnn(name, outputs, inputs, taps=1):
        return layer(f"{name}.conv.conv", outputs, inputs, taps) | norm(f"{name}.norm.norm", outputs)

    shapes = tdnn("blocks.0", 1024, 80, 5) | tdnn("mfa", 3072, 3072) | tdnn("asp.tdnn", 128, 9216)
    for block in ("blocks.1", "blocks.2", "blocks.3"):
        shapes |= tdnn(f"{block}.tdnn1", 1024, 1024) | tdnn(f"{block}.tdnn2", 1024, 1024)
        shapes |= layer(f"{block}.se_block.conv1.conv", 128, 1024, 1)
        shapes |= layer(f"{block}.se_block.conv2.conv", 1024, 128, 1)
        for rung in range(7):
            shapes |= tdnn(f"{block}.res2net_block.blocks.{rung}", 128, 128, 3)
    shapes |= layer("asp.conv.conv", 3072, 128, 1) | norm("asp_bn.norm", 6144)
    return shapes | layer("fc.conv", 192, 6144, 1)


def checkpoint(layout):
    """No batch norm is left as the identity. The first is scaled to its input, as training would leave it."""

    def filled(name, shape):
        rng = np.random.RandomState(zlib.crc32(name.encode()))  # Its stream is the same in every NumPy.
        if not shape:
            return torch.tensor(1)
        values = rng.uniform(-1, 1, shape)
        if len(shape) > 1:
            values *= np.sqrt(3 / np.prod(shape[1:]))
        elif name.endswith(("running_var", "weight")):
            values = (1 + values / 2) * (1e-3 if name == "first_bn.running_var" else 1)
        else:
            values *= 0.01 if name == "first_bn.running_mean" else 0.2
        return torch.tensor(values, dtype=torch.float32)

    return {name: filled(name, shape) for name, shape in layout.items()}


def sounds():
    """A sweep, bursts of noise between digital silences, and a buzz. Each ends within a frame."""
    time, noise = np.arange(70_001) / 16_000, np.random.RandomState(0).normal(0, 0.1, 70_001)
    sweep = 0.3 * np.sin(2 * np.pi * (100 + 850 * time) * time) + noise / 30
    bursts = noise * (np.sin(2 * np.pi * 3 * time) > 0)
    buzz = (time * 140 % 1 - 0.5) * (0.3 + 0.25 * np.sin(2 * np.pi * 4 * time)) + noise / 10
    return [sound.astype(np.float32) for sound in (sweep, bursts[:32_079], buzz[:8_081])]
