"""Retransmission (RFC 3261 17), for a server that gives every request its final response at once."""

from collections import OrderedDict
from dataclasses import dataclass

from agent.ingest.signalling.sipmessage import Party, SipMessage
from agent.ingest.siprec.messages import Flow, branch

T1_S, T2_S = 0.5, 4.0
TIMEOUT_S = 64 * T1_S
MOST_REMEMBERED_BYTES = 16_000_000


class Retransmission:
    """A message that is sent now, and again with backoff until it is acknowledged or its time is up."""

    def __init__(self, flow: Flow, data: bytes, now_s: float, repeat: bool) -> None:
        self.flow = flow
        self._data = data
        self._deadline_s = now_s + TIMEOUT_S
        self._interval_s = T1_S if repeat else TIMEOUT_S
        self._due_s = now_s + self._interval_s
        flow.send(data)

    def tick(self, now_s: float) -> bool:
        """Returns whether there is still hope."""
        if now_s >= self._deadline_s or self.flow.closed:
            return False
        if now_s >= self._due_s:
            self._interval_s = min(2 * self._interval_s, T2_S)
            self._due_s = now_s + self._interval_s
            self.flow.send(self._data)
        return True


@dataclass(frozen=True)
class Answered:
    branch: str
    tag: str
    response: bytes
    time_s: float


class Responses:
    """The latest responses, so that a request which comes again is answered alike and not acted on twice."""

    def __init__(self) -> None:
        self._answered: OrderedDict[int, Answered] = OrderedDict()
        self._bytes = 0

    def find(self, request: SipMessage, method: str | None = None) -> Answered | None:
        """The response to this request, or to the one of another method that it refers to."""
        return self._answered.get(_key(request, method or request.method))

    def add(self, request: SipMessage, tag: str, response: bytes, now_s: float) -> None:
        key = _key(request, request.method)
        if earlier := self._answered.pop(key, None):
            self._bytes -= len(earlier.response)
        self._answered[key] = Answered(branch(request), tag, response, now_s)
        self._bytes += len(response)
        self.expire(now_s)

    def expire(self, now_s: float) -> None:
        while self._answered and (
            self._bytes > MOST_REMEMBERED_BYTES
            or next(iter(self._answered.values())).time_s < now_s - TIMEOUT_S
        ):
            self._bytes -= len(self._answered.popitem(last=False)[1].response)


def _key(request: SipMessage, method: str) -> int:
    tags = (Party.parse(request.header(name)).tag for name in ("from", "to"))
    return hash((request.call_id, *tags, request.sequence, method))
