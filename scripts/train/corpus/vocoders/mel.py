"""Vocoders that start from a mel spectrogram: HiFi-GAN and Griffin-Lim."""

import librosa
import numpy as np
from scipy.ndimage import gaussian_filter

from .. import runtime
from ..audio import RATE, Samples, resample
from ..clones import Clones

REPO = "rhasspy/glow-speak"
GENERATOR = "6bc42cb56641d082f38ceb28cc7bba2920e1b498"  # hifi-gan_low, the V2 size
MEL_RATE, FFT, HOP = 22_050, 1024, 256
_FILTERS = librosa.filters.mel(sr=MEL_RATE, n_fft=FFT, n_mels=80, fmax=8000)


def _mel(samples: Samples) -> Samples:
    spectrum = librosa.stft(resample(samples, RATE, MEL_RATE), n_fft=FFT, hop_length=HOP)
    return np.asarray(_FILTERS @ np.abs(spectrum), dtype=np.float32)


class HifiGan:
    def __init__(self, clones: Clones) -> None:
        self._session = runtime.session(clones.need(REPO, GENERATOR))

    def __call__(self, samples: Samples, rng: np.random.Generator) -> Samples:
        mel = np.log(np.maximum(_mel(samples), 1e-5))
        if rng.random() < 0.3:  # an acoustic model's output is smoother than a measured spectrogram
            mel = gaussian_filter(mel, rng.uniform(0.3, 0.8, 2))
        return resample(self._session.run(None, {"mel": mel[None]})[0].ravel(), MEL_RATE)


def griffin_lim(samples: Samples, rng: np.random.Generator) -> Samples:
    magnitude = np.maximum(np.linalg.pinv(_FILTERS) @ _mel(samples), 0)
    rounds = int(rng.integers(16, 48))
    return resample(librosa.griffinlim(magnitude, n_iter=rounds, hop_length=HOP, random_state=rng), MEL_RATE)
