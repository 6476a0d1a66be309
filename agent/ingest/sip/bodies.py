"""A PJSIP module that lets through two kinds of request body that PJSIP would fail.

- A multipart body with no closing delimiter, which PJSIP drops whole, SDP and all.
- An UPDATE with only metadata (RFC 7866, section 9.1), which PJSIP takes for a bad offer.

It changes only PJSIP's parsed view. The message's text, from which the metadata is read, stays as it came.
"""

import ctypes
import itertools
from contextlib import suppress
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p

from agent.errors import InputError
from agent.ingest import sipmessage
from agent.ingest.sip.native import Text, library

WORD = ctypes.sizeof(c_void_p)
BEFORE_TRANSACTIONS = 8  # PJSIP_MOD_PRIORITY_TRANSPORT_LAYER
SDP_ALONE = b"--ringtrue\r\nContent-Type: application/sdp\r\n\r\n%b\r\n--ringtrue--\r\n"


class _Message(ctypes.Structure):  # pjsip_msg
    _fields_ = (("type", c_int), ("line", c_void_p * 4), ("hdr", c_void_p * 8), ("body", c_void_p))


class _Received(ctypes.Structure):  # The start of pjsip_rx_data.msg_info.
    _fields_ = (("msg_buf", c_void_p), ("len", c_int), ("msg", ctypes.POINTER(_Message)), ("info", c_void_p))


_OnRequest = ctypes.CFUNCTYPE(c_int, c_void_p)


class _Module(ctypes.Structure):  # pjsip_module
    _fields_ = (
        ("links", c_void_p * 2),
        ("name", Text),
        ("id", c_int),
        ("priority", c_int),
        ("life_cycle", c_void_p * 4),
        ("on_rx_request", _OnRequest),
        ("other_callbacks", c_void_p * 4),
    )


class Repairer:
    """It must be kept for as long as PJSIP runs."""

    def __init__(self) -> None:
        self._offset: int | None = None
        self._module = _Module(
            name=Text(b"ringtrue", 8),
            id=-1,
            priority=BEFORE_TRANSACTIONS,
            on_rx_request=_OnRequest(self._on_request),
        )
        library().pjsip_endpt_register_module(
            c_void_p(library().pjsua_get_pjsip_endpt()), byref(self._module)
        )

    def _on_request(self, rdata: int) -> bool:
        received = self._received(rdata)
        parsed = received.msg.contents
        with suppress(InputError):
            request = sipmessage.parse(ctypes.string_at(received.msg_buf, received.len))
            offer = next(
                (part.body for part in request.parts() if part.content_type == "application/sdp"), None
            )
            if request.method == "UPDATE" and not offer:
                parsed.body = None
            elif offer and not parsed.body and request.content_type.startswith("multipart/"):
                parsed.body = _multipart(c_void_p.from_address(rdata), SDP_ALONE % offer)
        return False  # Not handled: it goes on to PJSIP's own modules.

    def _received(self, rdata: int) -> _Received:
        """Its place depends on the build's buffer sizes, so it is found by the value of its `info` field."""
        if self._offset is None:
            info = library().pjsip_rx_data_get_info(c_void_p(rdata))
            found = next(
                at for at in itertools.count(0, WORD) if c_void_p.from_address(rdata + at).value == info
            )
            self._offset = found - _Received.info.offset
        return _Received.from_address(rdata + self._offset)


def _multipart(pool: c_void_p, text: bytes) -> int | None:
    """Parse a body, in the request's own memory pool."""
    kept, media_type = Text(), (c_void_p * 16)()
    library().pj_strdup_with_null(pool, byref(kept), byref(Text(text, len(text))))
    library().pjsip_media_type_init2(media_type, c_char_p(b"multipart"), c_char_p(b"mixed"))
    buffer = c_void_p.from_buffer(kept)
    body: int | None = library().pjsip_multipart_parse(pool, buffer, c_size_t(len(text)), media_type, 0)
    return body
