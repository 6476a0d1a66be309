"""Start everything in order, wait, and stop it in the reverse order."""

import copy
import logging
import threading
import time
from contextlib import ExitStack, closing
from importlib.metadata import version
from queue import SimpleQueue

from agent.daemon import parts
from agent.daemon.answers import FirstAnswers
from agent.daemon.config import Config
from agent.daemon.health import Health
from agent.daemon.intake import Intake
from agent.daemon.ledger import Ledger
from agent.daemon.metrics import Counts, Readings
from agent.daemon.pool import Pool
from agent.daemon.systemd import notify
from agent.daemon.web import WebServer
from agent.decide.drift import DriftMonitor
from agent.decide.tables import Tables
from agent.detect.heap import release_memory
from agent.engine import Engine, load_identity
from agent.events.publisher import Publisher
from agent.events.spool import DiskSpool, Spool
from agent.ingest.source import Source
from agent.leg import Event

TICK_S = 0.25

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
        self._stuck: list[str] = []
        self._released_at_busy_s = 0.0
        spool = stack.enter_context(
            closing(DiskSpool(config.events.spool) if config.events.spool else Spool())
        )
        self._publisher = stack.enter_context(
            closing(Publisher(parts.destinations(config), config.events, spool))
        )
        self._counts = Counts()
        self._ledger = Ledger(spool, config.events.masked)
        self._answers = FirstAnswers(DriftMonitor(engine.tables), self._publish)
        self._pool = stack.enter_context(closing(Pool(engine, self._answers.publish, config.pool)))
        self._intake = Intake(self._pool, config.filter, self._publish, self._ledger.opened)
        self._health = Health(self._pool)
        if config.metrics:
            self._counts.registry.register(Readings(self._pool, self._health, self._publisher.outboxes))
            stack.enter_context(closing(WebServer(config.metrics, self._counts.registry, self._health)))

        sources = {name: open_source() for name, open_source in parts.sources(config).items()}
        described = {name: source.describe() for name, source in sources.items()}
        self._publish(
            {"event": "ready", "version": version("ringtrue"), "sources": described, **engine.describe()}
        )
        for event in self._ledger.orphans():
            self._publish(event)
        pulses = {name: self._health.watch(name) for name in sources}
        for name, source in sources.items():
            thread = threading.Thread(target=self._run, args=(name, source, pulses[name]), name=name)
            thread.start()
            stack.callback(thread.join)
        for pulse in pulses.values():
            stack.callback(pulse.set)

    def tick(self) -> None:
        self._pool.check_media()
        self._intake.summarise()
        if self._pool.busy_s > self._released_at_busy_s and self._pool.resting:
            self._released_at_busy_s = self._pool.busy_s
            release_memory()
        stuck = self._health.stuck()
        if not stuck:
            notify("WATCHDOG=1")
        elif stuck != self._stuck:
            log.error("stuck: %s", ", ".join(stuck))
        self._stuck = stuck

    def reload(self) -> None:
        """New legs get new tables and voiceprints, all of them or none. The models are shared."""
        old = self._pool.engine
        new = copy.copy(old)
        try:
            new.tables = Tables.load(old.models.tables, old.bundle.scoring_checksums)
            new.identity = load_identity(old.models, old.bundle, old.policy)
            described = new.describe()
        except Exception as error:  # Whatever is wrong with a file, the calls go on.
            self._publish({"event": "reload_failed", "error": str(error)})
            return
        if new.tables != old.tables:
            self._answers.monitor = DriftMonitor(new.tables)
        self._pool.engine = new
        self._publish({"event": "reloaded", **described})

    def _publish(self, event: Event) -> None:
        self._publisher.publish(event)
        self._counts.note(event)
        self._ledger.note(event)

    def _run(self, name: str, source: Source, stop: threading.Event) -> None:
        try:
            source.run(self._intake, stop)
        except Exception as error:
            log.exception("the %s source failed", name)
            self._intake.report({"event": "source_error", "source": name, "error": str(error)})
            self.failed = True
            self._stop.set()
