"""A PJSIP module that sees each request first. It refuses some at no cost, and mends two kinds:

- A multipart body with no closing delimiter, which PJSIP drops whole, SDP and all.
- An UPDATE with only metadata, which RFC 7866 allows and PJSIP takes for a bad offer.

It changes only PJSIP's parsed view. The message's text, from which the metadata is read, stays as it came.
"""

import ctypes
import itertools
from collections.abc import Callable
from contextlib import suppress
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p

from agent.errors import InputError
from agent.ingest.signalling import sipmessage
from agent.ingest.sip.native import Text, endpoint, library

WORD = ctypes.sizeof(c_void_p)
BEFORE_TRANSACTIONS = 8  # PJSIP_MOD_PRIORITY_TRANSPORT_LAYER
ACK = 2  # PJSIP_ACK_METHOD
SDP_ALONE = b"--ringtrue\r\nContent-Type: application/sdp\r\n\r\n%b\r\n--ringtrue--\r\n"


class _Message(ctypes.Structure):  # pjsip_msg
    _fields_ = (
        ("type", c_void_p),
        ("method", c_int),
        ("line", c_void_p * 3),
        ("hdr", c_void_p * 8),
        ("body", c_void_p),
    )


class _Received(ctypes.Structure):  # In pjsip_rx_data: the end of pkt_info, and the start of msg_info.
    _fields_ = (
        ("src_name", ctypes.c_char * 46),
        ("src_port", c_int),
        ("msg_buf", c_void_p),
        ("len", c_int),
        ("msg", ctypes.POINTER(_Message)),
        ("info", c_void_p),
    )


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


class Screen:
    """It must be kept for as long as PJSIP runs."""

    def __init__(self, refusal: Callable[[bytes, str], int | None]) -> None:
        """`refusal` takes a request and its sender's address, and may give a status to refuse it with."""
        self._refusal = refusal
        self._offset: int | None = None
        self._module = _Module(
            name=Text(b"ringtrue", 8),
            id=-1,
            priority=BEFORE_TRANSACTIONS,
            on_rx_request=_OnRequest(self._on_request),
        )
        library().pjsip_endpt_register_module(endpoint(), byref(self._module))

    def _on_request(self, rdata: int) -> bool:
        """Returns whether that is the end of the request."""
        received = self._received(rdata)
        parsed, text = received.msg.contents, ctypes.string_at(received.msg_buf, received.len)
        if status := self._refusal(text, received.src_name.decode()):
            if parsed.method != ACK:
                library().pjsip_endpt_respond_stateless(endpoint(), c_void_p(rdata), status, None, None, None)
            return True
        with suppress(InputError):
            request = sipmessage.parse(text)
            offers = request.descriptions()
            if request.method == "UPDATE" and not offers:
                parsed.body = None
            elif offers and not parsed.body and request.content_type.startswith("multipart/"):
                parsed.body = _multipart(c_void_p.from_address(rdata), SDP_ALONE % offers[0])
        return False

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
