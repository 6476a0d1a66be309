"""Start everything in order, wait, and stop it in the reverse order."""

import logging
import threading
import time
from contextlib import ExitStack, closing
from importlib.metadata import version
from queue import SimpleQueue

from agent.daemon import parts, readiness
from agent.daemon.answers import FirstAnswers
from agent.daemon.counts import Counts
from agent.daemon.health import Health
from agent.daemon.intake import Intake
from agent.daemon.ledger import Ledger
from agent.daemon.metrics import registry_of
from agent.daemon.pool import Pool
from agent.daemon.systemd import notify
from agent.daemon.watch import SourceWatch
from agent.daemon.web import WebServer
from agent.decide.drift import DriftMonitor
from agent.detect.heap import release_memory
from agent.engine import Engine
from agent.events.publisher import Publisher
from agent.events.spool import DiskSpool, NullSpool, Spool
from agent.events.types import HealthChanged, Heartbeat, Ready, Reloaded, ReloadFailed, SourceError
from agent.ingest.source import Source
from agent.settings import Config

TICK_S = 0.25
HEARTBEAT_S = 60.0

log = logging.getLogger(__name__)


def serve(
    config: Config, engine: Engine, stop: threading.Event, reloads: SimpleQueue[int] | None = None
) -> bool:
    """Run until `stop` is set, and end every leg. Returns False if it stopped because a source failed."""
    with ExitStack() as stack:
        service = Service(config, engine, stop, stack)
        notify("READY=1")
        while not stop.is_set():
            time.sleep(TICK_S)  # Not stop.wait: a signal handler that sets it here would need its lock.
            if reloads and not reloads.empty():
                reloads.get()
                service.reload()
            service.tick()
        notify("STOPPING=1")
    return not service.failed


class Service:
    """Running from its construction until `stack` is closed."""

    def __init__(self, config: Config, engine: Engine, stop: threading.Event, stack: ExitStack) -> None:
        self.failed = False
        self._stop = stop
        self._version = version("ringtrue")
        self._problems: set[str] = set()
        self._heartbeat_at = 0.0
        self._released_at_busy_s = 0.0
        spool: Spool = DiskSpool(config.events.spool) if config.events.spool else NullSpool()
        stack.callback(spool.close)
        counts, ledger = Counts(), Ledger(spool, config.events.mask_numbers)
        self._publisher = Publisher(
            parts.destinations(config), config.events, spool, (counts.note, ledger.note)
        )
        stack.callback(self._publisher.close)
        self._publish = self._publisher.publish
        self._answers = FirstAnswers(DriftMonitor(engine.tables), self._publish)
        self._pool = stack.enter_context(closing(Pool(engine, self._answers.publish, config.pool)))
        intake = Intake(self._pool, config.filter, self._publish, ledger.opened)
        openers = parts.sources(config)
        watches = [SourceWatch(name, intake, counts) for name in openers]
        self._health = Health(self._pool, counts, watches, self._publisher.outboxes, spool)
        if config.metrics:
            self._health.quiet_s = config.metrics.quiet_s
            stack.enter_context(closing(WebServer(config.metrics, registry_of(self._health), self._health)))

        sources = {name: open_source() for name, open_source in openers.items()}
        described = {name: source.describe() for name, source in sources.items()}
        self._publish(Ready(version=self._version, sources=described, **readiness.describe(engine)))
        for event in ledger.orphans():
            self._publish(event)
        for watch in watches:
            thread = threading.Thread(target=self._run, args=(sources[watch.name], watch), name=watch.name)
            thread.start()
            stack.callback(thread.join)
        for watch in watches:
            stack.callback(watch.stop.set)
        self._health.running = True
        stack.callback(setattr, self._health, "running", False)

    def tick(self) -> None:
        self._pool.check_media()
        self._publisher.summarise_floods()
        if self._pool.busy_s > self._released_at_busy_s and not self._pool.legs:
            self._released_at_busy_s = self._pool.busy_s
            release_memory()
        problems = self._health.problems()
        if "stuck" not in problems:
            notify("WATCHDOG=1")
        self._announce(problems)

    def reload(self) -> None:
        """New legs get new tables, voiceprints and prompts, all of them or none. The models are shared."""
        old = self._pool.engine
        try:
            new = old.reloaded()
            described = readiness.describe(new)
        except Exception as error:  # Whatever is wrong with a file, the calls go on.
            self._publish(ReloadFailed(error=str(error)))
            return
        if new.tables != old.tables:
            self._answers.monitor = DriftMonitor(new.tables)
        self._pool.engine = new
        self._publish(Reloaded(**described))

    def _announce(self, problems: dict[str, str]) -> None:
        """A site that has no Prometheus learns of each change from its log."""
        if problems.keys() != self._problems:
            for name in problems.keys() - self._problems:
                log.error("unhealthy: %s", problems[name])
            self._problems = set(problems)
            self._publish(HealthChanged(healthy=not problems, problems=problems))
            notify(f"STATUS=Unhealthy: {', '.join(problems)}" if problems else "STATUS=Healthy")
        if time.monotonic() >= self._heartbeat_at:
            self._heartbeat_at = time.monotonic() + HEARTBEAT_S
            self._publish(
                Heartbeat(
                    healthy=not problems, problems=problems, legs=self._pool.legs, version=self._version
                )
            )

    def _run(self, source: Source, watch: SourceWatch) -> None:
        try:
            source.run(watch, watch.stop)
        except Exception as error:
            log.exception("the %s source failed", watch.name)
            self._publish(SourceError(source=watch.name, error=str(error)))
            self.failed = True
            self._stop.set()
