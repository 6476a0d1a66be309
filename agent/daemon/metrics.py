"""Prometheus metrics. No label holds text that a peer chose."""

from collections.abc import Iterable, Iterator

from prometheus_client import CollectorRegistry, Counter, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from agent.daemon.health import Health
from agent.daemon.pool import Pool
from agent.events.destination import LEVELS
from agent.events.outbox import Outbox
from agent.leg import Event

KNOWN = {
    "event": ("commit", "defer", "leg_end", *(LEVELS.keys() - {"delivery_failed", "events_dropped"})),
    "verdict": ("spoof", "bonafide"),
    "reason": (
        "undecided",
        "hangup",
        "iss",
        "no_speech",
        "no_media",
        "codec",
        "encrypted",
        "overload",
        "error",
    ),
}
"""These start at 0, because `increase()` misses the first count of a series that was absent."""


class Counts:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._events = self._counter("events", "Events, by name", "event")
        self._commits = self._counter("commits", "Commits, by verdict", "verdict")
        self._defers = self._counter("defers", "Defers, by reason", "reason")

    def note(self, event: Event) -> None:
        self._events.labels(event["event"]).inc()
        if event["event"] == "commit":
            self._commits.labels(event["verdict"]).inc()
        elif event["event"] == "defer":
            self._defers.labels(event["reason"]).inc()

    def _counter(self, name: str, meaning: str, label: str) -> Counter:
        counter = Counter(f"ringtrue_{name}", meaning, [label], registry=self.registry)
        for value in KNOWN[label]:
            counter.labels(value)
        return counter


class Readings:
    """A collector of what is read at each scrape."""

    def __init__(self, pool: Pool, health: Health, outboxes: Iterable[Outbox]) -> None:
        self._pool = pool
        self._health = health
        self._outboxes = outboxes

    def collect(self) -> Iterator[Metric]:
        pool = self._pool
        yield GaugeMetricFamily("ringtrue_healthy", "0 if the pipeline is stuck", not self._health.stuck())
        yield GaugeMetricFamily("ringtrue_legs", "Open legs", pool.legs)
        yield GaugeMetricFamily("ringtrue_pool_threads", "Threads that run the models", pool.threads)
        yield CounterMetricFamily("ringtrue_pool_busy_seconds", "The time that they worked", pool.busy_s)
        yield GaugeMetricFamily("ringtrue_pool_wait_seconds", "The longest wait for one now", pool.wait_s())
        for family, reading, meaning in (
            (GaugeMetricFamily, "waiting", "Events not yet delivered"),
            (GaugeMetricFamily, "failing", "1 if the latest try failed"),
            (CounterMetricFamily, "dropped", "Events given up"),
        ):
            metric = family(f"ringtrue_outbox_{reading}", meaning, labels=["destination"])
            for outbox in self._outboxes:
                metric.add_metric([outbox.destination.name], getattr(outbox, reading))
            yield metric
