"""Finds the call that a flow of RTP belongs to, also where NAT has changed the addresses in its SDP."""

from collections.abc import Iterator
from itertools import islice, product
from typing import NamedTuple

from agent.ingest.capture.network import Endpoint
from agent.ingest.capture.overheard import Description, OverheardCall

MOST_ENDPOINTS = 32
"""Per call. The oldest is forgotten."""
MOST_CALLS_PER_ENDPOINT = 8
MOST_GUESSES = 256
"""How many of the latest endpoints on one port, or calls between two hosts, are tried for a flow."""


class Match(NamedTuple):
    """A call, and the endpoints in its SDP that stand for a flow's two ends. One of them is enough."""

    call: OverheardCall
    sender: Endpoint | None
    receiver: Endpoint | None


class Directory:
    def __init__(self) -> None:
        self._by_port: dict[int, dict[bytes, list[OverheardCall]]] = {}  # Then by address, the latest last.
        self._hidden: dict[frozenset[bytes], dict[OverheardCall, None]] = {}
        """The calls in which both sides' SDP came from other hosts than it names, by those two hosts."""

    def add(self, call: OverheardCall, endpoint: Endpoint, description: Description, sender: bytes) -> None:
        known = call.endpoints.get(endpoint)
        if known and known.media.kind == "audio" != description.media.kind:
            return  # Video bundled on the audio's port.
        if known or len(call.endpoints) == MOST_ENDPOINTS:
            self._drop(call, endpoint if known else next(iter(call.endpoints)))
        if len(others := self._calls_at(endpoint)) == MOST_CALLS_PER_ENDPOINT:
            self._drop(others[0], endpoint)
        call.endpoints[endpoint] = description
        self._by_port.setdefault(endpoint[1], {}).setdefault(endpoint[0], []).append(call)
        self._unlist_hosts(call)
        call.senders[description.from_caller] = sender
        hosts = frozenset(call.senders.values())
        if len(hosts) == 2 and hosts.isdisjoint(address for address, _ in call.endpoints):
            self._hidden.setdefault(hosts, {})[call] = None

    def remove(self, call: OverheardCall) -> None:
        self._unlist_hosts(call)
        for endpoint in call.endpoints:
            self._unlist(call, endpoint)

    def by_address(self, source: Endpoint, destination: Endpoint) -> Match | None:
        receiving, sending = self._calls_at(destination), self._calls_at(source)
        both = [call for call in receiving if call in sending]
        if not (candidates := both or receiving or sending):
            return None
        for call in both:  # A PBX that stays out of the media has two calls for one stream.
            call.accounted_for |= call.endpoints[destination].media.kind == "audio"
        call = max(candidates, key=_recency)
        return Match(call, source if call in sending else None, destination if call in receiving else None)

    def by_port(self, source: Endpoint, destination: Endpoint, known: OverheardCall | None) -> Match | None:
        """Most NATs keep the port. It counts at the host that the SDP came from, or with the other end's.

        `known` is the call that the flow has been matched to before.
        """
        ranked: list[tuple[int, Match]] = []
        for call in {*self._calls_on(source[1]), *self._calls_on(destination[1])}:
            senders = [end for end in call.endpoints if end[1] == source[1]]
            receivers = [end for end in call.endpoints if end[1] == destination[1]]
            for sender, receiver in product([*senders, None], [*receivers, None]):
                hosts = sum(
                    end is not None and call.came_from(end, address)
                    for end, address in ((sender, source[0]), (receiver, destination[0]))
                )
                if sender and receiver:
                    side = call.endpoints[sender].from_caller
                    # With neither host to go by, it may be another call that happens to have these ports.
                    plausible = source[1] != destination[1] and self._is_hidden(call)
                    if side != call.endpoints[receiver].from_caller and (
                        hosts or (plausible and (call is known or side not in call.sending))
                    ):
                        ranked.append((hosts + 2, Match(call, sender, receiver)))
                elif hosts:
                    ranked.append((1, Match(call, sender, receiver)))
        return max(ranked, key=lambda each: (each[0], _recency(each[1].call)))[1] if ranked else None

    def by_hosts(self, source: bytes, destination: bytes, payload_type: int) -> Match | None:
        """Where both ports were changed too, a new flow is the audio of the only call that still lacks it."""
        matches = [
            Match(call, None, endpoint)
            for call in islice(reversed(self._hidden.get(frozenset((source, destination)), {})), MOST_GUESSES)
            for endpoint, end in call.endpoints.items()
            if not call.over
            and call.came_from(endpoint, destination)
            and (not end.from_caller) not in call.sending
            and end.media.kind == "audio"
            and payload_type in end.media.formats
        ]
        return matches[0] if len(matches) == 1 else None

    def _calls_at(self, endpoint: Endpoint) -> list[OverheardCall]:
        return self._by_port.get(endpoint[1], {}).get(endpoint[0], [])

    def _calls_on(self, port: int) -> Iterator[OverheardCall]:
        for calls in islice(reversed(self._by_port.get(port, {}).values()), MOST_GUESSES):
            yield from calls

    def _is_hidden(self, call: OverheardCall) -> bool:
        return call in self._hidden.get(frozenset(call.senders.values()), ())

    def _drop(self, call: OverheardCall, endpoint: Endpoint) -> None:
        del call.endpoints[endpoint]
        self._unlist(call, endpoint)

    def _unlist(self, call: OverheardCall, endpoint: Endpoint) -> None:
        address, port = endpoint
        on_port = self._by_port[port]
        on_port[address].remove(call)
        if not on_port[address]:
            del on_port[address]
        if not on_port:
            del self._by_port[port]

    def _unlist_hosts(self, call: OverheardCall) -> None:
        if self._is_hidden(call):
            hosts = frozenset(call.senders.values())
            del self._hidden[hosts][call]
            if not self._hidden[hosts]:
                del self._hidden[hosts]


def _recency(call: OverheardCall) -> tuple[bool, int]:
    return not call.over, call.described
