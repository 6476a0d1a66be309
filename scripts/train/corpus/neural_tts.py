"""The neural text-to-speech engines, Piper and Kokoro, with their weights from Hugging Face."""

import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig
from piper.config import PiperConfig
from piper.phonemize_espeak import EspeakPhonemizer

from . import runtime
from .audio import resample
from .clones import Clones
from .store import UNKNOWN
from .tts import Utterance

PIPER_VOICES = {
    "lj": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "piper_john": "en/en_US/john/medium/en_US-john-medium.onnx",
    "piper_cori": "en/en_GB/cori/high/en_GB-cori-high.onnx",
}

KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
KOKORO_RATE = 24_000
KOKORO_VOICES = ("hexgrad/kokoro", "dfb907a02bba8152ca444717ca5d78747ccb4bec:kokoro.js/voices")
# Kokoro writes a diphthong or an affricate as one symbol, where eSpeak NG writes two.
_SYMBOLS = {"eɪ": "A", "aɪ": "I", "aʊ": "W", "ɔɪ": "Y", "oʊ": "O", "dʒ": "ʤ", "tʃ": "ʧ", "ɚ": "əɹ", "ː": ""}  # noqa: RUF001


class Piper:
    def __init__(self) -> None:
        self._voices = {}
        for speaker, file in PIPER_VOICES.items():
            model, config = (hf_hub_download("rhasspy/piper-voices", name) for name in (file, f"{file}.json"))
            settings = PiperConfig.from_dict(json.loads(Path(config).read_bytes()))
            self._voices[speaker] = PiperVoice(runtime.session(model), settings)

    def __call__(self, text: str, rng: np.random.Generator) -> Utterance:
        speaker = str(rng.choice(list(self._voices)))
        style = SynthesisConfig(length_scale=rng.uniform(0.85, 1.2), noise_scale=rng.uniform(0.4, 0.8))
        chunks = list(self._voices[speaker].synthesize(text, style))
        samples, rate = np.concatenate([chunk.audio_float_array for chunk in chunks]), chunks[0].sample_rate
        return Utterance(resample(samples, rate), rate, speaker)


class Kokoro:
    def __init__(self, clones: Clones) -> None:
        self._session = runtime.session(hf_hub_download(KOKORO, "onnx/model.onnx"))
        self._ids = json.loads(Path(hf_hub_download(KOKORO, "tokenizer.json")).read_bytes())["model"]["vocab"]
        self._phonemizer = EspeakPhonemizer()
        repo, folder = KOKORO_VOICES
        self._styles = {  # a row for each length of text
            Path(file).stem: np.frombuffer(clones.need(repo, f"{folder}/{file}"), "<f4").reshape(-1, 1, 256)
            for file in clones.names(repo, folder)
        }

    def __call__(self, text: str, rng: np.random.Generator) -> Utterance:
        phonemes = " ".join("".join(sentence) for sentence in self._phonemizer.phonemize("en-us", text))
        for pair, symbol in _SYMBOLS.items():
            phonemes = phonemes.replace(pair, symbol)
        ids = [self._ids[symbol] for symbol in phonemes if symbol in self._ids]
        first, second = rng.choice(list(self._styles), 2, replace=False)
        blend = rng.uniform(0.25, 0.5) if rng.random() < 0.4 else 0.0
        style = (1 - blend) * self._styles[first][len(ids)] + blend * self._styles[second][len(ids)]
        inputs = {
            "input_ids": np.array([[0, *ids, 0]]),
            "style": style.astype(np.float32),
            "speed": np.array([rng.uniform(0.9, 1.2)], np.float32),
        }
        samples = resample(self._session.run(None, inputs)[0].ravel(), KOKORO_RATE)
        return Utterance(samples, KOKORO_RATE, UNKNOWN if blend else f"kokoro_{first}")
