"""The WORLD vocoder, as a plain copy and as a voice changer."""

import numpy as np
import pyworld
from numpy.typing import NDArray
from scipy.interpolate import make_interp_spline

from ..audio import RATE, Samples


def pitch(samples: Samples) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """F0 in Hz every 5 ms, 0 where unvoiced, and the times of those frames."""
    signal = samples.astype(np.float64)
    rough, times = pyworld.dio(signal, RATE, allowed_range=0.2)
    return pyworld.stonemask(signal, rough, times, RATE), times


def copy(samples: Samples, _: np.random.Generator) -> Samples:
    return _resynthesise(samples, 1.0, 1.0)


def convert(samples: Samples, rng: np.random.Generator) -> Samples:
    octaves = rng.uniform(-0.6, 0.6)
    return _resynthesise(samples, 2**octaves, 2 ** (octaves / 4 + rng.uniform(-0.08, 0.08)))


def _resynthesise(samples: Samples, pitch_ratio: float, formant_ratio: float) -> Samples:
    signal = samples.astype(np.float64)
    f0, times = pitch(samples)
    envelope = pyworld.cheaptrick(signal, f0, times, RATE)
    aperiodicity = pyworld.d4c(
        signal, f0, times, RATE, threshold=0
    )  # its own test unvoices narrowband speech
    bins = np.arange(envelope.shape[1])
    warped = make_interp_spline(bins, envelope, k=1, axis=1)(np.minimum(bins / formant_ratio, bins[-1]))
    speech = pyworld.synthesize(f0 * pitch_ratio, np.ascontiguousarray(warped), aperiodicity, RATE)
    return np.asarray(speech, dtype=np.float32)
