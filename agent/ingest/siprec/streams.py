"""One dialog's media: its SDP, its ports and its keys. What passes goes to the session's legs."""

import secrets
from collections.abc import Callable, Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address

from agent.errors import InputError
from agent.ingest.signalling import sdp
from agent.ingest.signalling.session import Agreed, Declined, Session
from agent.ingest.siprec import negotiation, srtp
from agent.ingest.siprec.negotiation import OWN_FORMATS, Accepted
from agent.ingest.siprec.ports import NoPort, Port
from agent.media.rtp import is_rtp

UNDECRYPTABLE_PACKETS = 50
"""After so many consecutive ones the leg is given up."""
MOST_SENDERS = 16


class NotAcceptable(Exception):
    """None of an offer's streams can be received."""


class _Inlet:
    """One stream's port, and what may come in by it."""

    def __init__(self, port: Port) -> None:
        self.port = port
        self.secret = srtp.new_secret()
        self.negotiated: IPv4Address | IPv6Address | None = None
        self.senders: dict[bytes, bool] = {}  # Whether each packed address that has been seen counts.
        self.decrypter: srtp.Decrypter | None = None

    def agree(self, media: sdp.Media, crypto: srtp.Crypto | None) -> None:
        if media.address != self.negotiated:
            self.negotiated, self.senders = media.address, {}
        self.decrypter = (self.decrypter or srtp.Decrypter()) if crypto else None
        if crypto and self.decrypter:
            self.decrypter.rekey(crypto.keys)


class Streams:
    def __init__(
        self, session: Session, host: str, open_port: Callable[[], Port], allows: Callable[[str], bool]
    ) -> None:
        """`host` is the address that the peer is told to send to."""
        self._session = session
        self._host = host
        self._open_port = open_port
        self._allows = allows
        self._inlets: dict[int, _Inlet] = {}
        self._sections: list[list[str]] = []
        self._id, self._version = secrets.randbits(31), 0
        self._agreed = self._complained = False

    def answer(self, offer: bytes) -> str:
        """Raises InputError, NotAcceptable or NoPort, and then an earlier agreement stands."""
        offered = _parse(offer)
        outcomes = {
            index: negotiation.consider(media) for index, media in enumerate(offered) if media.is_audio
        }
        accepted = {index: each for index, each in outcomes.items() if isinstance(each, Accepted)}
        # A persistent session may have no stream at all between calls.
        if not accepted and (outcomes or (not self._agreed and any(media.port for media in offered))):
            if not self._agreed:
                self._session.negotiate(_for_session(outcomes))
            raise NotAcceptable
        self._open(accepted)
        sections = [negotiation.refusing(media) for media in offered]
        for index, (_, crypto) in accepted.items():
            media, inlet = offered[index], self._inlets[index]
            sending = media.direction.startswith("send")
            sections[index] = negotiation.receiving(
                inlet.port.number, media.protocol, media.formats, media.label, sending
            )
            sections[index] += [f"a=crypto:{crypto.answer(inlet.secret)}"] if crypto else []
        self._agree(offered, outcomes)
        return self._describe(sections)

    def offer(self, labels: Iterable[str | None] = ()) -> str:
        """The streams as they are, off hold. If there are none yet, one for each label. Raises NoPort."""
        if self._sections:
            return self._describe(
                [["a=recvonly" if line == "a=inactive" else line for line in each] for each in self._sections]
            )
        self._open(range(len(labels := list(labels))))
        sections = []
        for label, inlet in zip(labels, self._inlets.values(), strict=True):
            sections.append(negotiation.receiving(inlet.port.number, "RTP/AVP", OWN_FORMATS, label))
        return self._describe(sections)

    def answered(self, answer: bytes) -> None:
        """Take the peer's answer to `offer`. Raises InputError."""
        answers, outcomes = _parse(answer), {}
        own = sdp.parse(self._describe(self._sections).encode())
        for index, media in enumerate(answers):
            if media.is_audio and index in self._inlets:
                outcomes[index] = outcome = negotiation.consider(media)
                if isinstance(outcome, Accepted):  # A sender uses the receiver's payload types.
                    formats = {**outcome.agreed.formats, **own[index].formats}
                    agreed = Agreed(media.label or own[index].label, outcome.agreed.codec, formats)
                    outcomes[index] = outcome._replace(agreed=agreed)
        self._agree(answers, outcomes)

    @property
    def agreed(self) -> bool:
        """Whether an offer has been answered."""
        return self._agreed

    def receive(self, now_s: float) -> bool:
        """Hand over the packets that wait, and say whether there were any."""
        heard = False
        for index, inlet in self._inlets.items() if self._agreed else ():
            counts = inlet.senders.get
            packets = [data for host, data in inlet.port.read() if counts(host) or self._admit(inlet, host)]
            if packets:
                heard = True
                if inlet.decrypter:
                    packets = self._decrypt(index, inlet.decrypter, packets)
                self._session.receive(index, packets, now_s)
        return heard

    def close(self) -> None:
        while self._inlets:
            self._inlets.popitem()[1].port.close()

    def _open(self, indices: Iterable[int]) -> None:
        """All of them or none."""
        opened = {}
        try:
            for index in indices:
                if index not in self._inlets:
                    opened[index] = _Inlet(self._open_port())
        except NoPort:
            for inlet in opened.values():
                inlet.port.close()
            raise
        self._inlets |= opened

    def _agree(self, theirs: list[sdp.Media], outcomes: dict[int, Accepted | Declined]) -> None:
        for index in list(self._inlets):
            if isinstance(outcome := outcomes.get(index), Accepted):
                self._inlets[index].agree(theirs[index], outcome.crypto)
            else:
                self._inlets.pop(index).port.close()
                if index < min(len(theirs), len(self._sections)):
                    self._sections[index] = negotiation.refusing(theirs[index])
                    self._version += 1
        self._agreed = True
        self._session.negotiate(_for_session(outcomes))

    def _describe(self, sections: list[list[str]]) -> str:
        if sections != self._sections:
            self._sections, self._version = sections, self._version + 1
        return negotiation.description(self._host, self._id, self._version, sections)

    def _admit(self, inlet: _Inlet, packed: bytes) -> bool:
        if packed in inlet.senders:
            return False
        host = ip_address(packed)
        if isinstance(host, IPv6Address):
            host = host.ipv4_mapped or host
        if len(inlet.senders) == MOST_SENDERS:
            inlet.senders.clear()
        counts = inlet.senders[packed] = host == inlet.negotiated or self._allows(str(host))
        if not counts and not self._complained:
            self._complained = True
            self._session.complain(
                f"media from {host} is ignored: it is neither in the SDP nor in siprec.allow"
            )
        return counts

    def _decrypt(self, index: int, decrypter: srtp.Decrypter, packets: list[bytes]) -> list[bytes]:
        clear = [data for packet in packets if is_rtp(packet) and (data := decrypter.decrypt(packet))]
        if decrypter.failures >= UNDECRYPTABLE_PACKETS:
            self._session.abandon("encrypted", "the keys in the SDP do not fit the packets", index)
        return clear


def _parse(body: bytes) -> list[sdp.Media]:
    streams = sdp.parse(body)
    if not streams and not body.lstrip().startswith(b"v=0"):
        raise InputError("the body is not SDP")
    if any(media.is_audio and not media.connection for media in streams):
        raise InputError("the SDP has no c= line")
    return streams


def _for_session(outcomes: dict[int, Accepted | Declined]) -> dict[int, Agreed | Declined]:
    return {index: each.agreed if isinstance(each, Accepted) else each for index, each in outcomes.items()}
