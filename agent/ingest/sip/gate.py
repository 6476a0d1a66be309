"""A PJSIP module that sees each request first, and may answer it in PJSIP's place. It changes none."""

import ctypes
import logging
from collections.abc import Callable
from ctypes import byref, c_int, c_size_t, c_void_p
from typing import Any, NamedTuple

import pjsua2 as pj

from agent.errors import InputError
from agent.ingest.signalling import sipmessage
from agent.ingest.signalling.sipmessage import SipMessage
from agent.ingest.sip.native import Text, endpoint, library

BEFORE_TRANSACTIONS = 8  # PJSIP_MOD_PRIORITY_TRANSPORT_LAYER
FROM_PJ = "_ZN2pj9SipRxData6fromPjER13pjsip_rx_data"
"""pjsua2's own reader of a received message, whose layout differs from build to build."""

log = logging.getLogger(__name__)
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


class Received(NamedTuple):
    message: SipMessage
    peer: str

    @classmethod
    def of(cls, received: Any) -> "Received":
        """From pjsua2's SipRxData."""
        return cls(parsed(received), received.srcAddress.rpartition(":")[0].strip("[]"))


class Reply(NamedTuple):
    status: int
    contact: str = ""
    description: str = ""


def parsed(data: Any) -> SipMessage:
    """From pjsua2's SipRxData or SipTxData."""
    return sipmessage.parse(data.wholeMsg.encode(errors="surrogateescape"))


class RequestHook:
    """It must be kept for as long as PJSIP runs."""

    def __init__(self, judge: Callable[[Received], Reply | None]) -> None:
        """`judge` gives None for a request that PJSIP is to deal with."""
        self._judge = judge
        self._received = pj.SipRxData()
        self._read = library()[FROM_PJ]
        self._module = _Module(
            name=Text.of("ringtrue"),
            id=-1,
            priority=BEFORE_TRANSACTIONS,
            on_rx_request=_OnRequest(self._on_request),
        )
        library().pjsip_endpt_register_module(endpoint(), byref(self._module))

    def _on_request(self, rdata: int) -> bool:
        """Returns whether that is the end of the request. One that can't be judged never gets through."""
        try:
            self._read(c_void_p(int(self._received.this)), c_void_p(rdata))
            request = Received.of(self._received)
            if (answer := self._judge(request)) is None:
                return False
            if request.message.method != "ACK":
                _respond(rdata, answer)
        except InputError:
            pass
        except Exception:
            log.exception("a request could not be judged")
        return True


def _respond(rdata: int, answer: Reply) -> None:
    pool = c_void_p(library().pjsip_endpt_create_pool(endpoint(), b"answer", c_size_t(4000), c_size_t(4000)))
    headers, body = (c_void_p * 2)(), None
    headers[0] = headers[1] = ctypes.addressof(headers)  # An empty pj_list.
    if answer.contact:
        texts = map(byref, map(Text.of, ("Contact", answer.contact)))
        library().pj_list_insert_before(
            headers, c_void_p(library().pjsip_generic_string_hdr_create(pool, *texts))
        )
    if answer.description:
        texts = map(byref, map(Text.of, ("application", "sdp", answer.description)))
        body = c_void_p(library().pjsip_msg_body_create(pool, *texts))
    library().pjsip_endpt_respond_stateless(endpoint(), c_void_p(rdata), answer.status, None, headers, body)
    library().pjsip_endpt_release_pool(endpoint(), pool)
