"""The detectors that the project trains, by name."""

from collections.abc import Callable
from functools import partial

from scripts.networks.aasist import Aasist
from scripts.networks.base import Streaming
from scripts.networks.rawnet2 import RawNet2
from scripts.networks.wav2vec2 import Wav2Vec2

DETECTORS: dict[str, Callable[[], Streaming]] = {
    "aasist": partial(Aasist, tamed=True),
    "rawnet2": RawNet2,
    "wav2vec2": Wav2Vec2,
}
