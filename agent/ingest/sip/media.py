"""PJSIP's media, moved on by the worker's ticks. Its own threads would wake for every packet and frame.

PJSIP decodes nothing. Every packet goes to the daemon, which decodes it as it does those of any other source.
"""

import ctypes
import socket
import struct
import time
from ctypes import POINTER, byref, c_int, c_long, c_size_t, c_ssize_t, c_uint, c_uint32, c_uint64, c_void_p

from agent.addresses import Address
from agent.ingest.sip.native import library

BRIDGE_RATE = 8000
BRIDGE_FRAME_MS = 20
MOST_FRAMES = 50
"""Of silence, sent at once to make up for a stall."""
MOST_POLLS = 256
"""Each serves at least 16 sockets."""
MOST_PACKETS = 1000
"""Of one stream at one tick."""
AUDIO = 1  # PJMEDIA_TYPE_AUDIO
ATTACH2 = 12  # Its place in pjmedia_transport_op.


class _PjmediaFrame(ctypes.Structure):  # pjmedia_frame
    _fields_ = (
        ("type", c_int),
        ("buf", c_void_p),
        ("size", c_size_t),
        ("timestamp", c_uint64),
        ("bit_info", c_uint32),
    )


class _PjmediaTransport(ctypes.Structure):
    """pjmedia_transport, as far as its table of operations."""

    _fields_ = (("name", ctypes.c_char * 32), ("type", c_int), ("op", POINTER(c_void_p)))


_Receiver = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_ssize_t)
_Address = c_uint32 * 7  # pj_sockaddr


class _Attachment(ctypes.Structure):  # pjmedia_transport_attach_param
    _fields_ = (
        ("stream", c_void_p),
        ("media_type", c_int),
        ("rem_addr", _Address),
        ("rem_rtcp", _Address),
        ("addr_len", c_uint),
        ("user_data", c_void_p),
        ("rtp_cb", _Receiver),
        ("rtcp_cb", _Receiver),
        ("later_fields", c_void_p * 8),
    )


_IGNORE = _Receiver(lambda *_: None)  # PJSIP calls its RTCP callback without checking that there is one.
_Attach = ctypes.CFUNCTYPE(c_int, c_void_p, POINTER(_Attachment))


class PacketTap:
    """PJSIP must have started, and this must be kept for as long as it runs."""

    def __init__(self) -> None:
        endpoint = c_void_p(library().pjsua_get_pjmedia_endpt())
        library().pjmedia_endpt_stop_threads(endpoint)
        self._sockets = c_void_p(library().pjmedia_endpt_get_ioqueue(endpoint))
        self._no_wait = (c_long * 2)()  # pj_time_val
        self._bridge = c_void_p(library().pjsua_set_no_snd_dev())
        self._buffer = ctypes.create_string_buffer(2 * BRIDGE_RATE * BRIDGE_FRAME_MS // 1000)
        self._frames = _frames_by_now()
        self._receiver = _Receiver(self._keep)
        self._received: dict[int, list[bytes]] = {}

    def divert(self, stream: int, rtp: str, rtcp: str) -> None:
        """Take a stream's incoming RTP from its decoder. PJSIP goes on sending to the two addresses."""
        transport = library().pjmedia_stream_get_transport(c_void_p(stream))
        attachment = _Attachment(
            stream=stream, media_type=AUDIO, user_data=stream, rtp_cb=self._receiver, rtcp_cb=_IGNORE
        )
        for field, address in ((attachment.rem_addr, _sockaddr(rtp)), (attachment.rem_rtcp, _sockaddr(rtcp))):
            ctypes.memmove(field, address, len(address))
            attachment.addr_len = len(address)
        attach = _Attach(_PjmediaTransport.from_address(transport).op[ATTACH2])
        if status := attach(transport, byref(attachment)):
            raise RuntimeError(f"PJSIP would not hand over a stream's packets (status {status})")

    def receive(self) -> dict[int, list[bytes]]:
        """The packets that are waiting, by stream."""
        for _ in range(MOST_POLLS):
            if library().pj_ioqueue_poll(self._sockets, byref(self._no_wait)) <= 0:
                break
        received, self._received = self._received, {}
        return received

    def send(self) -> None:
        """Run the bridge up to now. It sends the streams' silence, and lets go of those that have ended."""
        before, self._frames = self._frames, _frames_by_now()
        for _ in range(min(self._frames - before, MOST_FRAMES)):
            frame = _PjmediaFrame(buf=ctypes.addressof(self._buffer), size=len(self._buffer))
            library().pjmedia_port_get_frame(self._bridge, byref(frame))

    def _keep(self, stream: int, packet: int, size: int) -> None:
        if size > 0 and len(packets := self._received.setdefault(stream, [])) < MOST_PACKETS:
            packets.append(ctypes.string_at(packet, size))


def _frames_by_now() -> int:
    return int(1000 * time.monotonic()) // BRIDGE_FRAME_MS


def _sockaddr(text: str) -> bytes:
    host, _, port = text.rpartition(":")
    address = Address(host.strip("[]"), int(port))
    family, layout = (socket.AF_INET6, ">H4x16s4x") if address.ipv6 else (socket.AF_INET, ">H4s8x")
    packed = socket.inet_pton(family, address.host)
    return struct.pack("=H", family) + struct.pack(layout, address.port, packed)
