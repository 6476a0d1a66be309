"""SDP (RFC 8866), as far as a listener needs it: where each stream goes, and how it is coded."""

import ipaddress
import re
from dataclasses import dataclass, replace

from agent.errors import InputError
from agent.media.formats import NOT_AUDIO, STATIC_FORMATS, Format, registered_name

LONGEST_BYTES = 65536
MOST_STREAMS = 32
DIRECTIONS = ("sendrecv", "sendonly", "recvonly", "inactive")

_MEDIA = re.compile(r"(\S+)\s+([0-9]{1,5})(?:/[0-9]+)?\s+(\S+)(?:\s+(.*))?")
_RTPMAP = re.compile(r"([0-9]{1,3})\s+([^/\s]{1,64})/([0-9]{1,6})(?:/([0-9]{1,2}))?")
_FMTP = re.compile(r"([0-9]{1,3})\s+(.*)")

_Lines = list[tuple[str, str]]
"""A section's fields and attributes, as name and value: ("c", "IN IP4 …") or ("a=label", "1")."""


@dataclass(frozen=True)
class Media:
    """One `m=` section, with what it inherits from the session."""

    kind: str
    port: int
    protocol: str
    address: ipaddress.IPv4Address | ipaddress.IPv6Address | None
    """None where there is no `c=` line, or it names a host."""
    formats: dict[int, Format]
    """By payload type, the most preferred first."""
    direction: str
    label: str | None
    keyed: bool
    """Whether it offers SRTP keys, which under a plain profile the other side may decline."""
    crypto: tuple[str, ...] = ()
    """Its `a=crypto` values (RFC 4568), the most preferred first."""
    listed: tuple[str, ...] = ()
    """The formats on its `m=` line, as written."""
    connection: str = ""
    """Its `c=` line, as written."""

    @property
    def codecs(self) -> list[str]:
        """The most preferred first, without DTMF and comfort noise."""
        return [form.name for form in self.formats.values() if form.name not in NOT_AUDIO]

    @property
    def is_audio(self) -> bool:
        """Whether it is an audio stream that has not been removed or refused."""
        return self.kind == "audio" and self.port != 0

    @property
    def secure(self) -> bool:
        """Whether its profile demands SRTP."""
        return "SAVP" in self.protocol


def parse(body: bytes) -> list[Media]:
    """Every stream, in order. Unknown and malformed attributes are ignored, as phones ignore them."""
    if len(body) > LONGEST_BYTES:
        raise InputError(f"the SDP is over the limit of {LONGEST_BYTES} bytes")
    sections: list[_Lines] = [[]]
    for line in body.splitlines():
        name, _, value = line.decode(errors="replace").strip().partition("=")
        if name == "m":
            sections.append([])
        elif name == "a":
            attribute, _, value = value.partition(":")
            name = f"a={attribute.lower()}"
        sections[-1].append((name, value.strip()))
    session, *streams = sections
    if len(streams) > MOST_STREAMS:
        raise InputError(f"the SDP has more than {MOST_STREAMS} m= lines")
    return [_media(lines, dict(session)) for lines in streams]


def _media(lines: _Lines, session: dict[str, str]) -> Media:
    own = dict(lines)
    match = _MEDIA.fullmatch(own["m"])
    if not match or int(match[2]) > 65535:
        raise InputError(f"the SDP has a malformed m= line: {own['m'][:80]!r}")
    fields = session | own
    directions = [name for level in (own, session) for name in DIRECTIONS if f"a={name}" in level]
    listed = (match[4] or "").split()
    return Media(
        kind=match[1].lower(),
        port=int(match[2]),
        protocol=match[3].upper(),
        address=_address(fields.get("c", "")),
        formats=_formats(listed, lines),
        direction=directions[0] if directions else "sendrecv",
        label=own.get("a=label"),
        keyed="a=crypto" in fields or "a=fingerprint" in fields,
        crypto=tuple(value for name, value in lines if name == "a=crypto"),
        listed=tuple(listed),
        connection=fields.get("c", ""),
    )


def _address(connection: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(connection.split()[2].partition("/")[0].strip("[]"))
    except (IndexError, ValueError):
        return None


def _formats(listed: list[str], lines: _Lines) -> dict[int, Format]:
    known, parameters = dict(STATIC_FORMATS), {}
    for name, value in lines:
        if name == "a=rtpmap" and (match := _RTPMAP.match(value)) and int(match[3]):
            known[int(match[1])] = Format(registered_name(match[2]), int(match[3]), int(match[4] or 1))
        elif name == "a=fmtp" and (match := _FMTP.match(value)):
            parameters[int(match[1])] = match[2]
    numbers = dict.fromkeys(int(word) for word in listed if re.fullmatch("[0-9]{1,3}", word))
    return {n: replace(known[n], parameters=parameters.get(n, "")) for n in numbers if n in known}
