"""The few C functions of PJSIP that pjsua2 doesn't wrap."""

import ctypes
import importlib
import sys
from collections.abc import Callable
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_ssize_t, c_void_p
from functools import cache
from typing import Any

VERSIONS = ((2, 15), (2, 16), (2, 17))
"""Those whose headers the signatures and structures here, in `media` and in `gate` were checked against."""
SUPPORTED_HEADER = 36  # PJSIP_H_SUPPORTED
MAX_SDP_BYTES = 65536


class Text(ctypes.Structure):  # pj_str_t
    _fields_ = (("ptr", c_char_p), ("slen", c_ssize_t))

    @classmethod
    def of(cls, text: str) -> "Text":
        return cls(data := text.encode(), len(data))


@cache
def library() -> ctypes.CDLL:
    """pjsua2's extension module, which has PJSIP linked in or loaded behind it."""
    importlib.import_module("pjsua2").Endpoint  # noqa: B018 - the wheel loads its extension on first use
    extension = next(module for name, module in sys.modules.items() if name.endswith("_pjsua2"))
    loaded = ctypes.CDLL(extension.__file__)
    for name in (
        "pj_log_get_log_func",
        "pjsua_get_pjsip_endpt",
        "pjsua_get_pjmedia_endpt",
        "pjmedia_endpt_get_ioqueue",
        "pjsua_set_no_snd_dev",
        "pjsip_endpt_get_tpmgr",
        "pjmedia_stream_get_transport",
        "pjsip_endpt_create_pool",
        "pjsip_generic_string_hdr_create",
        "pjsip_msg_body_create",
    ):
        getattr(loaded, name).restype = c_void_p
    return loaded


def endpoint() -> c_void_p:
    return c_void_p(library().pjsua_get_pjsip_endpt())


def socket_limit() -> int:
    """PJ_IOQUEUE_MAX_HANDLES, which PJSIP tells only to its log."""
    lines: list[bytes] = []
    writer = ctypes.CFUNCTYPE(None, c_int, c_char_p, c_int)(lambda level, line, size: lines.append(line))
    previous = c_void_p(library().pj_log_get_log_func())
    library().pj_log_set_log_func(writer)
    library().pj_log_set_level(3)
    library().pj_dump_config()
    silence_log()
    library().pj_log_set_log_func(previous)
    limits = [int(line.split()[-1]) for line in lines if b"PJ_IOQUEUE_MAX_HANDLES" in line]
    return limits[0] if limits else sys.maxsize


def silence_log() -> None:
    """pjsua2's own setting takes effect only after its first lines."""
    library().pj_log_set_level(0)


def call_limit() -> int:
    return int(library().pjsua_call_get_max_count())


def speaks_siprec() -> bool:
    """Whether the build's own SIPREC support has put the option tag among the endpoint's capabilities."""
    return bool(
        library().pjsip_endpt_has_capability(endpoint(), SUPPORTED_HEADER, None, byref(Text.of("siprec")))
    )


def accept_siprec() -> None:
    """Without this 2.15 answers `Require: siprec` with 420. Later versions need their own support."""
    library().pjsip_endpt_add_capability(
        endpoint(), None, SUPPORTED_HEADER, None, 1, byref(Text.of("siprec"))
    )


def attach(call: Any) -> None:
    """Have a pjsua2 Call take the callbacks of the new call that has its number."""
    library().pjsua_call_set_user_data(call.getId(), c_void_p(int(call.this)))


def openssl() -> tuple[int, str] | None:
    """The version number and name of the OpenSSL that PJSIP uses, if it uses one."""
    for number, name in (("OpenSSL_version_num", "OpenSSL_version"), ("SSLeay", "SSLeay_version")):
        if hasattr(library(), number):
            describe = library()[name]
            describe.restype = c_char_p
            return library()[number](), describe(0).decode()
    return None


def sdp_text(session: int) -> bytes:
    """pjsua2's own `wholeSdp` is empty for anything over 1,024 bytes, which two streams are."""
    buffer = ctypes.create_string_buffer(MAX_SDP_BYTES)
    size = library().pjmedia_sdp_print(c_void_p(session), buffer, c_size_t(MAX_SDP_BYTES))
    return buffer.raw[: max(size, 0)]


class _Dropped(ctypes.Structure):  # pjsip_tp_dropped_data
    _fields_ = (("tp", c_void_p), ("data", c_void_p), ("len", c_size_t), ("status", c_int))


def on_dropped(report: Callable[[bytes], None]) -> object:
    """Have each message that PJSIP can't read, or has no room for, reported. The result must be kept."""
    callback = ctypes.CFUNCTYPE(None, POINTER(_Dropped))(
        lambda it: report(ctypes.string_at(it[0].data, it[0].len))
    )
    manager = library().pjsip_endpt_get_tpmgr(endpoint())
    library().pjsip_tpmgr_set_drop_data_cb(c_void_p(manager), callback)
    return callback
