"""The harmonic-plus-noise neural source-filter vocoder (hn-sinc-NSF), with its makers' weights."""

import io

import librosa
import numpy as np
import torch
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d
from torch.nn import functional

from ..audio import RATE, Samples
from ..clones import Clones
from .world import pitch

REPO = "nii-yamagishilab/project-NN-Pytorch-scripts"
WEIGHTS = "b0ddf15cd51905459f22e8f3f6bae7e862b7f705"  # hn-sinc-nsf-9, trained on CMU ARCTIC
HOP, WINDOW, FFT, TAPS = 80, 400, 1024, 31
HARMONICS, SINE, NOISE = 8, 0.1, 0.003


def _filters() -> NDArray[np.float64]:
    """The bank that the weights expect: DC, then triangles that are evenly spaced below 1 kHz."""
    edges = librosa.mel_frequencies(81, fmax=RATE / 2, htk=True)
    linear = int((edges < 1000).sum())
    edges[: linear + 1] = np.linspace(0, edges[linear], linear + 1)
    bins = np.fft.rfftfreq(FFT, 1 / RATE)
    triangles = [np.interp(bins, edges[i : i + 3], [0, 2 / (edges[i + 2] - edges[i]), 0]) for i in range(79)]
    return np.array([(bins == 0) * FFT / RATE, *triangles])


def _features(samples: Samples) -> NDArray[np.float64]:
    """Log-mel bands and F0, a row every 5 ms."""
    window = np.blackman(WINDOW) ** 2
    window /= np.sqrt(window.sum())
    spectrum = librosa.stft(samples, n_fft=FFT, hop_length=HOP, win_length=WINDOW, window=window)
    mel = np.log(np.maximum(_filters() @ np.abs(spectrum), 1e-12))
    return np.vstack([mel, np.resize(pitch(samples)[0], mel.shape[1])]).T


class Nsf:
    def __init__(self, clones: Clones) -> None:
        torch.set_num_threads(1)
        self._weights = torch.load(io.BytesIO(clones.need(REPO, WEIGHTS)), "cpu", weights_only=True)
        self._lstm = torch.nn.LSTM(81, 32, bidirectional=True)
        names = self._lstm.state_dict()
        self._lstm.load_state_dict({name: self._weights[f"m_cond.l_blstm.l_blstm.{name}"] for name in names})

    @torch.inference_mode()
    def __call__(self, samples: Samples, rng: np.random.Generator) -> Samples:
        features = _features(samples * np.float32(0.05 * 32768 / samples.std()))  # 16-bit values, -26 dBov
        f0 = features[:, -1].repeat(HOP)
        context, cutoff = self._condition(features, f0 > 0)
        harmonic = self._source(f0, rng)
        for index in range(5):
            harmonic = self._block(f"m_filter.l_har_blocks.{index}", 10, harmonic, context)
        hiss = torch.tensor(rng.normal(0, SINE / 3, (1, len(f0))), dtype=torch.float32)
        hiss = self._block("m_filter.l_noi_blocks.0", 5, hiss, context)
        return _cross_over(harmonic[0].numpy(), hiss[0].numpy(), cutoff)

    def _condition(
        self, features: NDArray[np.float64], voiced: NDArray[np.bool_]
    ) -> tuple[torch.Tensor, NDArray[np.float64]]:
        """What steers the filter blocks, and where harmonics give way to noise, for each sample."""
        weights = self._weights
        scaled = (torch.tensor(features, dtype=torch.float32) - weights["input_mean"]) / weights["input_std"]
        kernel, bias = weights["m_cond.l_conv1d.weight"], weights["m_cond.l_conv1d.bias"]
        hidden = functional.conv1d(self._lstm(scaled)[0].T, kernel, bias, padding=1).tanh()
        stepped = torch.cat([hidden[:-1], scaled.T[-1:], hidden[-1:]]).numpy().repeat(HOP, axis=1)
        smooth = uniform_filter1d(uniform_filter1d(stepped, HOP), HOP)
        return torch.tensor(smooth[:-1]), uniform_filter1d(0.2 * smooth[-1] + 0.4 * voiced + 0.3, 4 * HOP)

    def _source(self, f0: NDArray[np.float64], rng: np.random.Generator) -> torch.Tensor:
        turns = np.outer(np.arange(1, HARMONICS + 1), np.cumsum(f0) / RATE) + rng.random((HARMONICS, 1))
        noise = rng.normal(size=turns.shape)
        sines = np.where(f0 > 0, SINE * np.sin(2 * np.pi * turns) + NOISE * noise, SINE / 3 * noise)
        mixed = self._weights["m_source.l_linear.weight"] @ torch.tensor(sines, dtype=torch.float32)
        return torch.tanh(mixed + self._weights["m_source.l_linear.bias"])

    def _block(self, name: str, depth: int, signal: torch.Tensor, context: torch.Tensor) -> torch.Tensor:
        def weight(layer: str) -> torch.Tensor:
            return torch.as_tensor(self._weights[f"{name}.{layer}.weight"])

        hidden = torch.tanh(weight("l_ff_1") @ signal)
        for layer in range(depth):
            past = functional.pad(hidden, (2 * 2**layer, 0))
            hidden += functional.conv1d(past, weight(f"l_convs.{layer}"), dilation=2**layer).tanh_()
            hidden += context
        return signal + torch.tanh(weight("l_ff_3") @ torch.tanh(weight("l_ff_2") @ (0.1 * hidden)))


def _cross_over(low: Samples, high: Samples, cutoff: NDArray[np.float64]) -> Samples:
    """Add the part of `low` below a moving cutoff (1 is Nyquist) to the part of `high` above it."""
    taps = np.arange(TAPS) - TAPS // 2
    low_pass = cutoff[:, None] * np.sinc(cutoff[:, None] * taps) * np.hamming(TAPS)
    high_pass = (taps == 0) - low_pass
    mixed = np.zeros(len(low))
    for signal, kernel, signs in ((low, low_pass, np.ones(TAPS)), (high, high_pass, (-1.0) ** taps)):
        recent = np.lib.stride_tricks.sliding_window_view(np.pad(signal, (TAPS - 1, 0)), TAPS)
        mixed += (recent * kernel).sum(axis=1) / (kernel @ signs)
    return mixed.astype(np.float32)
