"""The sources and destinations that a configuration asks for."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from agent.actions.asterisk import Asterisk
from agent.actions.freeswitch import FreeSwitch
from agent.actions.notify import notifiers
from agent.actions.webhook import Webhook
from agent.events.destination import Destination
from agent.events.stdout import Stdout
from agent.events.syslog import Syslog
from agent.ingest.audiosocket import AudioSocketSource
from agent.ingest.mirror import MirrorSource
from agent.ingest.sip.source import SipSource
from agent.ingest.siprec.source import SiprecSource
from agent.ingest.sound import SoundSource
from agent.ingest.source import Source
from agent.ingest.websocket import WebSocketSource
from agent.settings import Config

SOURCES: dict[str, Callable[[Any], Source]] = {
    "audiosocket": AudioSocketSource,
    "websocket": WebSocketSource,
    "mirror": MirrorSource,
    "sound": SoundSource,
    "siprec": SiprecSource,
    "sip": SipSource,  # Last, so that no other's mistake leaves its processes behind.
}


def sources(config: Config) -> dict[str, Callable[[], Source]]:
    """How to open each."""
    return {name: partial(kind, table) for name, kind in SOURCES.items() if (table := getattr(config, name))}


def destinations(config: Config) -> Iterator[Destination]:
    if config.asterisk:
        yield Asterisk(config.asterisk)
    if config.freeswitch:
        yield FreeSwitch(config.freeswitch)
    if config.notify:
        yield from notifiers(config.notify)
    if config.webhook:
        yield Webhook(config.webhook)
    if config.syslog.enabled:
        yield Syslog(config.syslog, config.events.node)
    if config.stdout.enabled:
        yield Stdout()
