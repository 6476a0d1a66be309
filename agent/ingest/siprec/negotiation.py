"""Offers and answers (RFC 3264) of a party that only receives."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from agent.ingest.signalling.sdp import Media
from agent.ingest.signalling.session import Agreed, Declined
from agent.ingest.siprec.srtp import SUITES, Crypto
from agent.media.codecs import open_decoder
from agent.media.codecs.base import CodecError
from agent.media.formats import NOT_AUDIO, STATIC_FORMATS, UNKNOWN_CODEC, Format

PROFILES = ("RTP/AVP", "RTP/AVPF", "RTP/SAVP", "RTP/SAVPF")
OWN_FORMATS = {number: STATIC_FORMATS[number] for number in (0, 8, 9, 18, 3)} | {
    96: Format("opus", 48000, 2),
    97: Format("AMR-WB", 16000),
    98: Format("AMR-WB", 16000, parameters="octet-align=1"),
    99: Format("AMR"),
    100: Format("AMR", parameters="octet-align=1"),
    101: Format("telephone-event"),
    102: Format("iLBC"),
    103: Format("speex"),
    104: Format("EVS", 16000),
}
"""What a peer that makes no offer is offered, as far as the codecs are installed."""


class Accepted(NamedTuple):
    agreed: Agreed
    crypto: Crypto | None


@lru_cache(256)
def _obstacle(form: Format) -> str:
    """Why a format cannot be received, or nothing."""
    try:
        if form.name not in NOT_AUDIO:
            open_decoder(form)
    except CodecError as error:
        return str(error)
    return ""


def receivable(formats: dict[int, Format]) -> dict[int, Format]:
    """Every one, and not just the best: a recorder passes on whichever the recorded call comes to use."""
    return {number: form for number, form in formats.items() if not _obstacle(form)}


def codecs(formats: dict[int, Format]) -> list[str]:
    return list(
        dict.fromkeys(form.name for form in receivable(formats).values() if form.name not in NOT_AUDIO)
    )


def consider(media: Media) -> Accepted | Declined:
    """What becomes of one of the peer's audio streams."""
    first = next(iter(media.codecs), UNKNOWN_CODEC)
    if not (usable := codecs(media.formats)):
        detail = (
            "; ".join(filter(None, map(_obstacle, media.formats.values()))) or "no known codec was offered"
        )
        return Declined(media.label, first, "codec", detail)
    crypto = next(filter(None, map(Crypto.parse, media.crypto)), None)
    if media.secure and not (crypto and media.protocol in PROFILES):
        return Declined(
            media.label, first, "encrypted", f"SRTP needs SDES keys for one of {', '.join(SUITES)}"
        )
    if media.protocol not in PROFILES:
        return Declined(media.label, first, "codec", f"media over {media.protocol} is not supported")
    return Accepted(Agreed(media.label, usable[0], STATIC_FORMATS | media.formats), crypto)


def receiving(
    port: int, protocol: str, formats: dict[int, Format], label: str | None, active: bool = True
) -> list[str]:
    """The lines of a stream that is offered or accepted."""
    formats = receivable(formats)
    lines = [f"m=audio {port} {protocol} {' '.join(map(str, formats))}"]
    for number, form in formats.items():
        lines.append(
            f"a=rtpmap:{number} {form.name}/{form.clock}" + f"/{form.channels}" * (form.channels > 1)
        )
        lines += [f"a=fmtp:{number} {form.parameters}"] if form.parameters else []
    return [*lines, "a=recvonly" if active else "a=inactive", *([f"a=label:{label}"] if label else [])]


def refusing(media: Media) -> list[str]:
    return [f"m={media.kind} 0 {media.protocol} {next(iter(media.listed), 0)}"]


def description(host: str, session_id: int, version: int, sections: Iterable[list[str]]) -> str:
    where = f"IN {'IP6' if ':' in host else 'IP4'} {host}"
    lines = ["v=0", f"o=ringtrue {session_id} {version} {where}", "s=-", f"c={where}", "t=0 0"]
    return "".join(f"{line}\r\n" for section in (lines, *sections) for line in section)
