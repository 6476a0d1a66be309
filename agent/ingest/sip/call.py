"""One incoming call or recording session, inside a worker."""

import functools
import logging
import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, ParamSpec

import pjsua2 as pj

from agent.errors import InputError
from agent.ingest.signalling import sdp
from agent.ingest.signalling.identity import Identity
from agent.ingest.signalling.session import GONE, Agreed, Declined
from agent.ingest.signalling.sipmessage import Party, SipMessage
from agent.ingest.sip import native
from agent.ingest.sip.gate import Reply, parsed
from agent.ingest.sip.media import PacketTap
from agent.ingest.sip.messages import Described, Ended, Negotiated, Packets, Send
from agent.media.formats import STATIC_FORMATS, UNKNOWN_CODEC, registered_name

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


def dialog_of(request: SipMessage) -> tuple[str, str]:
    return request.call_id, Party.parse(request.header("from")).tag


def streams_of(message: SipMessage) -> list[sdp.Media]:
    """None if its SDP can't be read, on which PJSIP has its own say."""
    with suppress(InputError):
        for description in message.descriptions():
            return sdp.parse(description)
    return []


def declined(media: sdp.Media) -> Declined:
    offered = f"{', '.join(media.codecs) or 'an unknown codec'} over {media.protocol}"
    detail = f"this build of pjsua2 does not take {offered}: [siprec] takes more"
    return Declined(media.label, next(iter(media.codecs), UNKNOWN_CODEC), "codec", detail)


class PjsipCall(pj.Call):
    """One of PJSIP's places for a call, which serves one call after another.

    It is never destroyed, because pjsua2 would then hang up whichever call had the place by that time.
    """

    def __init__(self, account: Any, number: int, media: PacketTap, send: Send) -> None:
        super().__init__(account, number)
        self.over = True
        self._media = media
        self._send = send

    def accept(self, serial: int, invite: SipMessage) -> None:
        native.attach(self)
        self.over, self.serial, self.dialog = False, serial, dialog_of(invite)
        self._theirs, self._own = streams_of(invite), list[sdp.Media]()
        self._labels = [media.label for media in self._theirs] or _expected_labels(invite)
        self._streams: dict[int, int] = {}  # PJSIP's, by the place of their m= line.
        self._described = invite.sequence, invite.method
        self._answered = Reply(200)  # The latest response that had SDP.
        self._heard_s = self._probed_s = time.monotonic()
        self._peer_is_gone = False
        answer = pj.CallOpParam(True)
        answer.statusCode = 200
        self._take_every_stream(answer.opt)
        self.answer(answer)

    def end(self) -> None:
        """Send BYE. For SIPREC that ends the recording, and not the recorded call."""
        with suppress(pj.Error):  # It may be over already.
            self.hangup(pj.CallOpParam())
        self.finish()

    def finish(self, refusal: int | None = None) -> None:
        if not self.over:
            if refusal == 488:
                self._negotiated()
            self.over, self._streams = True, {}
            self._send(Ended(self.serial, refusal))

    def requested(self, request: SipMessage) -> Reply | None:
        """Take a request within the call. PJSIP would refuse one with only metadata, so that is answered."""
        if request.method == "ACK" and not self._theirs:
            self._theirs = streams_of(request)
        if request.method not in ("INVITE", "UPDATE", "INFO") and not (
            request.method == "ACK" and request.body
        ):
            return None
        if (request.sequence or 0) > (self._described[0] or 0) or request.method == "ACK" != self._described[
            1
        ]:
            self._described = request.sequence, request.method
            self._send(Described(self.serial, request))
        with suppress(InputError):
            if request.method != "ACK" and request.metadata() and not request.descriptions():
                return (
                    self._answered if request.method == "INVITE" else self._answered._replace(description="")
                )
        return None

    def collect(self, received: Mapping[int, list[bytes]]) -> None:
        for index, stream in self._streams.items():
            if packets := received.get(stream):
                self._heard_s = time.monotonic()
                self._send(Packets(self.serial, index, packets, self._heard_s))

    @callback
    def probe(self, after_s: float) -> None:
        gone, self._peer_is_gone = self._peer_is_gone, False
        if gone and self._heard_s < self._probed_s:  # Media since the probe outweighs its failure.
            self.end()
        elif time.monotonic() - max(self._heard_s, self._probed_s) > after_s:
            self._probed_s = time.monotonic()  # Silence alone proves nothing: the call may be on hold.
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
        elif state.type == pj.PJSIP_EVENT_TX_MSG and state.tsx.statusCode == 200:
            response = parsed(state.src.tdata)
            for description in response.descriptions():
                self._answered = Reply(200, response.header("contact"), description.decode(errors="replace"))

    @callback
    def onCallRxOffer(self, offer: Any) -> None:
        self._theirs = sdp.parse(native.sdp_text(int(offer.offer.pjSdpSession)))
        self._labels = [media.label for media in self._theirs]
        self._take_every_stream(offer.opt)

    @callback
    def onCallTransferRequest(self, request: Any) -> None:
        request.statusCode = 403  # By default PJSIP would call whatever address a REFER names.

    @callback
    def onCallReplaceRequest(self, request: Any) -> None:
        request.statusCode = 403

    @callback
    def onCallSdpCreated(self, created: Any) -> None:
        """RFC 7866 wants each stream's label in the answer."""
        text = native.sdp_text(int(created.sdp.pjSdpSession))
        session, *sections = re.split(r"(?m)^(?=m=)", text.decode(errors="replace"))
        for index, label in enumerate(self._labels[: len(sections)]):
            if label and label.isprintable() and "\na=label:" not in sections[index]:
                sections[index] += f"a=label:{label}\r\n"
        # PJSIP would answer the next stream with the port and label of one that has no codec in common.
        for index, (theirs, own) in enumerate(zip(self._theirs, sdp.parse(text), strict=False)):
            if len(sections) > 1 and set(theirs.codecs).isdisjoint(own.codecs):
                sections[index] = re.sub(r"^(m=\S+) \d+", r"\1 0", sections[index])
        created.sdp.wholeSdp = labelled = session + "".join(sections)
        self._own = sdp.parse(labelled.encode())

    @callback
    def onStreamCreated(self, created: Any) -> None:
        self._streams[created.streamIdx] = int(created.stream)

    @callback
    def onStreamDestroyed(self, destroyed: Any) -> None:
        self._streams.pop(destroyed.streamIdx, None)

    @callback
    def onCallMediaState(self, _: Any) -> None:
        if self.over:
            return
        self._negotiated()
        # Some peers send nothing until they have heard something.
        silence = pj.Endpoint.instance().audDevManager().getCaptureDevMedia()
        for index, stream in self._streams.items():
            info = self.getStreamInfo(index)
            self._media.divert(stream, info.remoteRtpAddress, info.remoteRtcpAddress)
            if info.dir & pj.PJMEDIA_DIR_ENCODING:
                silence.startTransmit(self.getAudioMedia(index))

    def _take_every_stream(self, setting: Any) -> None:
        setting.audioCount = sum(media.kind == "audio" for media in self._theirs) or len(self._labels) or 1
        setting.videoCount = setting.textCount = 0

    def _negotiated(self) -> None:
        outcomes: dict[int, Agreed | Declined] = {}
        for index, media in enumerate(self._theirs or self._own):
            own = self._own[index] if index < len(self._own) else media
            formats = STATIC_FORMATS | own.formats | media.formats
            if index in self._streams:
                codec = registered_name(self.getStreamInfo(index).codecName)
                outcomes[index] = Agreed(media.label or own.label, codec, formats)
            elif media.is_audio and media.direction == "inactive":  # PJSIP makes no stream during a hold.
                outcomes[index] = Agreed(media.label, next(iter(media.codecs), UNKNOWN_CODEC), formats)
            elif media.is_audio:
                outcomes[index] = declined(media)
        self._send(Negotiated(self.serial, outcomes))


def _expected_labels(invite: SipMessage) -> Sequence[str | None]:
    identity = Identity(invite, "")
    with suppress(InputError):
        identity.update(invite)
    return identity.expected_labels
