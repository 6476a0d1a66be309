"""What Asterisk's AMI and FreeSWITCH's event socket share: blocks of headers, and the variables to set."""

import json
import re
import socket
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import BufferedRWPair
from typing import Any

from agent.addresses import Address
from agent.events.destination import TIMEOUT_S, Destination, Record

LINE_BYTES = 8192
BLOCK_LINES = 1000
CHANNEL_ID = re.compile(r"\w[\w.@:-]*", re.ASCII)
"""Only such an id is written into a command."""


@dataclass(frozen=True, kw_only=True)
class PbxSettings:
    address: str
    password: str = field(repr=False)

    def __post_init__(self) -> None:
        try:
            Address.parse(self.address)
        except ValueError:
            raise ValueError(f"address must be an IP address and a port, not {self.address!r}") from None
        for key, text in vars(self).items():
            if not text.isprintable():
                raise ValueError(f"{key} must not hold control characters")


class Conversation:
    def __init__(self, stream: BufferedRWPair) -> None:
        self._stream = stream

    def say(self, *lines: str) -> None:
        self._stream.write("\r\n".join([*lines, "", ""]).encode())
        self._stream.flush()

    def block(self) -> dict[str, str]:
        """The next headers, with any `body`. Of a repeated header, the last counts."""
        headers: dict[str, str] = {}
        for _ in range(BLOCK_LINES):
            if not (line := self._stream.readline(LINE_BYTES)):
                raise ConnectionError("the PBX closed the connection")
            if line.strip():
                key, _, value = line.decode(errors="replace").partition(":")
                headers[key] = value.strip()
            elif headers:
                if (length := headers.get("Content-Length", "")).isdecimal() and len(length) < 6:
                    headers["body"] = self._stream.read(int(length)).decode(errors="replace").strip()
                return headers
        raise ConnectionError("the answer is not that of a PBX")


def variables(event: Mapping[str, Any]) -> dict[str, str]:
    """The verdict comes last, so a dialplan that sees it sees the rest. Each party has its own."""
    prefix = "RINGTRUE_CALLEE" if event.get("direction") == "callee" else "RINGTRUE"
    p_spoof = "" if event["p_spoof"] is None else f"{event['p_spoof']:.5f}"
    return {f"{prefix}_P_SPOOF": p_spoof, f"{prefix}_VERDICT": event.get("verdict", "deferred")}


class Pbx(Destination):
    """Logs in for each answer, so there is no connection to go stale."""

    patience_s = 60.0

    def __init__(self, settings: PbxSettings) -> None:
        self._address = Address.parse(settings.address)

    def wants(self, event: Mapping[str, Any]) -> bool:
        return event["event"] in ("commit", "defer")

    def send(self, record: Record) -> None:
        with self.session() as conversation:
            self._set(conversation, json.loads(record.line))

    @contextmanager
    def session(self) -> Iterator[Conversation]:
        with socket.create_connection(self._address, TIMEOUT_S) as peer, peer.makefile("rwb") as stream:
            conversation = Conversation(stream)
            self._log_in(conversation)
            yield conversation

    @abstractmethod
    def _log_in(self, conversation: Conversation) -> None: ...

    @abstractmethod
    def _set(self, conversation: Conversation, event: Mapping[str, Any]) -> None:
        """A call that has ended, or that this PBX never had, is no failure."""
