"""Asterisk, through its Manager Interface. Every action here needs only the `call` permission."""

import secrets
from collections.abc import Mapping

from agent.actions.control import CALLEE_VERDICT, CHANNEL_ID, VERDICT, WARN, Control, PbxChannel
from agent.actions.conversation import Block, Conversation
from agent.actions.pbx import Pbx
from agent.events.destination import Refused
from agent.events.types import LegEvent
from agent.settings import AsteriskSettings

NAME, NUMBER, NUMBER_PRESENTATION = "CONNECTEDLINE(name)", "CONNECTEDLINE(num)", "CONNECTEDLINE(num-pres)"
NAME_PRESENTATION = "CONNECTEDLINE(name-pres)"
READ = (VERDICT, CALLEE_VERDICT, WARN, "BRIDGEPEER", NAME, NAME_PRESENTATION, NUMBER, NUMBER_PRESENTATION)
UNSET = "(null)"
"""What Status gives for a variable that a channel does not have."""
GONE = ("No such channel", "Channel not found")
CONFERENCE_PARTS = ("CBAnn/", "CBRec/")
"""ConfBridge's announcer and recorder."""
MOST_BLOCKS = 100_000


class Asterisk(Pbx):
    name = "asterisk"

    def __init__(self, settings: AsteriskSettings) -> None:
        super().__init__(settings)
        self._settings = settings

    def _log_in(self, conversation: Conversation) -> Control:
        return Manager(conversation, self._settings)


class Manager(Control):
    def __init__(self, conversation: Conversation, settings: AsteriskSettings) -> None:
        self._conversation = conversation
        self._marked: dict[str, list[str]] = {}
        self._act("Login", Username=settings.username, Secret=settings.password, Events="off")

    def ping(self) -> None:
        self._act("Ping")

    def channels_of(self, event: LegEvent) -> list[str]:
        """Only a WebSocket tap's id is Asterisk's own. Any other is looked for in RINGTRUE_ID."""
        call_id = event.call_id
        if event.source == "websocket":
            return [call_id] if CHANNEL_ID.fullmatch(call_id) else []
        if call_id not in self._marked:
            self._marked = {}
            for status in sorted(self._act("Status", Variables="RINGTRUE_ID"), key=_creation):
                if (mark := status.get("RINGTRUE_ID", "")) not in ("", UNSET):
                    self._marked.setdefault(mark, []).append(status["Uniqueid"])
        return self._marked.get(call_id, [])

    def channel(self, id: str) -> PbxChannel | None:
        """By its unique id or its name."""
        for status in self._act("Status", Channel=id, Variables=",".join(READ)):
            variables = {name: status[name] for name in READ if status.get(name, UNSET) != UNSET}
            peers = variables.get("BRIDGEPEER", "").split(",") if status.get("BridgeID") else []
            peers = [peer for peer in peers if peer and not peer.startswith(CONFERENCE_PARTS)]
            half = _other_half(status["Channel"])
            return PbxChannel(status["Uniqueid"], variables, tuple(peers), half, _began_call(status))
        return None

    def set(self, channel: PbxChannel, variables: Mapping[str, str]) -> None:
        for name, value in variables.items():
            self._act("Setvar", Channel=channel.id, Variable=name, Value=value)

    def display(self, phone: PbxChannel, text: str) -> None:
        """Asterisk tells a phone nothing of a party who has no number or withholds it, as a fraudster may.

        So such a number is replaced, never revealed. The option `i` holds a change back until the next.
        """
        shown = phone.variables
        has_number = shown.get(NUMBER) and shown.get(NUMBER_PRESENTATION, "").startswith("allowed")
        if has_number and shown.get(NAME) == text and shown.get(NAME_PRESENTATION, "").startswith("allowed"):
            return
        anonymous = {"CONNECTEDLINE(num,i)": "anonymous", "CONNECTEDLINE(num-pres,i)": "allowed"}
        changes = {"CONNECTEDLINE(name,i)": text, NAME_PRESENTATION: "allowed"}
        self.set(phone, changes if has_number else anonymous | changes)

    def beep(self, phone: PbxChannel) -> None:
        """An MF tone is plain audio, unlike DTMF. ChanSpy's whisper would need the right to place calls."""
        self._act("PlayMF", Channel=phone.id, Digit="1", Duration="200")

    def _act(self, action: str, **headers: str) -> list[Block]:
        """The items of the answer, if it is a list. Blocks without this action's id are passed over."""
        id = secrets.token_hex(8)
        lines = (f"{key}: {value}" for key, value in headers.items())
        self._conversation.say(f"Action: {action}", f"ActionID: {id}", *lines)
        items = []
        for _ in range(MOST_BLOCKS):
            if (block := self._conversation.block()).get("ActionID") != id:
                continue
            if block.get("Response", "Success") != "Success" and block.get("Message") not in GONE:
                raise Refused(f"{action}: {block.get('Message')!r}")
            if "Uniqueid" in block and "Channel" in block:
                items.append(block)
            elif block.get("EventList") != "start" and ("Response" in block or "EventList" in block):
                return items
        raise ConnectionError(f"the answer to {action} does not end")


def _other_half(name: str) -> str | None:
    if name.startswith("Local/"):
        return name[:-1] + ("2" if name.endswith("1") else "1")
    return None


def _began_call(status: Block) -> bool:
    return status["Uniqueid"] == status.get("Linkedid")


def _creation(status: Block) -> tuple[bool, int]:
    """Channels in the order of their making, since those that a call dials may inherit its mark."""
    seconds = status.get("Seconds", "")
    return not _began_call(status), -int(seconds) if seconds.isdecimal() else 0
