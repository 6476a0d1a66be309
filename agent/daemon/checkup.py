"""Tries each thing that the daemon will need, and says how to mend what is amiss."""

import os
import threading
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, Literal, NamedTuple, NoReturn

from agent.daemon import capacity, parts, readiness
from agent.demo.ports import HOST, free_port
from agent.engine import Engine
from agent.errors import InputError
from agent.events.destination import Record, Refused
from agent.events.record import time_of
from agent.events.spool import DiskSpool, SpoolInUse, lock_folder
from agent.events.types import Check, Event
from agent.ingest.source import new_leg_id
from agent.leg import LegInfo
from agent.media.codecs import open_decoder
from agent.media.codecs.base import CodecError
from agent.media.formats import Format
from agent.settings import Config, SipSettings

CODECS = dict.fromkeys(("PCMU", "PCMA", "G722", "G729", "GSM", "iLBC", "AMR", "speex"), 8000)
CODECS |= {"AMR-WB": 16_000, "opus": 48_000}
"""EVS is left out, since no distribution has its library."""
SOURCE_ADVICE = {
    "mirror": "`ip link` lists the interfaces. scripts/install grants the capability; to check, be root.",
    "sound": "`python -m sounddevice` lists the devices.",
}
PORT_ADVICE = "If it is the port, `ss -lntup` shows what holds it, and `ip address` this machine's addresses."


class CheckResult(NamedTuple):
    state: Literal["ok", "warning", "problem"]
    subject: str
    text: str


def checkup(config: Config) -> Iterator[CheckResult]:
    running = False
    try:
        if config.events.spool:
            yield _spool(config.events.spool)
    except SpoolInUse:
        running = True
        yield CheckResult("ok", "ports", "not tried, since a daemon is running with this configuration")
    yield from _codecs()
    yield from _sources(_on_spare_ports(config) if running else config)
    yield from _destinations(config)
    try:
        engine = Engine(config.models, config.decision)
    except InputError as error:
        advice = "Mend that under [models], or leave the table out to use Ringtrue's own on the CPU."
        yield CheckResult("problem", "models", f"{error}. {advice}")
    else:
        yield from _models(engine)
        yield from _speed(engine, config.pool.threads)


def _speed(engine: Engine, threads: int) -> Iterator[CheckResult]:
    legs, new_legs = capacity.measure(engine, threads)
    text = f"at most {legs:.0f} concurrent legs heard in full, if each talks half of the time"
    yield CheckResult("ok", "capacity", f"{text}, on {threads} threads: plan for half of that")
    yield CheckResult("ok", "speed", f"at most {new_legs:.1f} new legs a second given a first answer")


def _spool(folder: Path) -> CheckResult:
    try:
        if os.geteuid() == 0 and not (folder.exists() and folder.stat().st_uid == 0):
            if folder.exists():
                os.close(lock_folder(folder))
            return CheckResult("ok", "spool", f"{folder} is not tried, since root would then own its files")
        with closing(DiskSpool(folder)) as spool:
            if spool.error:
                return CheckResult(
                    "problem", "spool", f"{folder}: {spool.error}. Free some space on its disk."
                )
    except SpoolInUse:
        raise
    except InputError as error:
        return CheckResult(
            "problem", "spool", f"{error}. Give it a folder that the daemon's user can write to."
        )
    return CheckResult("ok", "spool", str(folder))


def _codecs() -> Iterator[CheckResult]:
    present = []
    for name, clock in CODECS.items():
        try:
            open_decoder(Format(name, clock))
            present.append(name)
        except CodecError as error:
            yield CheckResult("warning", "codecs", f"{name}: {error}")
    yield CheckResult("ok", "codecs", " ".join(present))


def _on_spare_ports(config: Config) -> Config:
    """Only the PJSIP build is left to be tried."""
    return Config(sip=config.sip and SipSettings(f"{HOST}:{free_port()}", max_calls=config.sip.max_calls))


class _Nobody:
    """The consumer for a source that is stopped before it starts."""

    def open(self, info: LegInfo) -> NoReturn:
        raise InputError("a call came in during the check")

    def report(self, event: Event) -> None: ...


def _sources(config: Config) -> Iterator[CheckResult]:
    (stopped := threading.Event()).set()
    for name, open_source in parts.sources(config).items():
        try:
            source = open_source()
            source.run(_Nobody(), stopped)
        except InputError as error:
            yield CheckResult("problem", name, f"{error}. {SOURCE_ADVICE.get(name, PORT_ADVICE)}")
        else:
            about = source.describe()
            if config.sip and name == "sip":
                yield _pjsip(about, config.sip)
            elif name == "siprec":
                takes = f"takes {about['call_limit']} calls, in {' '.join(about['codecs'])}"
                yield CheckResult("ok", name, f"{' '.join(about['listen'])} {takes}")
            else:
                yield CheckResult(
                    "ok", name, " ".join(about["listen"]) if "listen" in about else "can be opened"
                )


def _pjsip(build: dict[str, Any], settings: SipSettings) -> CheckResult:
    text = (
        f"PJSIP {build['pjsip']} takes {build['call_limit']} calls a worker, in {' '.join(build['codecs'])}"
    )
    if build["call_limit"] >= settings.max_calls:
        return CheckResult("ok", "sip", text)
    advice = f"For {settings.max_calls} calls, use [siprec] or build your own PJSIP: docs/install.md"
    return CheckResult("warning", "sip", f"{text}. {advice}")


def _destinations(config: Config) -> Iterator[CheckResult]:
    try:
        destinations = list(parts.destinations(config))
    except InputError as error:
        yield CheckResult("problem", "destinations", str(error))
        return
    for destination in destinations:
        try:
            event = Check(time=time_of(), id=new_leg_id(), node=config.events.node)
            yield CheckResult("ok", destination.name, destination.try_out(Record.of(event)))
        except (OSError, Refused) as error:
            advice = f"See that the other end is running and reachable, and agrees with [{destination.name}]."
            yield CheckResult("problem", destination.name, f"{error}. {advice}")


def _models(engine: Engine) -> Iterator[CheckResult]:
    about = readiness.describe(engine)
    yield CheckResult(
        "ok", "models", ", ".join(f"{name} on {where}" for name, where in about["placement"].items())
    )
    yield CheckResult("ok", "tables", f"{len(engine.tables.tables)} in {engine.models.tables}")
    yield CheckResult("ok", "enrolled", f"{about['enrolled']} in {engine.models.enrollments}")
    yield from (CheckResult("warning", "models", warning) for warning in about["warnings"])
