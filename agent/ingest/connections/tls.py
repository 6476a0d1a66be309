"""TLS around another session, with no I/O."""

import ssl
from contextlib import suppress
from pathlib import Path

from agent.errors import InputError
from agent.events.tls import load_certificate
from agent.ingest.connections.server import StreamProtocol

RECORD_BYTES = 1 << 14


def server_context(table: str, certificate: Path, key: Path | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    load_certificate(context, table, certificate, key)
    return context


class TlsSession:
    def __init__(self, context: ssl.SSLContext, inner: StreamProtocol) -> None:
        self._inner = inner
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=True)
        self._closed = False

    @property
    def greeted(self) -> bool:
        return self._inner.greeted

    @property
    def heard_s(self) -> float | None:
        return self._inner.heard_s

    @property
    def finished(self) -> bool:
        return self._closed or self._inner.finished

    def receive(self, data: bytes, now: float) -> None:
        self._incoming.write(data)
        records = []
        try:
            while record := self._tls.read(RECORD_BYTES):
                records.append(record)
            self._closed = True
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLError as error:
            raise InputError(
                f"TLS failed ({error.reason}): the peer must use wss:// and trust the certificate"
            ) from None
        finally:
            if records:
                self._inner.receive(b"".join(records), now)

    def output(self, now: float) -> bytes:
        with suppress(ssl.SSLError):  # Reading reports it.
            if data := self._inner.output(now):
                self._tls.write(data)
            if self.finished:
                self._tls.unwrap()
        return self._outgoing.read()

    def close(self) -> None:
        self._inner.close()
