"""What all codecs share: the decoder's interface, and access to C libraries."""

import ctypes
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agent.errors import InputError
from agent.media.audio import Samples

Pcm = NDArray[np.int16]

PACKETS_PER_S = 50
"""Encoders cut audio into packets of 20 ms."""

_FULL_SCALE = np.array(1 / 32768, np.float32)


class CodecError(InputError):
    """A codec is unknown, or its library is not installed."""


class Decoded(NamedTuple):
    pcm: Pcm
    speech_bits: int
    """The bits that coded speech: none in a packet that only describes silence."""


class Decoder(ABC):
    """One stream's decoder. Not for two threads at once."""

    rate: int

    @abstractmethod
    def decode(self, payload: bytes) -> Decoded:
        """Decode one RTP payload. Raises InputError if it cannot be of this codec."""

    @abstractmethod
    def conceal(self, samples: int) -> Pcm:
        """Make up lost audio: `samples` of it, rounded up to whole frames."""


class RedundantDecoder(Decoder):
    """A decoder of 20 ms frames, of which a packet may begin with some that were already sent."""

    def decode(self, payload: bytes) -> Decoded:
        return self.decode_after(payload, 0)

    @abstractmethod
    def decode_after(self, payload: bytes, repeated: int) -> Decoded:
        """Decode the frames that follow the first `repeated`, if there are any."""


class Library:
    """A shared library, loaded by soname on first use. Its functions are attributes."""

    def __init__(self, sonames: str, package: str, **signatures: str) -> None:
        """A signature is the result's type, then the arguments': v(oid), i(nt), l(ong) or p(ointer)."""
        self._sonames = sonames.split()
        self._package = package
        self._signatures = signatures

    def __getattr__(self, name: str) -> Any:
        if name not in self._signatures:
            raise AttributeError(name)
        types = {"v": None, "i": ctypes.c_int, "l": ctypes.c_int64, "p": ctypes.c_void_p}
        result, *arguments = (types[letter] for letter in self._signatures[name])
        function: Any = self._find(name)
        function.restype, function.argtypes = result, arguments
        setattr(self, name, function)
        return function

    def _find(self, name: str) -> object:
        for soname in self._sonames:
            try:
                return ctypes.CDLL(soname)[name]
            except (OSError, AttributeError):
                continue
        raise CodecError(f"{self._sonames[0]} cannot be loaded: install {self._package}")


class State:
    """A library's state for one stream, freed with this object. It passes to C as the pointer."""

    def __init__(self, pointer: int | None, free: Callable[[int], object]) -> None:
        if not pointer:
            raise MemoryError
        self._as_parameter_ = ctypes.c_void_p(pointer)
        weakref.finalize(self, free, pointer).atexit = False  # A daemon thread may still be decoding at exit.


def blank(samples: int, frame: int = 1) -> Pcm:
    """Silence, a frame to a row, with enough rows for `samples`."""
    return np.zeros((-(-samples // frame), frame), np.int16)


def frames_of(pcm: Pcm, frame: int) -> Pcm:
    """A copy of the audio, a frame to a row, padded with silence."""
    rows = blank(len(pcm), frame)
    rows.ravel()[: len(pcm)] = pcm
    return rows


def addresses(rows: Pcm) -> range:
    """Where each row lies in memory. The caller keeps the array alive."""
    start = rows.ctypes.data
    return range(start, start + rows.nbytes, rows.shape[1] * rows.itemsize)


def split(data: bytes, size: int) -> list[bytes]:
    return [data[start : start + size] for start in range(0, len(data), size)]


def to_samples(pcm: Pcm) -> Samples:
    samples = pcm.astype(np.float32)
    samples *= _FULL_SCALE
    return samples


def to_pcm(samples: Samples) -> Pcm:
    pcm: Pcm = np.clip(np.rint(samples * 32768), -32768, 32767).astype(np.int16)
    return pcm
