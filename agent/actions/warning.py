"""Warns whoever is talking to a suspect, and follows the call as it is answered and transferred."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from agent.actions.control import Control, PbxChannel
from agent.events.destination import Refused
from agent.events.severity import Alert
from agent.events.types import Impersonation
from agent.settings import PbxSettings
from agent.settings.pbx import plain

MOST_CALLS = 1000
TAPS = ("audiosocket", "websocket")
"""These sources hear one channel's own voice."""


@dataclass
class _Suspect:
    text: str
    beeped: set[str] = field(default_factory=set)
    refused: set[str] = field(default_factory=set)
    """The phones that the PBX would not show the text on."""


class Warnings:
    """The calls under suspicion, by the suspect's channel.

    It asks the PBX how each call stands, rather than tracking the PBX's events. So it needs no permission to
    read them, costs nothing while no call is suspect, and has nothing to catch up on after a reconnection.
    """

    def __init__(self, settings: PbxSettings) -> None:
        self._settings = settings
        self._calls: dict[str, _Suspect] = {}
        self.refusal: Refused | None = None
        """The latest, kept here so that one phone's failure does not keep the warning from the rest."""

    def __bool__(self) -> bool:
        return bool(self._calls)

    def add(self, control: Control, speaker: PbxChannel, alert: Alert) -> None:
        """Show the text at once. The tone waits for `follow`."""
        if not (self._settings.display or self._settings.tone) or not _is_the_speaker(speaker, alert):
            return
        call = self._calls.setdefault(speaker.id, _Suspect(plain(self._settings.spoof_text)))
        if isinstance(alert, Impersonation):
            call.text = plain(self._settings.impersonation_text.replace("{name}", alert.sounds_like))
        if len(self._calls) > MOST_CALLS:
            del self._calls[next(iter(self._calls))]
        self._show(control, call, control.phones(speaker))

    def follow(self, control: Control) -> None:
        """A tone can hold the connection for 0.4 s, so each round plays only one, after all the texts."""
        due = []
        for id, call in list(self._calls.items()):
            if speaker := control.channel(id):
                phones = control.phones(speaker)
                self._show(control, call, phones)
                due += [(call, phone) for phone in phones if phone.id not in call.beeped]
            else:
                del self._calls[id]
        if due and self._settings.tone:
            call, phone = due[0]
            call.beeped.add(phone.id)
            self._works(partial(control.beep, phone))

    def _show(self, control: Control, call: _Suspect, phones: list[PbxChannel]) -> None:
        for phone in phones if self._settings.display else ():
            if phone.id not in call.refused and not self._works(partial(control.display, phone, call.text)):
                call.refused.add(phone.id)

    def _works(self, action: Callable[[], None]) -> bool:
        try:
            action()
        except Refused as refusal:
            self.refusal = refusal
            return False
        return True


def _is_the_speaker(channel: PbxChannel, alert: Alert) -> bool:
    """Whether the suspect is surely on this channel. If not, its peer may be the suspect."""
    if alert.source in TAPS:
        return alert.direction != "callee"
    return alert.direction == "caller" and channel.began_call
