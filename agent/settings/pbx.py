"""The settings of the [asterisk] and [freeswitch] tables, and the text that a phone can be sent."""

import re
from dataclasses import dataclass, field

from agent.addresses import Address

TEXT_CHARACTERS = 40
SYNTAX = re.compile(r"""["'\\|;<>${}^]""")
"""These mean something in a SIP header, a dialplan or one of FreeSWITCH's commands."""


def plain(text: str) -> str:
    """The text as it can safely be written into a command, and from there into a SIP header."""
    text = SYNTAX.sub(" ", text.replace("'", "\N{RIGHT SINGLE QUOTATION MARK}"))
    words = "".join(each if each.isprintable() else " " for each in text).split()
    return " ".join(words)[:TEXT_CHARACTERS].rstrip()


@dataclass(frozen=True, kw_only=True)
class PbxSettings:
    address: str
    password: str = field(repr=False)
    display: bool = False
    tone: bool = False
    spoof_text: str = "Possible fake voice"
    impersonation_text: str = "May not be {name}"

    def __post_init__(self) -> None:
        try:
            Address.parse(self.address)
        except ValueError:
            raise ValueError(f"address must be an IP address and a port, not {self.address!r}") from None
        for key, text in vars(self).items():
            if isinstance(text, str) and not text.isprintable():
                raise ValueError(f"{key} must not hold control characters")
        _check_text("spoof_text", self.spoof_text)
        _check_text("impersonation_text", self.impersonation_text.replace("{name}", "n"))


def _check_text(key: str, text: str) -> None:
    if not 0 < len(text.strip()) <= TEXT_CHARACTERS:
        raise ValueError(f"{key} must have from 1 to {TEXT_CHARACTERS} characters")
    if found := SYNTAX.search(text.replace("'", "")):
        raise ValueError(f"{key} must not hold {found[0]}, which a phone cannot be sent")


@dataclass(frozen=True, kw_only=True)
class AsteriskSettings(PbxSettings):
    """The [asterisk] table."""

    address: str = "127.0.0.1:5038"
    username: str = "ringtrue"


@dataclass(frozen=True, kw_only=True)
class FreeSwitchSettings(PbxSettings):
    """The [freeswitch] table."""

    address: str = "127.0.0.1:8021"
