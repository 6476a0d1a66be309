"""SIP messages (RFC 3261), read as leniently as real equipment writes them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from urllib.parse import unquote

from agent.errors import InputError

LONGEST_BYTES = 262144
DEEPEST_MULTIPART = 4

START_LINE = re.compile(
    rb"^(?:SIP/2\.0 (?P<status>[1-6][0-9][0-9])(?: [^\r\n]{0,512})?"
    rb"|(?P<method>[A-Z]{3,16}) \S{1,2048} SIP/2\.0)\r?\n",
    re.MULTILINE,
)
_BLANK_LINE = re.compile(rb"\n\r?\n")
_LIST_ITEM = re.compile(r'(?:"(?:[^"\\]|\\.)*"?|<[^>]*>?|[^,"<])+')
_COMPACT = {
    "c": "content-type",
    "e": "content-encoding",
    "f": "from",
    "i": "call-id",
    "k": "supported",
    "l": "content-length",
    "m": "contact",
    "s": "subject",
    "t": "to",
    "v": "via",
    "x": "session-expires",
}


@dataclass(frozen=True)
class Part:
    """Headers and a body: a message, or one MIME part of it."""

    headers: dict[str, list[str]]
    """By full name, in lower case."""
    body: bytes

    def header(self, name: str) -> str:
        """The first value of a header, or "" if there is none."""
        return self.headers.get(name.lower(), [""])[0]

    def values(self, name: str) -> list[str]:
        """Every value of a header that holds a list, whether on one line or on several."""
        lines = self.headers.get(name.lower(), [])
        return [value for line in lines for item in _LIST_ITEM.findall(line) if (value := item.strip())]

    @property
    def content_type(self) -> str:
        """In lower case, without parameters."""
        return self.header("content-type").partition(";")[0].strip().lower()

    def parts(self, depth: int = 0) -> Iterator["Part"]:
        """The bodies that it carries: its own, or those within a multipart one."""
        if not self.content_type.startswith("multipart/"):
            yield from [self] if self.body else []
            return
        boundary = re.search(r'boundary\s*=\s*(?:"([^"]+)"|([^;\s]+))', self.header("content-type"), re.I)
        if not boundary:
            raise InputError("a multipart Content-Type names no boundary")
        if depth == DEEPEST_MULTIPART:
            raise InputError(f"multipart bodies are nested more than {DEEPEST_MULTIPART} deep")
        for piece in (b"\n" + self.body).split(b"\n--" + (boundary[1] or boundary[2]).encode())[1:]:
            if piece.startswith(b"--"):
                return
            yield from Part(*_split(piece.removesuffix(b"\r"))).parts(depth + 1)


@dataclass(frozen=True)
class SipMessage(Part):
    method: str
    """A request's method, or that of the request which a response answers."""
    status: int | None
    """None in a request."""

    @property
    def call_id(self) -> str:
        return self.header("call-id")

    @property
    def sequence(self) -> int | None:
        """The number in its CSeq."""
        number = re.match(r"[0-9]{1,10}\b", self.header("cseq"))
        return int(number[0]) if number else None

    @property
    def siprec(self) -> bool:
        """Whether its headers announce a recording session (RFC 7866)."""
        required = ",".join(self.headers.get("require", [])).lower()
        return "siprec" in required or "+sip.src" in self.header("contact").lower()

    def descriptions(self) -> list[bytes]:
        """Its bodies of SDP."""
        return [part.body for part in self.parts() if part.content_type == "application/sdp"]

    def metadata(self) -> list[bytes]:
        """Its bodies of SIPREC metadata."""
        return [
            part.body
            for part in self.parts()
            if part.content_type != "application/sdp"
            and ("metadata" in part.content_type or "recording-session" in part.header("content-disposition"))
        ]


@dataclass(frozen=True)
class Party:
    """A From or To header."""

    user: str
    """The number or user name, or the host where the URI has neither."""
    tag: str

    @classmethod
    def parse(cls, value: str) -> "Party":
        uri, parameters = split_address(value)
        user = re.split("[@;?]", uri.split(":", 1)[-1], maxsplit=1)[0]
        tag = parameter(f";{parameters}", "tag")
        return cls(unquote(user.partition(":")[0] if "@" in uri else user), tag or "")


def split_address(value: str) -> tuple[str, str]:
    """The URI in a From, To, Contact or Route header, and the header's own parameters."""
    value = re.sub(r'^\s*"(?:[^"\\]|\\.)*"', "", value)  # A display name may hold anything.
    uri, _, parameters = value.partition("<")[2].partition(">") if "<" in value else value.partition(";")
    return uri.strip(), parameters


def parameter(text: str, name: str) -> str | None:
    """The value of `;name=value`. It is "" for a bare `;name`, and None if there is neither."""
    found = re.search(rf";\s*{name}\s*(?:=\s*([^;\s]*)|(?=;|$))", text, re.I)
    return found and (found[1] or "")


def compose(first_line: str, headers: Iterable[str], body: str = "") -> bytes:
    """A message. A body is SDP unless `headers` gives its type. A peer's text cannot start a line."""
    lines = [first_line, *headers]
    if body and not any(line.lower().startswith(("content-type:", "c:")) for line in lines):
        lines.append("Content-Type: application/sdp")
    lines.append(f"Content-Length: {len(body.encode())}")
    return "\r\n".join([*(re.sub("[\r\n]", " ", line) for line in lines), "", body]).encode()


def parse(data: bytes) -> SipMessage:
    """One whole message. A Content-Length that promises more than there is does not spoil the rest."""
    if len(data) > LONGEST_BYTES:
        raise InputError(f"a SIP message is over the limit of {LONGEST_BYTES} bytes")
    data = data.lstrip(b"\r\n")
    start = START_LINE.match(data)
    if not start:
        raise InputError("a SIP message lacks its request or status line")
    headers, body = _split(data)
    body = body[: _content_length(headers)]
    if start["method"]:
        return SipMessage(headers, body, start["method"].decode(), None)
    cseq = headers.get("cseq", [""])[0].split()
    return SipMessage(headers, body, cseq[-1].upper() if cseq else "", int(start["status"]))


class Framer:
    """Cuts a TCP stream into messages. It skips keep-alives, and finds its place again after a gap."""

    def __init__(self) -> None:
        self.oversized = 0
        """How many messages were skipped for being over the limit."""
        self._buffer = bytearray()
        self._searched = 0
        self._length: int | None = None

    @property
    def buffered(self) -> int:
        return len(self._buffer)

    def feed(self, data: bytes) -> Iterator[bytes]:
        self._buffer += data
        while self._find_head() and self._length and len(self._buffer) >= self._length:
            message = bytes(self._buffer[: self._length])
            self._drop(self._length)
            yield message

    def _find_head(self) -> bool:
        while self._length is None:
            end = _BLANK_LINE.search(self._buffer, self._searched)
            if not end:
                self._searched = max(0, len(self._buffer) - 2)
                if len(self._buffer) > LONGEST_BYTES:
                    self.oversized += 1
                    self._drop(len(self._buffer))
                return False
            head = bytes(self._buffer[: end.end()])
            start = START_LINE.search(head)
            body = _content_length(_split(head[start.start() :])[0]) if start else None
            if start and len(head) + (body or 0) <= LONGEST_BYTES:
                self._drop(start.start())
                self._length = len(head) - start.start() + (body or 0)
            else:
                self.oversized += bool(start)
                self._drop(len(head))
        return True

    def _drop(self, size: int) -> None:
        del self._buffer[:size]
        self._searched, self._length = 0, None


def _split(data: bytes) -> tuple[dict[str, list[str]], bytes]:
    """The headers that follow the first line, and the body."""
    head, *body = _BLANK_LINE.split(data, maxsplit=1)
    headers: dict[str, list[str]] = {}
    for line in re.sub(rb"\r?\n[ \t]+", b" ", head).split(b"\n")[1:]:
        name, colon, value = line.decode(errors="replace").partition(":")
        if colon:
            name = name.strip().lower()
            headers.setdefault(_COMPACT.get(name, name), []).append(value.strip())
    return headers, b"".join(body)


def _content_length(headers: dict[str, list[str]]) -> int | None:
    length = headers.get("content-length", [""])[0]
    return int(length) if re.fullmatch("[0-9]{1,12}", length) else None
