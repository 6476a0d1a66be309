"""PJSIP's media, moved on by the worker's ticks. Its own threads would wake for every packet and frame."""

import time
from ctypes import byref, c_long, c_void_p

from agent.ingest.sip import native

BRIDGE_RATE = 8000
BRIDGE_FRAME_MS = 20
MOST_FRAMES = 50
"""Of silence, sent at once to make up for a stall."""
MOST_POLLS = 256
"""Each serves at least 16 sockets."""


class Media:
    """PJSIP must have started."""

    def __init__(self) -> None:
        library = native.library()
        endpoint = c_void_p(library.pjsua_get_pjmedia_endpt())
        library.pjmedia_endpt_stop_threads(endpoint)
        self._sockets = c_void_p(library.pjmedia_endpt_get_ioqueue(endpoint))
        self._no_wait = (c_long * 2)()  # pj_time_val
        self._bridge = native.Port(library.pjsua_set_no_snd_dev(), 2 * BRIDGE_RATE * BRIDGE_FRAME_MS // 1000)
        self._frames = _frames_by_now()

    def receive(self) -> None:
        """Give the streams the packets that are waiting."""
        for _ in range(MOST_POLLS):
            if native.library().pj_ioqueue_poll(self._sockets, byref(self._no_wait)) <= 0:
                return

    def send(self) -> None:
        """Run the bridge up to now. It sends the streams' silence, and lets go of those that have ended."""
        before, self._frames = self._frames, _frames_by_now()
        for _ in range(min(self._frames - before, MOST_FRAMES)):
            self._bridge.read()


def _frames_by_now() -> int:
    return int(1000 * time.monotonic()) // BRIDGE_FRAME_MS
