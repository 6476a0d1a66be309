"""What stands between a source of audio and whatever consumes its legs.

No call here blocks or raises, so a source never loses audio to a slow or failing consumer.
"""

import secrets
import threading
from typing import Any, Protocol

from agent.events.types import Event
from agent.leg import LegInfo
from agent.media.audio import Audio


class LegSink(Protocol):
    """Takes one direction of one call. After `end`, every call is ignored."""

    @property
    def listening(self) -> bool:
        """False once no more audio is needed, for good. The source may then `skip` it without decoding."""

    def feed(self, audio: Audio) -> None:
        """Hand over the next audio. The source must not change its samples afterwards."""

    def skip(self, seconds: float) -> None:
        """Count audio that arrived and need not be analysed."""

    def abandon(self, reason: str, **fields: Any) -> None:
        """Stop analysing for good, with a `defer` of this reason and these fields. `end` is still due."""

    def end(self, *, packets: int = 0, lost: int = 0) -> None:
        """The leg is over."""


class IgnoredLeg:
    """A `LegSink` that costs nothing and gives no event."""

    listening = False

    def feed(self, audio: Audio) -> None: ...

    def skip(self, seconds: float) -> None: ...

    def abandon(self, reason: str, **fields: Any) -> None: ...

    def end(self, *, packets: int = 0, lost: int = 0) -> None: ...


class OpenLeg(LegSink, Protocol):
    """A source's handle on a leg."""

    def align(self, clock_s: float) -> None:
        """Say when the next audio began, on any clock that the two legs of a pair share.

        Call it before the first audio, and after each gap that is neither fed nor skipped, such as a hold or
        suppressed silence. An error of up to 0.2 s does no harm. Legs that begin together and have no gaps,
        like the channels of a stereo stream, need not call it.
        """


class Opener(Protocol):
    def open(self, info: LegInfo) -> OpenLeg:
        """Start a leg. `info.leg` is unique, and `info.details` has the source and, where they are known,
        caller, callee, direction (`caller` or `callee`: who speaks) and peer.

        The two directions of one call have the same `info.pair`, and are fed from one thread.
        """


class Consumer(Opener, Protocol):
    """What a live source feeds."""

    def report(self, event: Event) -> None:
        """Publish an event that is about no leg, such as a refused call."""


class Source(Protocol):
    """Its constructor takes its settings and claims its sockets, so that a mistake stops the start."""

    def describe(self) -> dict[str, Any]:
        """What the `ready` event says about this source."""

    def run(self, consumer: Consumer, stop: threading.Event) -> None:
        """Serve until `stop` is set, on a thread of its own. Then end every leg and release everything."""


def new_leg_id() -> str:
    return secrets.token_hex(8)
