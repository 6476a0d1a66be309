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
WRAPPER_BYTES = {b"RIFF": 256, b"fLaC": 4096, b"\x1aE\xdf\xa3": 8192}
"""WAV may wrap MP3, FLAC a WAV's header, and Matroska FLAC. The inner signature then comes this early."""
HOLE_BYTES = 2048
"""Compressed audio never holds so many consecutive zeros, even where it is silent."""
MP3_FRAMES = 3
"""So many consecutive frame headers mark an MP3 that has no tag."""

_SIGNATURES = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        rb"RIFF....WAVE",
        rb"OggS\0\x02",
        rb"ID3[\x02-\x04]\0.[\0-\x7f]{4}[A-Z]{3}",
        rb'fLaC[\0\x80]\0\0"',
        rb"#!AMR(?:-WB)?\n",
        rb"ftyp(?<=\0\0\0.ftyp)",
        rb"\x1aE\xdf\xa3.{1,8}B\x86",
        rb"\.snd\0\0\0",
        rb"FORM....AIF[FC]",
    )
]
_MP3_KBPS = {
    1: (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0),
    2: (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0),
}
_MP3_VERSIONS = {0xFA: (1, 1), 0xF2: (2, 2), 0xE2: (2, 4)}
"""By a frame's second byte without its last bit: the table of bitrates, and what divides the sample rate."""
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
        return next((signature for signature in _SIGNATURES if 0 in _offsets(signature, start)), None)


def sections(descriptor: int) -> list[Section]:
    """The recordings that were joined to make a file. Most often that is one, the whole file."""
    whole = Section(descriptor, 0, os.fstat(descriptor).st_size)
    found = sorted(islice(_matches(whole), MOST_SECTIONS + 1), key=lambda match: match[0])
    if len(found) > MOST_SECTIONS:
        raise InputError(f"the file joins more than {MOST_SECTIONS:,} recordings")
    starts, kind, header_end = [0], whole.signature, _header_end(whole, 0)
    for start, signature in found:
        end = _header_end(whole, start)
        is_tag = whole.at(start, 3) == b"ID3" and not _holds_audio_after_tag(whole, end)
        is_early = start < starts[-1] + WRAPPER_BYTES.get(whole.at(starts[-1], 4), 0)
        wrapped = signature is not kind and (is_tag or is_early)
        if start > header_end and end < whole.size and not wrapped:
            starts.append(start)
            kind = signature
        header_end = max(header_end, end)
    starts += [at for start in starts if (at := _wav_end(whole, start)) and _is_mp3(whole, at)]
    return [Section(descriptor, start, end) for start, end in pairwise([*sorted(starts), whole.size])]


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


def zeroed_bytes(section: Section, start: int, end: int) -> int:
    """About how much of some compressed audio a failed disk or transfer has left as zeros."""
    blocks = (section.at(at, min(SEARCH_BYTES, end - at)) for at in range(start, end, SEARCH_BYTES))
    return HOLE_BYTES * sum(block.count(bytes(HOLE_BYTES)) for block in blocks)


def _matches(section: Section) -> Iterator[tuple[int, re.Pattern[bytes]]]:
    for start in range(0, section.size, SEARCH_BYTES):
        block = section.at(start, SEARCH_BYTES + SIGNATURE_BYTES)
        for signature in _SIGNATURES:
            yield from ((start + at, signature) for at in _offsets(signature, block) if at < SEARCH_BYTES)


def _offsets(signature: re.Pattern[bytes], data: bytes) -> Iterator[int]:
    """MP4's is searched for by its name, which is far quicker than by the four bytes that come before it."""
    return (match.start() - 4 * (match[0] == b"ftyp") for match in signature.finditer(data))


def _holds_audio_after_tag(section: Section, at: int) -> bool:
    """An ID3 tag may begin a recording, but may also lie within one of another kind, or end it."""
    return _is_mp3(section, at) or section.at(at, 4) == b"fLaC"


def _is_mp3(section: Section, at: int) -> bool:
    """Whether MPEG layer III frames begin here."""
    for _ in range(MP3_FRAMES):
        sync, version, rates = section.at(at, 3).ljust(3, b"\0")
        if sync != 0xFF or version & 0xFE not in _MP3_VERSIONS:
            return False
        table, divisor = _MP3_VERSIONS[version & 0xFE]
        kbps, rate = _MP3_KBPS[table][rates >> 4], (44100, 48000, 32000, 0)[rates >> 2 & 3] // divisor
        if not (kbps and rate):
            return False
        at += 144_000 // table * kbps // rate + (rates >> 1 & 1)
    return True


def _wav_end(section: Section, start: int) -> int | None:
    """As its header states it. None for a recording of another kind."""
    name, size = _chunk(section, start)
    return start + _CHUNK.size + size if name == b"RIFF" else None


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
