"""The RTP from one address and port to another, within one call."""

from agent.ingest.capture.network import Endpoint
from agent.ingest.capture.overheard import OverheardCall, Protection, Signalling
from agent.media.rtpstream import BYTES_PER_TICK, RtpStream

MOST_HELD_PACKETS = 100
"""How many packets may wait for the answer which says whether they are encrypted."""

Path = tuple[Endpoint, Endpoint]


class RtpFlow:
    def __init__(self, stream: RtpStream, told: Signalling | None, pair: str, now_s: float) -> None:
        self.stream, self.pair, self.heard_s = stream, pair, now_s
        self.call: OverheardCall | None = told.call if told else None
        self.from_caller = told.from_caller if told else None
        self.partnered = False
        self.ssrc = b""
        self.looked_up = False
        """Whether the signalling has been consulted since it last changed for this flow."""
        self.encrypted = False
        """Whether the signalling said so."""
        self.receive = stream.receive
        """Takes the next datagram, and the time."""
        self._held: list[tuple[bytes, float | None]] = []
        self._presumed_srtp = False
        if told and told.protection in (Protection.OFFERED, Protection.DEMANDED):
            self.receive = self._hold
            self._presumed_srtp = told.protection is Protection.DEMANDED

    def follow(self, told: Signalling) -> None:
        """Take what the signalling now says. An offer that has no answer yet changes no protection."""
        self.stream.formats = {**self.stream.formats, **told.formats}
        if told.protection in (Protection.CLEAR, Protection.ENCRYPTED):
            self.encrypted = told.protection is Protection.ENCRYPTED
            self._release(self.encrypted)

    def end(self) -> None:
        self.looked_up = False
        self._stop_waiting()
        self.stream.end()

    def _hold(self, datagram: bytes, clock_s: float | None = None) -> None:
        self._held.append((datagram, clock_s))
        if len(self._held) == MOST_HELD_PACKETS:
            self._stop_waiting()

    def _stop_waiting(self) -> None:
        """The answer was not seen. Only in a codec of constant bitrate would the packets show SRTP."""
        if self._held:
            forms = [self.stream.formats.get(datagram[1] & 127) for datagram, _ in self._held]
            telling = sum(form is not None and form.name in BYTES_PER_TICK for form in forms)
            self._release(self._presumed_srtp or telling < len(forms) / 2)

    def _release(self, encrypted: bool) -> None:
        if encrypted:
            self.stream.abandon("encrypted")
        held, self._held, self.receive = self._held, [], self.stream.receive
        for datagram, clock_s in held:
            self.receive(datagram, clock_s)
