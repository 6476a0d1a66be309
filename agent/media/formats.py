"""What an RTP payload type stands for."""

from dataclasses import dataclass

_NAMES = "PCMU PCMA G722 G729 GSM iLBC AMR AMR-WB EVS opus speex L16 red CN telephone-event"
_REGISTERED = {name.lower(): name for name in _NAMES.split()} | dict.fromkeys(
    ("g729a", "g729b", "g729ab"), "G729"
)

NOT_AUDIO = ("CN", "telephone-event")
REDUNDANT = "red"
"""RFC 2198: each packet wraps one of another format, with copies of earlier ones."""
UNKNOWN_CODEC = "unknown"


def registered_name(name: str) -> str:
    """An encoding's name as IANA spells it. Peers vary the letter case, and add annexes."""
    return _REGISTERED.get(name.lower(), name)


@dataclass(frozen=True, slots=True)
class Format:
    """SDP's `rtpmap` and `fmtp`."""

    name: str
    clock: int = 8000
    """RTP timestamp units per second, which is not always the sample rate."""
    channels: int = 1
    parameters: str = ""

    def parameter(self, name: str) -> str | None:
        for setting in self.parameters.lower().replace(",", ";").split(";"):
            key, _, value = setting.partition("=")
            if key.strip() == name:
                return value.strip() or "1"
        return None


STATIC_FORMATS = {
    0: Format("PCMU"),
    3: Format("GSM"),
    4: Format("G723"),
    5: Format("DVI4"),
    6: Format("DVI4", 16000),
    7: Format("LPC"),
    8: Format("PCMA"),
    9: Format("G722"),
    10: Format("L16", 44100, 2),
    11: Format("L16", 44100),
    12: Format("QCELP"),
    13: Format("CN"),
    15: Format("G728"),
    18: Format("G729"),
}
"""The telephony payload types that RFC 3551 assigns."""
