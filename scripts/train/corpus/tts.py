"""Text-to-speech clips, and the engines that are programs: Festival, Flite and eSpeak NG."""

import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from . import audio, seeding
from .store import Corpus, Stage


@dataclass(frozen=True)
class Utterance:
    samples: audio.Samples  # at 16 kHz
    rate: int  # the engine's own
    speaker: str


Engine = Callable[[str, np.random.Generator], Utterance]
Script = Callable[[np.random.Generator], str]


def build(corpus: Corpus, name: str, engine: Engine, script: Script, count: int) -> None:
    with Stage(corpus, f"tts_{name}") as stage:
        for key in tqdm([f"{index:04}" for index in range(count)], name, disable=None):
            if key in stage:
                continue
            rng = seeding.generator(name, key)
            spoken = engine(script(rng), rng)
            row = {"label": "spoof", "speaker": spoken.speaker, "generator": name, "split": "train"}
            row |= {"source": f"tts_{name}", "licence": "self-made", "labelled": "generated"}
            stage.add(key, audio.loudest(spoken.samples, 6.0), {**row, "rate": str(spoken.rate)})


def festival(text: str, rng: np.random.Generator) -> Utterance:
    voice = rng.choice(["kal_diphone", "ked_diphone", "cmu_us_slt_arctic_hts"])
    return _run(["text2wave", "-eval", f"(voice_{voice})", "-o"], text, f"festival_{voice}")


def flite(text: str, rng: np.random.Generator) -> Utterance:
    voice = rng.choice(["awb", "rms", "slt", "kal16"])
    stretch = f"duration_stretch={rng.uniform(0.85, 1.2):.2f}"
    return _run(["flite", "-voice", voice, "--setf", stretch, "-f", "-", "-o"], text, f"flite_{voice}")


def espeak(text: str, rng: np.random.Generator) -> Utterance:
    accent = rng.choice(["en-us", "en-gb", "en-gb-scotland", "en-029"])
    variant = rng.choice(["m1", "m2", "m3", "m4", "m7", "f1", "f2", "f3", "f4", "klatt", "klatt2"])
    prosody = ["-s", str(rng.integers(140, 190)), "-p", str(rng.integers(30, 70))]
    return _run(["espeak-ng", "-v", f"{accent}+{variant}", *prosody, "-w"], text, f"espeak_{variant}")


def _run(command: list[str], text: str, speaker: str) -> Utterance:
    """Run a program that reads text, and writes a WAV file to its last argument."""
    with tempfile.TemporaryDirectory() as folder:
        wav = Path(folder, "speech.wav")
        subprocess.run([*command, wav], input=text.encode(), check=True)
        return Utterance(*audio.decode(wav.read_bytes(), wav.suffix), speaker)
