"""Where people speak, according to Silero's detector. It is too costly to run on every live leg."""

from functools import cache
from importlib.metadata import distribution

import numpy as np
from numpy.typing import NDArray
from onnxruntime import InferenceSession
from scipy import ndimage

from . import runtime
from .audio import Samples

NARROW_RATE = 8_000
STEP, CONTEXT = 256, 32
"""The samples that the detector judges at once, and the earlier ones that it also reads."""
ROW_STEPS = 250
"""A long recording is folded into rows of this many steps, which are judged side by side."""
MARGIN_STEPS = 6


@cache
def _session() -> InferenceSession:
    return runtime.session(str(distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx")))


def chances(rows: Samples) -> Samples:
    """From [row, samples] at 8 kHz to each step's probability of speech, as [row, step]."""
    rows = np.pad(rows / (np.abs(rows).max(axis=1, keepdims=True) * 2 + 1e-3), ((0, 0), (CONTEXT, 0)))
    state, found = np.zeros((2, len(rows), 128), np.float32), []
    for start in range(0, rows.shape[1] - CONTEXT - STEP + 1, STEP):
        given = {
            "input": rows[:, start : start + CONTEXT + STEP],
            "state": state,
            "sr": np.array(NARROW_RATE),
        }
        chance, state = _session().run(None, given)
        found.append(chance)
    return np.hstack(found)


def spoken(narrow: Samples) -> NDArray[np.bool_]:
    """Which samples of an 8 kHz recording are speech, or within a fifth of a second of it."""
    size = ROW_STEPS * STEP
    steps = chances(np.pad(narrow, (0, -len(narrow) % size)).reshape(-1, size)).ravel() > 0.5
    steps = ndimage.binary_dilation(ndimage.binary_opening(steps, np.ones(4)), iterations=MARGIN_STEPS)
    return np.repeat(steps, STEP)[: len(narrow)]
