"""Sets channel variables through FreeSWITCH's event socket."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from agent.actions.pbx import CHANNEL_ID, Conversation, Pbx, PbxSettings, variables
from agent.events.destination import Refused


@dataclass(frozen=True, kw_only=True)
class FreeSwitchSettings(PbxSettings):
    """The [freeswitch] table."""

    address: str = "127.0.0.1:8021"


class FreeSwitch(Pbx):
    name = "freeswitch"

    def __init__(self, settings: FreeSwitchSettings) -> None:
        super().__init__(settings)
        self._password = settings.password

    def wants(self, event: Mapping[str, Any]) -> bool:
        """By any other source the id is not FreeSWITCH's, and a caller could name someone else's channel."""
        by_pbx = super().wants(event) and event.get("source") == "websocket"
        return by_pbx and bool(CHANNEL_ID.fullmatch(event["call_id"]))

    def _log_in(self, conversation: Conversation) -> None:
        if (greeting := conversation.block()).get("Content-Type") != "auth/request":
            raise Refused(f"connecting: {greeting.get('body')!r}")
        _command(conversation, "auth", self._password)

    def _set(self, conversation: Conversation, event: Mapping[str, Any]) -> None:
        assignments = ";".join(f"{name}={value}" for name, value in variables(event).items())
        _command(conversation, "api uuid_setvar_multi", f"{event['call_id']} {assignments}")


def _command(conversation: Conversation, command: str, arguments: str) -> None:
    conversation.say(f"{command} {arguments}")
    answer = conversation.block()
    if not (text := answer.get("body") or answer.get("Reply-Text", "")).startswith(("+OK", "-ERR No such")):
        raise Refused(f"{command}: {text!r}")
