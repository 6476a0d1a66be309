"""Sets channel variables through the Asterisk Manager Interface."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from agent.actions.pbx import CHANNEL_ID, Conversation, Pbx, PbxSettings, variables
from agent.events.destination import Refused


@dataclass(frozen=True, kw_only=True)
class AsteriskSettings(PbxSettings):
    """The [asterisk] table."""

    address: str = "127.0.0.1:5038"
    username: str = "ringtrue"


class Asterisk(Pbx):
    name = "asterisk"

    def __init__(self, settings: AsteriskSettings) -> None:
        super().__init__(settings)
        self._login = f"Username: {settings.username}", f"Secret: {settings.password}", "Events: off"

    def _log_in(self, conversation: Conversation) -> None:
        _act(conversation, "Login", *self._login)

    def _set(self, conversation: Conversation, event: Mapping[str, Any]) -> None:
        call_id = event["call_id"]
        channels = [call_id] if event.get("source") == "websocket" else _marked(conversation, call_id)
        for channel in filter(CHANNEL_ID.fullmatch, channels):
            for name, value in variables(event).items():
                _act(conversation, "Setvar", f"Channel: {channel}", f"Variable: {name}", f"Value: {value}")
        conversation.say("Action: Logoff")
        conversation.block()


def _marked(conversation: Conversation, call_id: str) -> list[str]:
    """The unique ids of the channels whose RINGTRUE_ID this is."""
    _act(conversation, "Status", "Variables: RINGTRUE_ID")
    found = []
    while (status := conversation.block()).get("Event") != "StatusComplete":
        if status.get("Variable") == f"RINGTRUE_ID={call_id}":
            found.append(status["Uniqueid"])
    return found


def _act(conversation: Conversation, action: str, *headers: str) -> None:
    conversation.say(f"Action: {action}", *headers)
    while "Response" not in (answer := conversation.block()):
        pass
    if answer["Response"] != "Success" and answer.get("Message") != "No such channel":
        raise Refused(f"{action}: {answer.get('Message')!r}")
