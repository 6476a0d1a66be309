"""The legs of one WebSocket call: one for each track, or for each channel of stereo."""

import heapq
import math

from agent.errors import InputError
from agent.ingest.connections.feed import SAMPLE_BITS, Feed, PacketFeed, SampleFeed
from agent.ingest.source import Opener, OpenLeg, new_leg_id
from agent.ingest.websocket.announcement import Facts, channel_count, stream_format
from agent.ingest.websocket.messages import Chunk
from agent.leg import LegInfo
from agent.media.formats import UNKNOWN_CODEC
from agent.media.reorder import PATIENCE

MOST_TRACKS = 8
CLOCK_TOLERANCE_S = 0.3

_NEAR_PARTY = {"caller": "caller", "inbound": "caller", "callee": "callee", "outbound": "callee"}
"""Who speaks in the first channel or the inbound track. Platforms say which way the call was placed."""
_OTHER_PARTY = {"caller": "callee", "callee": "caller"}


class StreamedCall:
    def __init__(self, opener: Opener, peer: str, facts: Facts) -> None:
        self._opener, self._peer, self.facts = opener, peer, facts
        self._call_id, self._pair = facts.get("call_id") or new_leg_id(), new_leg_id()
        self._tracks: dict[str, _ChunkOrder] = {}

    def add(self, chunk: Chunk) -> None:
        """It is decoded at the next `poll`, together with the others that came with it."""
        (self._tracks.get(chunk.track) or self._open(chunk.track)).add(chunk)

    def poll(self, now: float) -> None:
        for track in self._tracks.values():
            track.poll(now)

    def expect_audio(self) -> None:
        """Open its legs although no audio has come, so that the lack of it is reported."""
        if not self._tracks:
            self._open("")

    def end(self, now: float) -> None:
        self.expect_audio()
        for track in self._tracks.values():
            track.finish(now)
        for track in self._tracks.values():  # Only now, since one track's last audio may echo in another.
            track.end()

    def _open(self, name: str) -> "_ChunkOrder":
        if len(self._tracks) == MOST_TRACKS:
            raise InputError(f"a connection may carry at most {MOST_TRACKS} tracks")
        try:
            form = stream_format(self.facts)
            # Each of two tracks is mono, though some platforms count them as channels.
            if name in ("inbound", "outbound") and form.channels == 2:
                form = form._replace(channels=1)
            legs = self._open_legs(name, form.codec, form.channels)
        except InputError as error:
            feed = Feed(
                legs := self._open_legs(name, UNKNOWN_CODEC, 2 if channel_count(self.facts) == "2" else 1)
            )
            feed.abandon(error)
        else:
            try:
                feed = SampleFeed(legs, form) if form.codec in SAMPLE_BITS else PacketFeed(legs[0], form)
            except InputError as error:  # The codec's library is missing.
                (feed := Feed(legs)).abandon(error)
        self._tracks[name] = _ChunkOrder(legs, feed, aligned=bool(name))
        return self._tracks[name]

    def _open_legs(self, track: str, codec: str, channels: int) -> list[OpenLeg]:
        facts = self.facts
        near = _NEAR_PARTY.get(facts.get("direction", "").lower())
        paired = channels == 2 or track in ("inbound", "outbound")
        if paired:
            both = [near or "caller", _OTHER_PARTY[near or "caller"]]
            speakers = both if channels == 2 else [both[track == "outbound"]]
        else:
            speakers = [near if near and not track and facts.get("mix", "").lower() != "mixed" else ""]
        details = {"source": "websocket", "peer": self._peer}
        details |= {party: facts[party] for party in ("caller", "callee") if party in facts}
        return [
            self._opener.open(
                LegInfo(
                    new_leg_id(),
                    self._call_id,
                    codec,
                    details | ({"direction": speaker} if speaker else {}),
                    self._pair if paired else None,
                )
            )
            for speaker in speakers
        ]


class _ChunkOrder:
    """Puts its chunks in order, which Telnyx does not promise, and follows their timestamps over gaps."""

    def __init__(self, legs: list[OpenLeg], feed: Feed, aligned: bool) -> None:
        self._legs, self._feed, self._aligned = legs, feed, aligned
        self._early: list[tuple[int, int, Chunk]] = []
        self._ready: list[Chunk] = []
        self._next = 1
        self._packets = 0
        self._origin_s = -math.inf  # When its audio would have begun, had it no gaps.

    def add(self, chunk: Chunk) -> None:
        self._packets += 1
        if chunk.number is None:
            self._ready.append(chunk)
            return
        heapq.heappush(self._early, (chunk.number, self._packets, chunk))
        while self._early and (self._early[0][0] <= self._next or len(self._early) > PATIENCE):
            number, _, chunk = heapq.heappop(self._early)
            self._ready.append(chunk)
            self._next = max(self._next, number + 1)

    def poll(self, now: float) -> None:
        if not self._ready:
            self._feed.poll(now)
            return
        chunks, self._ready = self._ready, []
        if self._aligned and not self._feed.holding:
            self._align(chunks[0].time_s, now)
        messages = [chunk.data for chunk in chunks if chunk.data is not None]
        self._feed.add(messages, now)
        if len(messages) < len(chunks):
            self._feed.abandon(InputError("a media message has no payload in base64"))

    def finish(self, now: float) -> None:
        self._ready += [chunk for _, _, chunk in sorted(self._early)]
        self.poll(now)
        self._feed.finish()

    def end(self) -> None:
        for leg in self._legs:
            leg.end(packets=self._packets)

    def _align(self, time_s: float | None, now: float) -> None:
        if time_s is None and self._feed.seconds:
            return
        time_s = now if time_s is None else time_s
        if abs(time_s - self._origin_s - self._feed.seconds) > CLOCK_TOLERANCE_S:
            self._origin_s = time_s - self._feed.seconds
            self._feed.finish()
            for leg in self._legs:
                leg.align(time_s)
