"""What Ringtrue can ask of a PBX, whatever its make."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

from agent.events.types import LegEvent

CHANNEL_ID = re.compile(r"\w[\w.@:-]*", re.ASCII)
"""Only such an id from an event is written into a command."""
VERDICT, CALLEE_VERDICT = "RINGTRUE_VERDICT", "RINGTRUE_CALLEE_VERDICT"
WARN = "RINGTRUE_WARN"
"""A dialplan sets this to `no` on a channel that must never be warned."""
MOST_CHANNELS = 100
"""How many are looked at in search of one call's phones."""


@dataclass(frozen=True)
class PbxChannel:
    id: str
    variables: Mapping[str, str]
    peers: tuple[str, ...] = ()
    """The channels that it is bridged to."""
    other_half: str | None = None
    """Where the call goes on, if this is half of a Local or loopback pair and so no phone."""
    began_call: bool = False
    """Whether it is known to be the channel on which the call came in."""


class Control(ABC):
    """A connection that has logged in. A channel that has gone is no failure. Other errors raise Refused."""

    @abstractmethod
    def ping(self) -> None: ...

    @abstractmethod
    def channels_of(self, event: LegEvent) -> list[str]:
        """The ids of the channels that an event is about. The first is the one that began the call."""

    @abstractmethod
    def channel(self, id: str) -> PbxChannel | None: ...

    @abstractmethod
    def set(self, channel: PbxChannel, variables: Mapping[str, str]) -> None: ...

    @abstractmethod
    def display(self, phone: PbxChannel, text: str) -> None:
        """Show the text in place of the other party's name. A phone that has it already is sent nothing."""

    @abstractmethod
    def beep(self, phone: PbxChannel) -> None: ...

    def phones(self, speaker: PbxChannel) -> list[PbxChannel]:
        """Who is listening to the speaker now, and may be warned."""
        phones, seen, waiting = [], {speaker.id}, list(speaker.peers)
        for _ in range(MOST_CHANNELS):
            if not waiting:
                break
            if not (peer := self.channel(waiting.pop(0))) or peer.id in seen:
                continue
            seen.add(peer.id)
            if peer.variables.get(WARN, "").lower() == "no":
                continue
            if not peer.other_half:
                phones.append(peer)
            elif (half := self.channel(peer.other_half)) and half.id not in seen:
                seen.add(half.id)
                waiting += half.peers
        return phones
