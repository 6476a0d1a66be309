"""The wire format that Asterisk's AMI and FreeSWITCH's event socket share: blocks of headers."""

from io import BufferedIOBase

LINE_BYTES = 8192
BLOCK_LINES = 1000
BODY_BYTES = 1_000_000

Block = dict[str, str]


class Conversation:
    def __init__(self, stream: BufferedIOBase) -> None:
        self._stream = stream

    def say(self, *lines: str) -> None:
        self._stream.write("\r\n".join([*lines, "", ""]).encode())
        self._stream.flush()

    def block(self) -> Block:
        """The next headers. AMI's repeated `Variable: NAME=value` is filed under NAME."""
        headers: Block = {}
        for _ in range(BLOCK_LINES):
            if not (line := self._stream.readline(LINE_BYTES)):
                raise ConnectionError("the PBX closed the connection")
            if line.strip():
                key, _, value = line.decode(errors="replace").partition(":")
                if key == "Variable":
                    key, _, value = value.partition("=")
                headers[key.strip()] = value.strip()
            elif headers:
                return headers
        raise ConnectionError("the answer is not that of a PBX")

    def body(self, headers: Block) -> str:
        """What follows a block that has a Content-Length."""
        length = headers.get("Content-Length", "0")
        if not (length.isdecimal() and len(length) < 10 and int(length) <= BODY_BYTES):
            raise ConnectionError(f"the PBX's answer must have at most {BODY_BYTES:,} bytes")
        if len(body := self._stream.read(int(length))) < int(length):
            raise ConnectionError("the PBX closed the connection")
        return body.decode(errors="replace").strip()
