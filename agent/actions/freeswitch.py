"""FreeSWITCH, through its event socket."""

import json
import re
from collections.abc import Mapping

from agent.actions.control import CHANNEL_ID, Control, PbxChannel
from agent.actions.conversation import Conversation
from agent.actions.pbx import Pbx, Told
from agent.events.destination import Refused
from agent.events.types import Event, LegEvent
from agent.settings import FreeSwitchSettings

TONE = "tone_stream://%(200,0,700,900)"
NUMBER = re.compile(r"[\w+*#.-]{1,40}", re.ASCII)


class FreeSwitch(Pbx):
    name = "freeswitch"

    def __init__(self, settings: FreeSwitchSettings) -> None:
        super().__init__(settings)
        self._password = settings.password

    def wants(self, event: Event) -> bool:
        """By any other source the id is not FreeSWITCH's, and a caller could name someone else's channel."""
        return isinstance(event, Told) and event.source == "websocket"

    def _log_in(self, conversation: Conversation) -> Control:
        return EventSocket(conversation, self._password)


class EventSocket(Control):
    def __init__(self, conversation: Conversation, password: str) -> None:
        self._conversation = conversation
        if (greeting := conversation.block()).get("Content-Type") != "auth/request":
            raise Refused(f"connecting: {conversation.body(greeting)!r}")
        conversation.say(f"auth {password}")
        if not (reply := conversation.block().get("Reply-Text", "")).startswith("+OK"):
            raise Refused(f"auth: {reply!r}")

    def ping(self) -> None:
        self._api("version", "short")

    def channels_of(self, event: LegEvent) -> list[str]:
        return [event.call_id]

    def channel(self, id: str) -> PbxChannel | None:
        if not CHANNEL_ID.fullmatch(id):
            return None
        if (dump := self._api("uuid_dump", id, "json")).startswith("-ERR No such channel"):
            return None
        try:
            fields = json.loads(dump, strict=False).items()
        except (ValueError, AttributeError, RecursionError):
            raise Refused(f"uuid_dump: {dump[:100]!r}") from None
        variables = {
            name.removeprefix("variable_"): str(value)
            for name, value in fields
            if name.startswith("variable_")
        }
        peers = (variables["bridge_to"],) if "bridge_to" in variables else ()
        return PbxChannel(id, variables, peers, variables.get("other_loopback_leg_uuid"))

    def set(self, channel: PbxChannel, variables: Mapping[str, str]) -> None:
        assignments = ";".join(f"{name}={value}" for name, value in variables.items())
        self._change("uuid_setvar_multi", channel, assignments)

    def display(self, phone: PbxChannel, text: str) -> None:
        """Asked for each time: FreeSWITCH skips a repeat, but silently drops a change made during another."""
        number = phone.variables.get("last_sent_callee_id_number", "")
        self._change("uuid_display", phone, f"{text}|{number if NUMBER.fullmatch(number) else 'anonymous'}")

    def beep(self, phone: PbxChannel) -> None:
        """`mux` mixes the tone into what the phone is sent, and leaves its microphone alone."""
        if any(name.lower() == "displace_hangup_on_error" for name in phone.variables):
            raise Refused("no tone was played, as DISPLACE_HANGUP_ON_ERROR could let a failure end the call")
        self._change("uuid_displace", phone, f"start {TONE} 0 mux")

    def _change(self, command: str, channel: PbxChannel, arguments: str) -> None:
        answer = self._api(command, channel.id, arguments)
        if not answer.startswith("+OK") and self._api("uuid_exists", channel.id) != "false":
            raise Refused(f"{command}: {answer[:100]!r}")

    def _api(self, command: str, *arguments: str) -> str:
        self._conversation.say(" ".join(["api", command, *arguments]))
        answer = self._conversation.block()
        if answer.get("Content-Type") == "command/reply":
            raise Refused(f"{command}: {answer.get('Reply-Text')!r}")
        if answer.get("Content-Type") != "api/response":
            raise ConnectionError("the PBX closed the connection")
        return self._conversation.body(answer)
