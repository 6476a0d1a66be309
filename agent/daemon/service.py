"""Start everything in order, wait, and stop it in the reverse order."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from importlib.metadata import version

from agent.config import Config
from agent.daemon.answers import FirstAnswers
from agent.daemon.intake import Intake
from agent.daemon.pool import Pool
from agent.decide.drift import DriftMonitor
from agent.engine import Engine
from agent.events.outbox import Destination
from agent.events.publisher import Publisher
from agent.events.stdout import Stdout
from agent.events.syslog import Syslog
from agent.ingest.audiosocket import AudioSocketSource
from agent.ingest.mirror import MirrorSource
from agent.ingest.sip.source import SipSource
from agent.ingest.sound import SoundSource
from agent.ingest.source import Source
from agent.ingest.websocket import WebSocketSource

TICK_S = 0.25

log = logging.getLogger(__name__)


def serve(config: Config, engine: Engine, stop: threading.Event) -> bool:
    """Run until `stop` is set, and end every leg. Returns False if it stopped because a source failed."""
    failed = threading.Event()
    with ExitStack() as stack:
        publisher = stack.enter_context(closing(Publisher(_destinations(config))))
        answers = FirstAnswers(DriftMonitor(engine.tables), publisher.publish)
        pool = stack.enter_context(closing(Pool(engine, answers.publish, config.pool)))
        intake = Intake(pool, config.filter, publisher.publish)

        def run(name: str, source: Source) -> None:
            try:
                source.run(intake, stop)
            except Exception as error:
                log.exception("the %s source failed", name)
                intake.report({"event": "source_error", "source": name, "error": str(error)})
                failed.set()
                stop.set()

        sources = dict(_sources(config))
        publisher.publish(
            {
                "event": "ready",
                "version": version("ringtrue"),
                "sources": {name: source.describe() for name, source in sources.items()},
                **engine.describe(),
            }
        )
        for name, source in sources.items():
            thread = threading.Thread(target=run, args=(name, source), name=name)
            thread.start()
            stack.callback(thread.join)
        stack.callback(stop.set)
        while not stop.is_set():
            time.sleep(TICK_S)  # Not stop.wait: a signal handler that sets it here would need its lock.
            pool.check_media()
            intake.summarise()
    return not failed.is_set()


def _destinations(config: Config) -> Iterator[Destination]:
    if config.syslog.enabled:
        yield Syslog(config.syslog)
    if config.stdout.enabled:
        yield Stdout()


def _sources(config: Config) -> Iterator[tuple[str, Source]]:
    if config.audiosocket:
        yield "audiosocket", AudioSocketSource(config.audiosocket)
    if config.websocket:
        yield "websocket", WebSocketSource(config.websocket)
    if config.mirror:
        yield "mirror", MirrorSource(config.mirror)
    if config.sound:
        yield "sound", SoundSource(config.sound)
    if config.sip:
        yield "sip", SipSource(config.sip)
