"""SRTP with keys from SDP (RFC 3711 and 4568), on the receiving side."""

import base64
import re
import secrets
import struct
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import pylibsrtp
from pylibsrtp import Policy

MOST_KEYS = 16
_STRIDE = 30_000  # Under half the range of sequence numbers, so that a receiver counts it as a step forward.


class Suite(NamedTuple):
    profile: int
    key_bytes: int
    """With the salt."""
    tag_bytes: int
    """After the master key identifier."""


SUITES = {
    "AES_CM_128_HMAC_SHA1_80": Suite(Policy.SRTP_PROFILE_AES128_CM_SHA1_80, 30, 10),
    "AES_CM_128_HMAC_SHA1_32": Suite(Policy.SRTP_PROFILE_AES128_CM_SHA1_32, 30, 4),
    "AEAD_AES_128_GCM": Suite(Policy.SRTP_PROFILE_AEAD_AES_128_GCM, 28, 0),
    "AEAD_AES_256_GCM": Suite(Policy.SRTP_PROFILE_AEAD_AES_256_GCM, 44, 0),
}
_CRYPTO = re.compile(r"([0-9]{1,9})\s+(\S+)\s+(\S+)(.*)")
_KEY = re.compile(r"inline:([A-Z0-9+/]+)=*(?:\|(?:2\^)?[0-9]+)?(?:\|([0-9]{1,40}):([0-9]{1,3}))?", re.I)
_UNSUPPORTED = re.compile(r"\b(UNENCRYPTED_SRTP|UNAUTHENTICATED_SRTP|KDR=(?!0\b)\S+|FEC_KEY)\b", re.I)


class Key(NamedTuple):
    suite: Suite
    secret: bytes
    identifier: bytes
    """Empty if packets carry none."""


@dataclass(frozen=True)
class Crypto:
    """One `a=crypto` line."""

    tag: str
    name: str
    keys: tuple[Key, ...]
    clear_rtcp: bool

    @classmethod
    def parse(cls, value: str) -> "Crypto | None":
        """None if it is malformed, or asks for what is not supported."""
        line = _CRYPTO.fullmatch(value)
        if not line or not (suite := SUITES.get(line[2].upper())) or _UNSUPPORTED.search(line[4]):
            return None
        keys = [_key(suite, text) for text in line[3].split(";") if text]
        if not all(keys) or not 0 < len(keys) <= MOST_KEYS:
            return None
        return cls(
            line[1], line[2].upper(), tuple(filter(None, keys)), "UNENCRYPTED_SRTCP" in line[4].upper()
        )

    def answer(self, secret: bytes) -> str:
        """An answer must have a key of its own, although nothing is ever sent with it."""
        inline = base64.b64encode(secret[: SUITES[self.name].key_bytes]).decode()
        return f"{self.tag} {self.name} inline:{inline}" + " UNENCRYPTED_SRTCP" * self.clear_rtcp


def new_secret() -> bytes:
    return secrets.token_bytes(max(suite.key_bytes for suite in SUITES.values()))


def _key(suite: Suite, text: str) -> Key | None:
    if found := _KEY.fullmatch(text):
        with suppress(ValueError, OverflowError):
            secret = base64.b64decode(found[1] + "==")
            identifier = int(found[2] or 0).to_bytes(int(found[3] or 0), "big")
            return Key(suite, secret, identifier) if len(secret) == suite.key_bytes else None
    return None


class Decrypter:
    """One stream's, through every change of key."""

    def __init__(self) -> None:
        self.failures = 0
        """Consecutive packets that no key fitted."""
        self._keys: tuple[Key, ...] = ()
        self._sessions: dict[Key, pylibsrtp.Session] = {}
        self._proven: set[Key] = set()
        self._ssrc, self._index = b"", 0  # Of the latest packet: its sequence number and rollover count.

    def rekey(self, keys: tuple[Key, ...]) -> None:
        """The keys before are kept too, since the peer uses them until it has the answer."""
        if keys != self._keys:
            self._sessions = {key: self._sessions.get(key) or _session(key) for key in (*keys, *self._keys)}
            self._proven &= self._sessions.keys()
            self._keys, self.failures = keys, 0

    def decrypt(self, packet: bytes) -> bytes | None:
        for key in self._sessions:
            # pylibsrtp knows no master key identifiers. They are not authenticated, so one can be cut out.
            end = len(packet) - key.suite.tag_bytes
            start = end - len(key.identifier)
            if packet[start:end] == key.identifier and (
                clear := self._open(key, packet[:start] + packet[end:])
            ):
                self.failures = 0
                self._proven.add(key)
                self._follow(clear)
                return clear
        self.failures += 1
        return None

    def _open(self, key: Key, packet: bytes) -> bytes | None:
        with suppress(pylibsrtp.Error, ValueError):
            return self._sessions[key].unprotect(packet)
        # Some senders count rollovers afresh with a new key, and some count on, as RFC 3711 3.3.1 says.
        if key not in self._proven and self._index > 0xFFFF and self.failures < MOST_KEYS:
            with suppress(pylibsrtp.Error, ValueError):
                clear = (session := self._caught_up(key)).unprotect(packet)
                self._sessions[key] = session
                return clear
        return None

    def _caught_up(self, key: Key) -> pylibsrtp.Session:
        """pylibsrtp cannot be told the rollover count, so it is shown empty packets that lead up to it."""
        sender, receiver = _session(key, Policy.SSRC_ANY_OUTBOUND), _session(key)
        for index in range(self._index % _STRIDE, self._index + 1, _STRIDE):
            receiver.unprotect(sender.protect(struct.pack("!HHI", 0x8000, index & 0xFFFF, 0) + self._ssrc))
        return receiver

    def _follow(self, packet: bytes) -> None:
        sequence = packet[2] << 8 | packet[3]
        if packet[8:12] != self._ssrc:
            self._ssrc, self._index = packet[8:12], sequence
        elif (step := sequence - self._index & 0xFFFF) < 0x8000:
            self._index += step


def _session(key: Key, direction: int = Policy.SSRC_ANY_INBOUND) -> pylibsrtp.Session:
    return pylibsrtp.Session(Policy(key.secret, direction, srtp_profile=key.suite.profile))
