"""A model bundle: a folder of ONNX files, and the manifest that says how to run them."""

import hashlib
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import soxr

from agent import stored
from agent.detect.detectors import Detector, SharedEncoder, StreamingDetector, WindowDetector
from agent.detect.heap import release_memory
from agent.detect.runtime import Model
from agent.errors import InputError
from agent.media.audio import RATE, Audio, Channel, Samples
from agent.media.frontend import LEVEL, Band, FrontEnd
from agent.settings import ModelSettings

FORMAT = 2
MANIFEST = "manifest.json"
DEFAULT = ModelSettings.bundle


class Bundle:
    """The loaded models. It holds no state of any leg, so threads can share it."""

    def __init__(self, folder: Path = DEFAULT, provider: str = "cpu", *, warm: bool = True) -> None:
        """Without `warm`, each model is loaded only if it is used."""
        self._folder = folder
        self.detectors: dict[str, Detector] = {}
        self._graphs: dict[str, Model] = {}
        self.models: dict[str, list[Model]] = {}
        """The graphs behind each name in the manifest."""
        self.checksums: dict[str, str] = {}
        """For each model, a digest of all that shapes its output: files, settings and band."""
        self._digests: dict[str, str] = {}
        with stored.reading(folder / MANIFEST, "manifest", FORMAT) as manifest:
            self._listed: dict[str, str] = manifest.get("sha256", {})
            self._for_gpu: dict[str, str] = manifest.get("gpu", {})
            band = manifest.get("band_hz")
            self.band: Band | None = (float(band[0]), float(band[1])) if band else None
            self.rate: int = manifest.get("rate_hz", RATE)
            """Of the speech that the front end gives, and the detectors take."""
            self._gate = self._load("gate", manifest["gate"], "cpu")["model"]
            entries = manifest["detectors"] | manifest.get("meters", {})
            self.meters = tuple(manifest.get("meters", ()))
            """Those of `detectors` that measure damage to the audio, and have no weight in the fusion."""
            self._shared: dict[str, SharedEncoder] = {}
            for name, entry in entries.items():
                self.detectors[name] = self._detector(name, entry, provider)
            self.first_stage: str = manifest.get("first_stage") or next(iter(self.detectors))
            """The detector that is cheap enough to score all speech."""
            speaker = manifest.get("speaker")
            self.speaker: Model | None = speaker and self._load("speaker", speaker, provider)["model"]
        if warm:
            self._warm()
            release_memory()

    @property
    def scoring_checksums(self) -> dict[str, str]:
        """Those of the models that calibration tables depend on."""
        return {name: self.checksums[name] for name in ("gate", *self.detectors)}

    def front_end(self) -> FrontEnd:
        return FrontEnd(self._gate, self.band, self.rate)

    def embed(self, speech: Samples) -> Samples:
        """The speaker model's unit vector for some levelled speech."""
        assert self.speaker
        embedding: Samples = self.speaker(soxr.resample(speech, self.rate, RATE)[None])[0][0]
        return embedding

    def _warm(self) -> None:
        """Run each model once: first calls are slow, and a wrong entry should fail now, not on a call."""
        hiss = np.random.default_rng(0).normal(0, LEVEL, self.rate).astype(np.float32)
        with self._trying("the gate"):
            self.front_end().whole(Audio(hiss, self.rate, Channel("L16")))
        for name, detector in self.detectors.items():
            with self._trying(f"detector {name}"):
                if not math.isfinite(detector.start()(hiss)):
                    raise ValueError("its score is not a number")
        if self.speaker:
            with self._trying("the speaker model"):
                self.embed(hiss)

    @contextmanager
    def _trying(self, model: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # ONNX Runtime's errors share no narrower base class.
            raise InputError(f"{model} in {self._folder / MANIFEST} fails: {error}") from error

    def _detector(self, name: str, entry: dict[str, Any], provider: str) -> Detector:
        """Heads that name the same `shared` encoder have it run once for them all."""
        loaded = self._load(name, entry, provider)
        if "encoder" not in entry:
            return WindowDetector(**loaded, speech_rate=self.rate)
        if loaded.pop("shared", False):
            loaded["encoder"] = self._shared.setdefault(entry["encoder"], SharedEncoder(loaded["encoder"]))
        return StreamingDetector(**loaded)

    def _load(self, name: str, entry: dict[str, Any], provider: str) -> dict[str, Any]:
        """The entry, with a loaded model in place of each file name."""
        loaded, identity = dict(entry), dict(entry, band=self.band)
        for role in entry.keys() & {"model", "encoder", "head"}:
            file = entry[role]
            identity[role] = self._checksum(file)
            if provider != "cpu" and file in self._for_gpu:
                self._checksum(file := self._for_gpu[file])
            loaded[role] = self._graphs.setdefault(file, Model(self._folder / file, provider))
            self.models.setdefault(name, []).append(loaded[role])
        self.checksums[name] = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
        return loaded

    def _checksum(self, file: str) -> str:
        path = self._folder / file
        found = self._digests[file] = self._digests.get(file) or hashlib.sha256(path.read_bytes()).hexdigest()
        if self._listed.get(file, found) != found:
            raise InputError(f"{path} does not match its checksum in {MANIFEST}: it is damaged or changed")
        return found
