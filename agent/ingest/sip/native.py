"""The few C functions of PJSIP that pjsua2 doesn't wrap. Their signatures are the same from 2.15 to 2.17."""

import ctypes
import importlib
import sys
from collections.abc import Callable
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_ssize_t, c_uint, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import Any

SUPPORTED_HEADER = 36  # PJSIP_H_SUPPORTED
AUDIO = 1  # PJMEDIA_FRAME_TYPE_AUDIO, and PJMEDIA_TYPE_AUDIO
ENCODING, DECODING = 1, 2  # pjmedia_dir
MAX_SDP_BYTES = 65536
MAX_FRAME_BYTES = 2 * 2 * 48 * 120


class Text(ctypes.Structure):  # pj_str_t
    _fields_ = (("ptr", c_char_p), ("slen", c_ssize_t))


class _Frame(ctypes.Structure):  # pjmedia_frame
    _fields_ = (
        ("type", c_int),
        ("buf", c_void_p),
        ("size", c_size_t),
        ("timestamp", c_uint64),
        ("bit_info", c_uint32),
    )


class _Transport(ctypes.Structure):
    """pjmedia_transport, as far as its table of operations."""

    _fields_ = (("name", ctypes.c_char * 32), ("type", c_int), ("op", POINTER(c_void_p)))


_Receiver = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_ssize_t)
_Address = ctypes.c_uint32 * 7  # pj_sockaddr


class _Attachment(ctypes.Structure):  # pjmedia_transport_attach_param
    _fields_ = (
        ("stream", c_void_p),
        ("media_type", c_int),
        ("rem_addr", _Address),
        ("rem_rtcp", _Address),
        ("addr_len", c_uint),
        ("user_data", c_void_p),
        ("rtp_cb", _Receiver),
        ("later_fields", c_void_p * 8),
    )


_ATTACH2 = 12  # Its place in pjmedia_transport_op.
_Attach = ctypes.CFUNCTYPE(c_int, c_void_p, POINTER(_Attachment))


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
        "pjsip_rx_data_get_info",
        "pjsip_multipart_parse",
    ):
        getattr(loaded, name).restype = c_void_p
    loaded.pjmedia_stream_get_transport.restype = POINTER(_Transport)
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


def keep_g722_level() -> None:
    """By default PJSIP plays G.722 twice as loud as it was sent, until that first clips."""
    if hasattr(library(), "pjmedia_codec_g722_set_pcm_shift"):
        library().pjmedia_codec_g722_set_pcm_shift(1)


def zeroed(choice: Any) -> Any:
    """The first value of an enum, given another. pjsua2 2.15 wraps some as pointers, and names no values."""
    if isinstance(choice, int):
        return 0
    choice.disown()
    c_int.from_address(int(choice)).value = 0
    return choice


def call_limit() -> int:
    return int(library().pjsua_call_get_max_count())


def speaks_siprec() -> bool:
    """Whether the build's own SIPREC support has put the option tag among the endpoint's capabilities."""
    return bool(
        library().pjsip_endpt_has_capability(endpoint(), SUPPORTED_HEADER, None, byref(Text(b"siprec", 6)))
    )


def accept_siprec() -> None:
    """Without this, a build that has no SIPREC answers `Require: siprec` with 420."""
    library().pjsip_endpt_add_capability(
        endpoint(), None, SUPPORTED_HEADER, None, 1, byref(Text(b"siprec", 6))
    )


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


class Port:
    """A media port. A stream's own gives decoded audio at the codec's rate, ahead of any resampler."""

    def __init__(self, pointer: int, frame_bytes: int = MAX_FRAME_BYTES) -> None:
        self._pointer = c_void_p(pointer)
        self._buffer = ctypes.create_string_buffer(frame_bytes)
        self._frame = _Frame(buf=ctypes.addressof(self._buffer))
        self._get_frame = library().pjmedia_port_get_frame

    def read(self) -> bytes:
        """The next frame, as 16-bit PCM. Empty while the stream is paused."""
        frame = self._frame
        frame.size = len(self._buffer)
        self._get_frame(self._pointer, byref(frame))
        return ctypes.string_at(self._buffer, frame.size) if frame.type == AUDIO else b""


def pause(stream: int, directions: int) -> None:
    """PJSIP goes on counting the stream's packets, and its RTCP and timestamps stay right."""
    library().pjmedia_stream_pause(c_void_p(stream), directions)


def resume(stream: int, directions: int) -> None:
    library().pjmedia_stream_resume(c_void_p(stream), directions)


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


_receivers: dict[int, Callable[[bytes], None]] = {}


def _receive(stream: int, packet: int, size: int) -> None:
    if size > 0 and stream in _receivers:
        _receivers[stream](ctypes.string_at(packet, size))


_received = _Receiver(_receive)


def divert(stream: int, rtp: bytes, rtcp: bytes, receiver: Callable[[bytes], None]) -> None:
    """Give a stream's incoming RTP, decrypted, to `receiver` in place of PJSIP's decoder.

    `rtp` and `rtcp` are the peer's socket addresses, to which PJSIP goes on sending.
    """
    transport = library().pjmedia_stream_get_transport(c_void_p(stream))
    attachment = _Attachment(
        stream=stream, media_type=AUDIO, addr_len=len(rtp), user_data=stream, rtp_cb=_received
    )
    ctypes.memmove(attachment.rem_addr, rtp, len(rtp))
    ctypes.memmove(attachment.rem_rtcp, rtcp, len(rtcp))
    _receivers[stream] = receiver
    if status := _Attach(transport.contents.op[_ATTACH2])(transport, byref(attachment)):
        raise RuntimeError(f"PJSIP would not hand over a stream's packets (status {status})")


def forget(stream: int) -> None:
    _receivers.pop(stream, None)
