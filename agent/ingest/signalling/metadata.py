"""SIPREC metadata (RFC 7865) as vendors write it: in any namespace, and in the drafts' forms too."""

import re
from dataclasses import dataclass, field
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

MAX_ENTRIES = 64
"""Participants or streams remembered for one session."""

_BARE_AMPERSAND = re.compile(r"&(?!#?\w{1,8};)")  # Some recorders copy display names and URIs in unescaped.


@dataclass
class Metadata:
    """What all of a session's documents have said so far. Parties are addresses of record."""

    call_id: str = ""
    """The recorded call's Call-ID or Session-ID."""
    parties: dict[str, str] = field(default_factory=dict)
    """By participant id, with the caller first."""
    labels: dict[str, str] = field(default_factory=dict)
    """The SDP label of each stream id."""
    senders: dict[str, list[str]] = field(default_factory=dict)
    """The stream ids that each participant id sends."""

    def update(self, document: bytes) -> None:
        """Take in a complete or partial document. One that can't be read tells nothing."""
        text = document.decode(errors="replace").lstrip("\ufeff \t\r\n").rstrip("\0 \t\r\n")
        if "<!DOCTYPE" in text:  # Entities could expand without bound, and no recorder sends them.
            return
        try:
            root = ElementTree.fromstring(_BARE_AMPERSAND.sub("&amp;", text))
        except (ElementTree.ParseError, ValueError):
            return
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2].lower()
        if root.find("participant") is not None and _text(root, "datamode").lower() != "partial":
            self.parties, self.senders = {}, {}
        self.call_id = self.call_id or _call_id(root)
        self._read_parties(root)
        self._read_streams(root)
        for table in (self.parties, self.labels, self.senders):
            for key in list(table)[MAX_ENTRIES:]:
                del table[key]

    def sender(self, label: str) -> str | None:
        """The participant who speaks in a stream. None if that is unknown, or if several are mixed in it."""
        found = [
            party
            for party, streams in self.senders.items()
            if party in self.parties and any(self.labels.get(stream) == label for stream in streams)
        ]
        return found[0] if len(found) == 1 else None

    def _read_parties(self, root: Element) -> None:
        for participant in root.iterfind("participant"):
            key, name = _id(participant, "participant_id"), participant.find("nameid")
            address = ("" if name is None else name.get("aor", "")) or _text(participant, "aor")
            self.parties[key] = address or self.parties.get(key, "")
            if _text(participant, ".//callingparty") == "true":
                self.parties = {key: self.parties[key]} | self.parties

    def _read_streams(self, root: Element) -> None:
        for stream in root.iterfind("stream"):
            if label := _text(stream, "label"):
                self.labels[_id(stream, "stream_id")] = label
        for holder in (*root.iterfind("participant"), *root.iterfind("participantstreamassoc")):
            sent = [(send.text or _text(send, "id")).strip() for send in holder.iterfind("send")]
            if sent or holder.find("recv") is not None:
                self.senders[_id(holder, "participant_id")] = sent
        # Cisco names no sender of an inactive stream, but it writes each stream after its participant.
        order = [element for element in root if element.tag in ("participant", "stream")]
        if not self.senders and [element.tag for element in order] == ["participant", "stream"] * 2:
            for participant, stream in (order[:2], order[2:]):
                self.senders[_id(participant, "participant_id")] = [_id(stream, "stream_id")]


def _call_id(root: Element) -> str:
    for header in root.iter("header"):  # Oracle copies chosen SIP headers into its extension data.
        if header.get("label", "").lower() == "call-id":
            return "".join(header.itertext()).strip()
    return _text(root, ".//callid") or _text(root, ".//sipsessionid")


def _id(element: Element, attribute: str) -> str:
    return (element.get(attribute) or element.get("id", "")).strip()


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()
