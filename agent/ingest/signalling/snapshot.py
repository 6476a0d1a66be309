"""One document of SIPREC metadata (RFC 7865) as vendors write it: in any namespace, or a draft's form."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from agent.errors import InputError

MAX_ENTRIES = 128
"""Of each kind (calls, participants, streams), in one document and in the memory of one session."""

_BARE_AMPERSAND = re.compile(r"&(?!#?\w{1,8};)")  # Some recorders copy display names and URIs in unescaped.


@dataclass(frozen=True)
class Snapshot:
    complete: bool
    """Whether it replaces all that was said before."""
    call_id: str
    """The first Call-ID or Session-ID that it holds anywhere."""
    calls: dict[str, str]
    """The Call-ID or Session-ID of each session id that has not ended."""
    ended_calls: set[str]
    parties: dict[str, str]
    """The address of record of each participant id."""
    callers: set[str]
    """The participants that are marked as calling."""
    presence: dict[tuple[str, str], bool]
    """By participant id and session id (which may be empty): whether the party is in that call, or left."""
    streams: dict[str, tuple[str, str]]
    """The SDP label and the session id of each stream id that has not ended."""
    ended_streams: set[str]
    sends: dict[str, list[str]]
    """The stream ids that each participant id sends."""


def parse(document: bytes) -> Snapshot:
    root = _root(document)
    sessions, parties, streams = (_by_id(root, kind) for kind in ("session", "participant", "stream"))
    mode = _text(root, "datamode").lower()
    # Some recorders do not mark an update as partial. One that has no participants can be nothing else.
    empty = mode == "complete" and root.find("participantstreamassoc") is None
    complete = mode != "partial" and (bool(parties) or empty)
    recorded = _grouped(root.findall("sessionrecordingassoc"))
    ended = {key for (_, key), associations in recorded.items() if _ended(*associations)}
    ended |= {key for key, session in sessions.items() if _ended(session)}
    presence = _grouped([*parties.values(), *root.findall("participantsessionassoc")])
    return Snapshot(
        complete=complete,
        call_id=_call_id([root]),
        calls={key: _call_id(_about(root, key, sessions)) for key in sessions if key not in ended},
        ended_calls=ended,
        parties={key: _address(party) for key, party in parties.items()},
        callers={key for key, party in parties.items() if _text(party, ".//callingparty").lower() == "true"},
        presence={pair: not _ended(*said) for pair, said in presence.items() if pair[1] or _timed(said)},
        streams={
            key: (label, _session_of(stream))
            for key, stream in streams.items()
            if (label := _text(stream, "label")) and not _ended(stream)
        },
        ended_streams={key for key, stream in streams.items() if _ended(stream)},
        sends=_sends(root, complete),
    )


def _root(document: bytes) -> Element:
    text = document.decode(errors="replace").lstrip("\ufeff \t\r\n").rstrip("\0 \t\r\n")
    if "<!DOCTYPE" in text:  # Entities could expand without bound, and no recorder sends them.
        raise InputError("it has a DOCTYPE")
    try:
        root = ElementTree.fromstring(_BARE_AMPERSAND.sub("&amp;", text))
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"it is not XML: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if len(root) > 8 * MAX_ENTRIES:
        raise InputError(f"it has more than {8 * MAX_ENTRIES} elements at its top level")
    if root.tag != "recording" and root.find("participant") is None:
        raise InputError("it has neither a recording element nor a participant")
    return root


def _by_id(root: Element, kind: str) -> dict[str, Element]:
    found = {_id(element, kind): element for element in root.iterfind(kind)}
    if len(found) > MAX_ENTRIES:
        raise InputError(f"it has more than {MAX_ENTRIES} {kind} elements")
    return found


def _grouped(associations: list[Element]) -> dict[tuple[str, str], list[Element]]:
    """By participant and session. A party that leaves and comes back may have an element for each stay."""
    groups: dict[tuple[str, str], list[Element]] = {}
    for each in associations:
        groups.setdefault((_id(each, "participant"), _session_of(each)), []).append(each)
    return groups


def _times(elements: Sequence[Element], *tags: str) -> list[str]:
    found = (time for element in elements for tag in tags for time in element.iterfind(tag))
    return [text for time in found if (text := (time.text or "").strip())]


def _timed(elements: list[Element]) -> bool:
    return bool(_times(elements, "associate-time", "disassociate-time"))


def _ended(*elements: Element) -> bool:
    """One recorder writes all its times in one form, so they compare as text."""
    ends = _times(elements, "disassociate-time", "stop-time")
    starts = _times(elements, "associate-time", "start-time")
    return bool(ends) and max(ends) >= max(starts, default="")


def _address(party: Element) -> str:
    name = party.find("nameid")
    return ("" if name is None else name.get("aor", "").strip()) or _text(party, "aor")


def _sends(root: Element, complete: bool) -> dict[str, list[str]]:
    sends: dict[str, list[str]] = {}
    inline = [party for party in root.iterfind("participant") if {"send", "recv"} & {e.tag for e in party}]
    for holder in (*inline, *root.iterfind("participantstreamassoc")):
        sent = [(send.text or "").strip() or _text(send, "id") for send in holder.iterfind("send")]
        sends.setdefault(_id(holder, "participant"), []).extend([] if _ended(holder) else sent[:MAX_ENTRIES])
    # Cisco names no sender of an inactive stream, but it writes each stream after its participant.
    order = [element for element in root if element.tag in ("participant", "stream")]
    if complete and not any(sends.values()) and [each.tag for each in order] == ["participant", "stream"] * 2:
        return {
            _id(party, "participant"): [_id(stream, "stream")] for party, stream in (order[:2], order[2:])
        }
    return sends


def _about(root: Element, key: str, sessions: dict[str, Element]) -> list[Element]:
    """The elements in which one session's Call-ID may stand."""
    if len(sessions) == 1:
        return [root]
    group = _text(sessions[key], "group-ref")
    groups = [each for each in root.iterfind("group") if _id(each, "group") == group]
    parties = [each for each in root.iterfind("participant") if _session_of(each) == key]
    return [sessions[key], *groups, *parties]


def _call_id(scopes: list[Element]) -> str:
    """Oracle copies chosen SIP headers into its extension data, and Ribbon has an element of its own."""
    headers = (each for scope in scopes for each in scope.iter("header"))
    found = [each for each in headers if each.get("label", "").lower() == "call-id"]
    found += [each for tag in ("callid", "sipsessionid") for scope in scopes for each in scope.iter(tag)]
    texts = ("".join(part.text or "" for part in (each, *each)) for each in found)
    return "".join(next(filter(str.strip, texts), "").split())


def _id(element: Element, kind: str) -> str:
    return (element.get(f"{kind}_id") or element.get(kind) or element.get("id", "")).strip()


def _session_of(element: Element) -> str:
    return (element.get("session_id") or element.get("session", "")).strip()


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()
