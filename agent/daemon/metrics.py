"""Prometheus metrics. No label holds text that a peer chose."""

from collections.abc import Iterator, Mapping
from typing import get_args

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from agent.daemon.health import PROBLEMS, Health
from agent.events.severity import LEVELS
from agent.events.types import (
    Commit,
    Defer,
    DeferReason,
    Event,
    Impersonation,
    LegEnd,
    RefusalReason,
    SourceRestarted,
)

EVENTS: tuple[type[Event], ...] = (Commit, Defer, Impersonation, LegEnd, SourceRestarted, *LEVELS)


def registry_of(health: Health) -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Collector(health))
    return registry


class _Collector:
    def __init__(self, health: Health) -> None:
        self._health = health

    def collect(self) -> Iterator[Metric]:
        yield from self._state()
        yield from self._counters()
        yield from self._pool()
        yield from self._outboxes()

    def _state(self) -> Iterator[Metric]:
        problems = self._health.problems()
        present = {name: name in problems for name in PROBLEMS}
        quiet_s = {source.name: source.quiet_s for source in self._health.sources}
        yield GaugeMetricFamily("ringtrue_healthy", "0 while there is any problem", not problems)
        yield _gauges("problem", "1 while this problem is present", "problem", present)
        yield _gauges("source_quiet_seconds", "The time since the latest new leg", "source", quiet_s)

    def _counters(self) -> Iterator[Metric]:
        """Each known label starts at 0, because `increase()` misses the first count of a new series."""
        totals = self._health.counts.totals()
        sources = [source.name for source in self._health.sources]
        destinations = [outbox.destination.name for outbox in self._health.outboxes]
        for name, meaning, label, known in (
            ("events", "Events, by name", "event", tuple(kind.name() for kind in EVENTS)),
            ("commits", "Commits, by verdict", "verdict", ("spoof", "bonafide")),
            ("defers", "Defers, by reason", "reason", get_args(DeferReason)),
            (
                "calls_refused",
                "Calls and connections that were turned away",
                "reason",
                get_args(RefusalReason),
            ),
            ("legs_opened", "Legs that came in", "source", sources),
            ("outbox_dropped", "Events that were given up", "destination", destinations),
        ):
            metric = CounterMetricFamily(f"ringtrue_{name}", meaning, labels=[label])
            for value in sorted({*known, *(value for counted, value in totals if counted == name)}):
                metric.add_metric([value], totals[name, value])
            yield metric

    def _pool(self) -> Iterator[Metric]:
        pool, totals = self._health.pool, self._health.pool.totals()
        yield CounterMetricFamily("ringtrue_audio_seconds", "Audio offered for analysis", totals.audio_s)
        yield CounterMetricFamily("ringtrue_unheard_seconds", "The part lost to overload", totals.unheard_s)
        yield GaugeMetricFamily("ringtrue_legs", "Open legs", pool.legs)
        yield GaugeMetricFamily("ringtrue_pool_threads", "Threads that run the models", pool.threads)
        yield CounterMetricFamily("ringtrue_pool_busy_seconds", "The time that they worked", pool.busy_s)
        yield GaugeMetricFamily("ringtrue_pool_wait_seconds", "The longest wait for one now", pool.wait_s())

    def _outboxes(self) -> Iterator[Metric]:
        for name, reading, meaning in (
            ("waiting", "waiting", "Events not yet delivered"),
            ("capacity", "capacity", "The most events that can wait"),
            ("failing", "failing", "1 if the latest try failed"),
            ("stalled_seconds", "stalled_s", "How long delivery has been tried with no success"),
        ):
            values = {each.destination.name: getattr(each, reading) for each in self._health.outboxes}
            yield _gauges(f"outbox_{name}", meaning, "destination", values)


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    metric = GaugeMetricFamily(f"ringtrue_{name}", meaning, labels=[label])
    for key, value in values.items():
        metric.add_metric([key], value)
    return metric
