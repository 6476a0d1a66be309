"""A PBX as a destination: one connection, over which verdicts are set and phones are warned."""

import socket
import time
from abc import abstractmethod
from collections.abc import Callable
from contextlib import ExitStack, suppress

from agent.actions.control import CALLEE_VERDICT, VERDICT, Control, PbxChannel
from agent.actions.conversation import Conversation
from agent.actions.warning import Warnings
from agent.addresses import Address
from agent.events.destination import TIMEOUT_S, Destination, Record
from agent.events.severity import is_alert
from agent.events.types import Commit, Defer, Event, Impersonation
from agent.settings import PbxSettings
from agent.settings.pbx import plain

FOLLOW_EVERY_S = 0.25
PING_EVERY_S = 15.0

Told = Commit | Defer | Impersonation
"""The events that a PBX is told of."""


def variables(event: Told, channel: PbxChannel) -> dict[str, str]:
    """What an event changes. The verdict comes last, so a dialplan that sees it sees the rest."""
    verdict = CALLEE_VERDICT if event.direction == "callee" else VERDICT
    prefix = verdict.removesuffix("_VERDICT")
    if isinstance(event, Impersonation):
        return {f"{prefix}_IMPERSONATION": plain(event.sounds_like) or "unknown"}
    if channel.variables.get(verdict) == "spoof":  # Final for the call, whatever its other legs say.
        return {}
    p_spoof = "" if event.p_spoof is None else f"{event.p_spoof:.5f}"
    return {f"{prefix}_P_SPOOF": p_spoof, verdict: event.verdict if isinstance(event, Commit) else "deferred"}


class Pbx(Destination):
    patience_s = 60.0

    def __init__(self, settings: PbxSettings) -> None:
        self._address = Address.parse(settings.address)
        self._warnings = Warnings(settings)
        self._connection = ExitStack()
        self._control: Control | None = None
        self._checked_at = 0.0

    def wants(self, event: Event) -> bool:
        return isinstance(event, Told)

    def send(self, record: Record) -> None:
        if isinstance(event := record.event, Told):
            self._connected(lambda control: self._apply(control, event))

    def check(self) -> None:
        """Keep the connection up, follow the suspect calls, and raise what the PBX refused meanwhile."""
        interval_s = FOLLOW_EVERY_S if self._warnings else PING_EVERY_S
        if not self._control or time.monotonic() - self._checked_at >= interval_s:
            self._connected(self._warnings.follow if self._warnings else lambda control: control.ping())
            self._checked_at = time.monotonic()
        if refusal := self._warnings.refusal:
            self._warnings.refusal = None
            raise refusal

    def try_out(self, record: Record) -> str:
        self.check()
        self.finish()
        return "logged in"

    def finish(self) -> None:
        self._control = None
        with suppress(OSError):  # Closing flushes, which fails if the PBX has gone.
            self._connection.close()

    def _apply(self, control: Control, event: Told) -> None:
        for place, id in enumerate(control.channels_of(event)):
            if channel := control.channel(id):
                if changes := variables(event, channel):
                    control.set(channel, changes)
                if place == 0 and is_alert(event):
                    self._warnings.add(control, channel, event)

    def _connected(self, work: Callable[[Control], None]) -> None:
        """If the PBX has closed the connection since its last use, the work is done at once on a new one."""
        try:
            if self._control:
                with suppress(ConnectionError):
                    return work(self._control)
            work(self._connect())
        except OSError:
            self.finish()
            raise

    def _connect(self) -> Control:
        self.finish()
        peer = self._connection.enter_context(socket.create_connection(self._address, TIMEOUT_S))
        self._control = self._log_in(Conversation(self._connection.enter_context(peer.makefile("rwb"))))
        return self._control

    @abstractmethod
    def _log_in(self, conversation: Conversation) -> Control: ...
