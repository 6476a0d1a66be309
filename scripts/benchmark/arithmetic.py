"""How much INT8 arithmetic the models need, and how much a core can do."""

from collections.abc import Callable

import numpy as np
import torch
from onnx import numpy_helper, parser
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from agent.detect.runtime import Model
from agent.media.audio import RATE
from scripts.networks.catalogue import DETECTORS
from scripts.networks.ecapa import Ecapa

ROWS, DEPTH, COLUMNS = 512, 1024, 512
REPEATS = 100
DETECTOR_RATE = 8000


class Peak:
    """ONNX Runtime's integer matrix product, large and yet in the cache, with nothing around it."""

    macs = ROWS * DEPTH * COLUMNS * REPEATS

    def __init__(self) -> None:
        graph = parser.parse_model(
            f'<ir_version: 8, opset_import: ["": 17]> peak (uint8[{ROWS}, {DEPTH}] rows) '
            f"=> (int32[{ROWS}, {COLUMNS}] sums) {{ sums = MatMulInteger(rows, weights) }}"
        )
        rng = np.random.default_rng(0)
        weights = rng.integers(-64, 64, (DEPTH, COLUMNS), np.int8)
        graph.graph.initializer.append(numpy_helper.from_array(weights, "weights"))
        self._model = Model(graph.SerializeToString())
        self._rows = rng.integers(256, size=(ROWS, DEPTH), dtype=np.uint8)

    def run(self) -> None:
        for _ in range(REPEATS):
            self._model(self._rows)  # type: ignore[arg-type]


def integer_macs() -> dict[str, float]:
    """Multiply-adds for a second of speech, in each default encoder after its filter bank."""
    speaker, second = Ecapa().eval(), torch.zeros(1, RATE)
    found = {"speaker": _macs(speaker, second) - _macs(speaker.bank, torch.zeros(1, RATE + 320))}
    for name, kind in DETECTORS.items():
        network = kind().eval()
        block = torch.zeros(1, network.block + network.overlap)
        whole = _macs(network.encode, block, network.initial_state(1))
        found[name] = (whole - _macs(network.get_submodule("bank"), block)) * DETECTOR_RATE / network.block
    return found


@torch.no_grad()
def _macs(function: Callable[..., object], *inputs: Tensor | list[Tensor]) -> float:
    with FlopCounterMode(display=False) as counter:
        function(*inputs)
    return float(counter.get_total_flops()) / 2
