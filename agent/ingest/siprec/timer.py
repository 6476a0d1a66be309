"""Session timers (RFC 4028)."""

import math
import re

from agent.ingest.signalling.sipmessage import SipMessage, parameter
from agent.ingest.siprec.messages import Refusal

SHORTEST_S = 90


class SessionTimer:
    """It runs only if the peer asks for it. A peer that has gone is found by probing anyway."""

    def __init__(self) -> None:
        self._interval_s = 0
        self.expires_s = self.refresh_s = math.inf

    def check(self, request: SipMessage) -> None:
        if 0 < _interval_s(request) < SHORTEST_S and _supported(request):
            raise Refusal(422, f"Min-SE: {SHORTEST_S}")

    def accept(self, request: SipMessage, now_s: float) -> list[str]:
        """Take an INVITE or UPDATE that succeeds, and give the headers for its response."""
        ours = _refresher(request) == "uas" or not _supported(request)
        self._restart(_interval_s(request), ours, now_s)
        if not self._interval_s:
            return []
        header = f"Session-Expires: {self._interval_s};refresher={'uas' if ours else 'uac'}"
        return [header, "Require: timer"] if _supported(request) else [header]

    def refresh(self, now_s: float) -> list[str]:
        """The headers for a refresh. If it fails, another is due half way to the expiry."""
        self.refresh_s = now_s + max((self.expires_s - now_s) / 2, 2)
        return [f"Session-Expires: {self._interval_s};refresher=uac"]

    def refreshed(self, response: SipMessage, now_s: float) -> None:
        self._restart(_interval_s(response) or self._interval_s, _refresher(response) != "uas", now_s)

    def _restart(self, interval_s: int, ours: bool, now_s: float) -> None:
        self._interval_s = interval_s and max(interval_s, SHORTEST_S)
        self.expires_s = self.refresh_s = math.inf
        if self._interval_s and ours:
            self.expires_s, self.refresh_s = now_s + self._interval_s, now_s + self._interval_s / 2
        elif self._interval_s:
            self.expires_s = now_s + self._interval_s - min(32, self._interval_s / 3)


def _interval_s(message: SipMessage) -> int:
    number = re.match("[0-9]{1,9}", message.header("session-expires"))
    return int(number[0]) if number else 0


def _refresher(message: SipMessage) -> str:
    return (parameter(message.header("session-expires"), "refresher") or "").lower()


def _supported(request: SipMessage) -> bool:
    return "timer" in map(str.lower, request.values("supported") + request.values("require"))
