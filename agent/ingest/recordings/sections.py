"""Finds all the audio in a file, where FFmpeg alone would stop early and say nothing.

Archives join recordings end to end, and FFmpeg reads only the first of most kinds. A recorder that dies
leaves a header that states too short a length, and FFmpeg believes it.
"""

import io
import os
import re
import struct
from collections.abc import Iterator
from itertools import islice, pairwise

from agent.errors import InputError

MOST_SECTIONS = 10_000
MOST_HEADER_CHUNKS = 64
SEARCH_BYTES = 1 << 18
SIGNATURE_BYTES = 32
OGG_FIRST_PAGE_BYTES = 128
"""Ogg streams that play together each begin with a page no longer than this, one after the other."""

_SIGNATURES = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        rb"RIFF....WAVE",
        rb"OggS\0\x02",
        rb"ID3[\x02-\x04]\0.[\0-\x7f]{4}[A-Z]{3}",
        rb'fLaC[\0\x80]\0\0"',
        rb"#!AMR(?:-WB)?\n",
        rb"\0\0\0.ftyp",
        rb"\x1aE\xdf\xa3.{1,8}B\x86",
        rb"\.snd\0\0\0",
        rb"FORM....AIF[FC]",
    )
]
_CHUNK = struct.Struct("<4sI")
_CHUNK_NAME = re.compile(rb"[\w ]{4}")
_TAGS = (b"ID3", b"TAG", b"APETAGEX")


class Section(io.RawIOBase):
    """A stretch of an open file, which reads as a file of its own."""

    def __init__(self, descriptor: int, start: int, end: int) -> None:
        self._descriptor, self._start, self.size = descriptor, start, end - start
        self._position = 0

    def again(self) -> "Section":
        """The same bytes, for another reader."""
        return Section(self._descriptor, self._start, self._start + self.size)

    def at(self, position: int, size: int) -> bytes:
        size = min(size, self.size - position)
        return os.pread(self._descriptor, size, self._start + position) if size > 0 else b""

    def read(self, size: int = -1) -> bytes:
        data = self.at(self._position, self.size if size < 0 else size)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self.size)[whence]
        if position < 0:
            return -1  # FFmpeg takes this for a failed seek, while an exception would end the reading.
        self._position = position
        return position

    def tell(self) -> int:
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    @property
    def signature(self) -> re.Pattern[bytes] | None:
        """What this and every other recording of its kind begin with."""
        start = self.at(0, SIGNATURE_BYTES)
        return next((signature for signature in _SIGNATURES if signature.match(start)), None)


def sections(descriptor: int) -> list[Section]:
    """The recordings that were joined to make a file. Most often that is one, the whole file."""
    whole = Section(descriptor, 0, os.fstat(descriptor).st_size)
    if not (signature := whole.signature):
        return [whole]
    found = list(islice(_matches(whole, signature), MOST_SECTIONS + 1))
    if len(found) > MOST_SECTIONS:
        raise InputError(f"the file joins more than {MOST_SECTIONS:,} recordings")
    starts, header_end = [0], _header_end(whole, 0)
    for start in found[1:]:
        end = _header_end(whole, start)
        if start > header_end and end < whole.size:
            starts.append(start)
        header_end = max(header_end, end)
    return [Section(descriptor, start, end) for start, end in pairwise([*starts, whole.size])]


def has_stale_length(section: Section) -> bool:
    """Whether it is a WAV file with more audio than its header states."""
    if section.at(0, 4) != b"RIFF":
        return False
    at = 12
    for _ in range(MOST_HEADER_CHUNKS):
        name, size = _chunk(section, at)
        at += _CHUNK.size + size
        if name == b"data":  # Writers differ on whether an odd length is padded.
            return not any(_holds_no_audio(section, end) for end in (at, at + size % 2))
        at += size % 2
    return False


def _matches(section: Section, signature: re.Pattern[bytes]) -> Iterator[int]:
    for start in range(0, section.size, SEARCH_BYTES):
        matches = signature.finditer(section.at(start, SEARCH_BYTES + SIGNATURE_BYTES))
        yield from (start + match.start() for match in matches if match.start() < SEARCH_BYTES)


def _header_end(section: Section, start: int) -> int:
    """A signature up to here belongs to the recording that begins at `start`."""
    header = section.at(start, 10)
    if header.startswith(b"ID3"):  # Its size has seven bits to a byte.
        return start + len(header) + sum(byte << 7 * place for place, byte in enumerate(header[:5:-1]))
    return start + (OGG_FIRST_PAGE_BYTES if header.startswith(b"OggS") else 0)


def _chunk(section: Section, at: int) -> tuple[bytes, int]:
    return _CHUNK.unpack(section.at(at, _CHUNK.size).ljust(_CHUNK.size, b"\0"))


def _holds_no_audio(section: Section, at: int) -> bool:
    """Whether the file ends here, or goes on with a chunk or a tag."""
    name, size = _chunk(section, at)
    left = section.size - at - _CHUNK.size
    return left < 0 or section.at(at, 8).startswith(_TAGS) or bool(_CHUNK_NAME.match(name) and size <= left)
