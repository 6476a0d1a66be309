"""Kyutai's Mimi, the neural codec behind several speech language models."""

import numpy as np
import torch
from transformers import MimiModel

from ..audio import RATE, Samples, resample

MIMI_RATE = 24_000
CODEBOOKS = (8, 16, 32)


class Mimi:
    def __init__(self) -> None:
        torch.set_num_threads(1)
        self._model = MimiModel.from_pretrained("kyutai/mimi")

    @torch.no_grad()
    def __call__(self, samples: Samples, rng: np.random.Generator) -> Samples:
        audio = torch.from_numpy(resample(samples, RATE, MIMI_RATE))[None, None]
        with torch.autocast("cpu", torch.bfloat16):  # Its rounding is 46 dB down, below G.711's own noise.
            codes = self._model.encode(audio, num_quantizers=int(rng.choice(CODEBOOKS)))[0]
            copy = self._model.decode(codes)[0]
        return resample(copy.float().numpy().ravel(), MIMI_RATE)
