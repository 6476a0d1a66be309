"""One incoming call or recording session, inside a worker. Each of its audio streams is a leg."""

import functools
import logging
import re
import time
from collections.abc import Callable, Container
from contextlib import suppress
from typing import Any, ParamSpec

import pjsua2 as pj

from agent.errors import InputError
from agent.ingest.signalling import sdp, sipmessage
from agent.ingest.sip import native
from agent.ingest.sip.identity import Identity
from agent.ingest.sip.messages import Closed, Key, Opened, Send
from agent.ingest.sip.stream import Stream
from agent.media.formats import STATIC_FORMATS, UNKNOWN_CODEC

GONE = (408, 481, 503)
"""The answers to a probe that mean that the call is over: none at all, no such call, and no connection."""

log = logging.getLogger(__name__)
Arguments = ParamSpec("Arguments")


def callback(method: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """An exception that went back into PJSIP would abort the process, and every other call with it."""

    @functools.wraps(method)
    def guarded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        try:
            method(*args, **kwargs)
        except Exception as error:
            log.exception(
                "%s failed: %s", method.__name__, error.info() if isinstance(error, pj.Error) else error
            )

    return guarded


def as_bytes(text: str) -> bytes:
    """The bytes that pjsua2 made this text from."""
    return text.encode(errors="surrogateescape")


class Call(pj.Call):
    def __init__(self, account: Any, call_id: int, serial: int, identity: Identity, send: Send) -> None:
        super().__init__(account, call_id)
        self._serial = serial
        self._identity = identity
        self._send = send
        self._own_media: list[sdp.Media] = []
        self._streams: dict[int, Stream] = {}
        self._legs: dict[int, dict[str, str]] = {}  # The details that each was opened with.
        self._declined: set[int] = set()
        self._probed = time.monotonic()
        self._peer_is_gone = False
        self.over = False

    def accept(self) -> None:
        answer = pj.CallOpParam(True)
        answer.statusCode = 200
        self._take_every_stream(answer.opt, self._identity.offer)
        self.answer(answer)

    def end(self) -> None:
        """Send BYE. For SIPREC that ends the recording, and not the recorded call."""
        with suppress(pj.Error):  # It may be over already.
            self.hangup(pj.CallOpParam())
        self.finish()

    def finish(self) -> None:
        """End the legs. After this the call's number in PJSIP may be another's, and must not be used."""
        self.over = True
        for stream in self._streams.values():
            stream.close()
        for index in self._legs:
            self._send(Closed((self._serial, index)))
        self._streams, self._legs = {}, {}

    @property
    def resting(self) -> bool:
        return all(stream.resting for stream in self._streams.values())

    @callback
    def tick(self, probe_s: float, resting: Container[Key]) -> None:
        for index in self._streams.keys() & self._legs.keys():
            self._streams[index].tick(rest=(self._serial, index) in resting)
        heard = max([self._probed, *(stream.heard for stream in self._streams.values())])
        gone, self._peer_is_gone = self._peer_is_gone, False
        if gone and heard == self._probed:  # Media since the probe outweighs its failure.
            self.end()
        elif time.monotonic() - heard > probe_s:
            self._probed = time.monotonic()  # Silence alone proves nothing: the call may be on hold.
            probe = pj.CallSendRequestParam()
            probe.method = "OPTIONS"
            try:
                self.sendRequest(probe)
            except pj.Error:
                self.end()

    @callback
    def onCallState(self, _: Any) -> None:
        if self.getInfo().state == pj.PJSIP_INV_STATE_DISCONNECTED:
            self.finish()

    @callback
    def onCallTsxState(self, change: Any) -> None:
        state = change.e.body.tsxState
        if state.tsx.role == pj.PJSIP_ROLE_UAC:
            self._peer_is_gone |= state.tsx.method == "OPTIONS" and state.tsx.statusCode in GONE
        elif state.type == pj.PJSIP_EVENT_RX_MSG and state.tsx.method == "UPDATE":
            self._update(state.src.rdata)

    @callback
    def onCallRxReinvite(self, reinvite: Any) -> None:
        self._update(reinvite.rdata)

    @callback
    def onCallRxOffer(self, offer: Any) -> None:
        self._identity.offer = sdp.parse(native.sdp_text(int(offer.offer.pjSdpSession)))
        self._take_every_stream(offer.opt, self._identity.offer)

    @callback
    def onCallTransferRequest(self, request: Any) -> None:
        request.statusCode = 403  # By default PJSIP would call whatever address a REFER names.

    @callback
    def onCallReplaceRequest(self, request: Any) -> None:
        request.statusCode = 403

    @callback
    def onCallSdpCreated(self, created: Any) -> None:
        """RFC 7866 wants each stream's label in the answer, and only native SIPREC puts it there."""
        text = native.sdp_text(int(created.sdp.pjSdpSession))
        self._own_media = sdp.parse(text)
        session, *sections = re.split(r"(?m)^(?=m=)", text.decode(errors="replace"))
        for index, offered in enumerate(self._identity.offer[: len(sections)]):
            if offered.label and offered.label.isprintable() and "\na=label:" not in sections[index]:
                sections[index] += f"a=label:{offered.label}\r\n"
        created.sdp.wholeSdp = session + "".join(sections)

    @callback
    def onStreamCreated(self, created: Any) -> None:
        index = created.streamIdx
        formats = dict(STATIC_FORMATS)
        for media in (*self._own_media[index : index + 1], *self._identity.offer[index : index + 1]):
            formats |= media.formats
        self._streams[index] = Stream(self, (self._serial, index), created, formats, self._send)

    @callback
    def onStreamDestroyed(self, destroyed: Any) -> None:
        if stream := self._streams.pop(destroyed.streamIdx, None):
            stream.close()
            if destroyed.streamIdx in self._legs:
                stream.collect()

    @callback
    def onCallMediaState(self, _: Any) -> None:
        self._open_legs()
        for index, media in self._unserved():
            if media.direction == "inactive":  # PJSIP makes no stream until the hold is over.
                self._open(index, next(iter(media.codecs), UNKNOWN_CODEC))
            else:
                self._declined.add(index)
                self._send(self._identity.declined(media))
        # Some peers send nothing until they have heard something.
        silence = pj.Endpoint.instance().audDevManager().getCaptureDevMedia()
        for media in self.getInfo().media:
            if media.index in self._streams and media.dir & pj.PJMEDIA_DIR_ENCODING:
                silence.startTransmit(self.getAudioMedia(media.index))

    def _take_every_stream(self, setting: Any, offer: list[sdp.Media]) -> None:
        setting.audioCount = max(sum(media.kind == "audio" for media in offer), 1)
        setting.videoCount = 0
        setting.textCount = 0

    def _update(self, received: Any) -> None:
        with suppress(InputError):
            self._identity.update(sipmessage.parse(as_bytes(received.wholeMsg)))
        self._open_legs()

    def _open_legs(self) -> None:
        """A stream stays one leg through hold and codec changes, until another party speaks in it."""
        for index, stream in self._streams.items():
            details = self._details(index)
            if index in self._legs and _speaker(details) not in (None, _speaker(self._legs[index])):
                stream.collect()
                self._send(Closed((self._serial, index)))
                del self._legs[index]
            if index not in self._legs:
                self._open(index, stream.codec)
                stream.begin_leg()

    def _unserved(self) -> list[tuple[int, sdp.Media]]:
        """The offered audio streams that have no leg."""
        offered = enumerate(self._identity.offer)
        served = self._legs.keys() | self._declined
        return [
            (index, media)
            for index, media in offered
            if media.kind == "audio" and media.port and index not in served
        ]

    def _open(self, index: int, codec: str) -> None:
        self._legs[index] = self._details(index)
        self._send(Opened((self._serial, index), self._identity.call_id, codec, self._legs[index]))

    def _details(self, index: int) -> dict[str, str]:
        offer = self._identity.offer
        return self._identity.details(offer[index].label if index < len(offer) else None)


def _speaker(details: dict[str, str]) -> str | None:
    return details.get(details.get("direction", ""))
