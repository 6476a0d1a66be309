"""What a WebSocket peer says about its call: in the URL's query, in JSON, or in Asterisk's MEDIA_START."""

from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl

from agent.errors import InputError
from agent.ingest.connections.feed import SAMPLE_BITS, StreamFormat

LONGEST_FACT = 200
DEEPEST_NESTING = 3
DEFAULT_RATE = 8000

ALIASES = {
    "call_id": ("callid", "uuid", "calluuid", "callsid", "callcontrolid", "channelid", "channel"),
    "caller": ("caller", "from"),
    "callee": ("callee", "to"),
    "direction": ("direction",),
    "rate": ("rate", "samplerate", "samplingrate"),
    "channels": ("channels",),
    "mix": ("mixtype",),
    "format": ("format", "encoding", "contenttype"),
    "token": ("token",),
}
"""The names that each fact goes by, best first, without letter case, underscores or hyphens."""

Facts = dict[str, str]

_DIALPLAN_VARIABLES = ("call_id", "caller", "callee", "direction", "token")
_FORMAT_OBJECTS = ("mediaformat", "audiometadata")
_OBJECTS = (*_FORMAT_OBJECTS, "customparameters", "streamparams", "start", "metadata", "tracks")
"""Where platforms nest their facts. The earlier wins."""

_LINEAR = ("l16", "pcm", "s16le", "pcm16", "pcm_s16le", "linear16", "raw", "raw/slin", "base64")
_BIG_ENDIAN = ("s16be", "pcm_s16be")
_SLIN_RATES = (8000, 12000, 16000, 24000, 32000, 44100, 48000, 96000, 192000)
_FORMATS: dict[str, tuple[str, int | None]] = {
    **dict.fromkeys((*_LINEAR, *_BIG_ENDIAN), ("L16", None)),
    "slin": ("L16", 8000),
    **{f"slin{rate // 1000}": ("L16", rate) for rate in _SLIN_RATES},
    **dict.fromkeys(("ulaw", "mulaw", "pcmu", "g711_ulaw", "basic"), ("PCMU", 8000)),
    **dict.fromkeys(("alaw", "pcma", "g711_alaw"), ("PCMA", 8000)),
    "g722": ("G722", 16000),
    "g729": ("G729", 8000),
    "opus": ("opus", 48000),
}
"""By each name that peers use: the codec, and the rate if the name implies one."""


def from_url(target: str) -> Facts:
    return _facts(dict(parse_qsl(target.partition("?")[2])))


def from_media_start(text: str) -> Facts:
    return _facts({key: value for key, _, value in (word.partition(":") for word in text.split())})


def from_json(fields: Mapping[str, Any]) -> Facts:
    found: Facts = {}
    for name, nested in _objects("", fields, DEEPEST_NESTING):
        found = _facts(nested, of_format=name in _FORMAT_OBJECTS) | found
    if isinstance(variables := fields.get("channel_variables"), dict):
        # Asterisk's own channel_id is that of the spying channel, so the dialplan's variables win.
        found |= _facts({name: variables.get(name) for name in _DIALPLAN_VARIABLES})
    return found


def stream_format(facts: Facts) -> StreamFormat:
    """Raises InputError for one that is not understood, which is never guessed at."""
    name, parameters = _content_type(facts.get("format", "l16"))
    if name not in _FORMATS:
        raise InputError(
            f"the format {name[:40]!r} is not supported: send slin, ulaw, alaw, g722, g729 or opus"
        )
    codec, rate = _FORMATS[name]
    if codec != "G722" and codec in SAMPLE_BITS and (stated := facts.get("rate") or parameters.get("rate")):
        rate = _rate(stated)
    channels = channel_count(facts)
    if channels not in ("1", "2") or (channels == "2" and SAMPLE_BITS.get(codec, 0) < 8):
        raise InputError(f"{channels[:9]} channels of {name} are not supported")
    return StreamFormat(codec, rate or DEFAULT_RATE, int(channels), rate is not None, name in _BIG_ENDIAN)


def channel_count(facts: Facts) -> str:
    stereo = facts.get("mix", "").lower() == "stereo"
    return facts.get("channels") or _content_type(facts.get("format", ""))[1].get(
        "channels", "2" if stereo else "1"
    )


def _content_type(text: str) -> tuple[str, dict[str, str]]:
    """From `slin16`, or `audio/x-l16;rate=16000`."""
    name, *parameters = text.lower().replace(" ", "").replace('"', "").split(";")
    pairs = (parameter.partition("=") for parameter in parameters)
    return name.removeprefix("audio/").removeprefix("x-"), {key: value for key, _, value in pairs}


def _rate(text: str) -> int:
    """From `16000`, or FreeSWITCH's `16k`."""
    digits = text.lower().removesuffix(".0").replace("k", "000")
    if not (digits.isdecimal() and len(digits) < 7 and 8000 <= int(digits) <= 192_000):
        raise InputError(f"the sample rate must be from 8000 to 192000, not {text[:40]!r}")
    return int(digits)


def _objects(name: str, fields: Mapping[str, Any], depth: int) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """An object and the known ones within it. At the top a fact wins, and further in the deepest does."""
    if not name:
        yield name, fields
    given = {_plain(key): value for key, value in fields.items()}
    for inner in _OBJECTS if depth else ():
        value = given.get(inner)
        if isinstance(value := value[0] if isinstance(value, list) and value else value, dict):
            yield from _objects(inner, value, depth - 1)
    if name:
        yield name, fields


def _plain(key: str) -> str:
    return key.lower().replace("_", "").replace("-", "")


def _facts(fields: Mapping[str, Any], *, of_format: bool = False) -> Facts:
    given = {
        _plain(key): str(value).strip()[:LONGEST_FACT]
        for key, value in fields.items()
        if isinstance(value, str | int | float)
    }
    for name in () if of_format else ("encoding", "contenttype"):  # Elsewhere these may be about text.
        text = given.get(name, "")
        if not text.lower().startswith("audio/") and _content_type(text)[0] not in _FORMATS:
            given.pop(name, None)
    return {
        fact: found[0]
        for fact, names in ALIASES.items()
        if (found := [given[n] for n in names if given.get(n)])
    }
