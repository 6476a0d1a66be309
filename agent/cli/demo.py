"""`ringtrue demo`: the daemon, two calls over loopback, and a syslog collector that prints what it gets."""

import argparse
import json
import socket
import threading
import time
import uuid
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import soundfile

import agent.demo
from agent.addresses import Address
from agent.daemon.service import serve
from agent.demo.phone import TIMEOUT_S, call_by_audiosocket, call_by_sip
from agent.demo.ports import HOST, free_port
from agent.engine import Engine
from agent.errors import InputError
from agent.events.record import Fields
from agent.ingest.sip import source as sip
from agent.settings import (
    AudioSocketSettings,
    Config,
    SiprecSettings,
    SipSettings,
    StdoutSettings,
    SyslogSettings,
)

SOURCES: dict[str, Any] = {"sip": SipSettings, "siprec": SiprecSettings, "audiosocket": AudioSocketSettings}
CLIPS = {"genuine": "a person speaking French", "synthetic": "text-to-speech"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--source",
        choices=SOURCES,
        type=str.lower,
        help="how to call (default: sip where pjsua2 is installed, and otherwise siprec)",
    )


def main(args: argparse.Namespace) -> int:
    source = args.source or ("sip" if sip.available() else "siprec")
    address = Address(HOST, free_port())
    stop = threading.Event()
    with socket.socket(type=socket.SOCK_DGRAM) as collector, ThreadPoolExecutor(2) as threads:
        collector.bind((HOST, 0))
        collector.settimeout(0.2)
        config = Config(
            **{source: SOURCES[source](str(address))},
            syslog=SyslogSettings(f"udp://{Address(*collector.getsockname())}"),
            stdout=StdoutSettings(enabled=False),
        )
        call = call_by_audiosocket if source == "audiosocket" else call_by_sip
        print(f"Starting the daemon: [{source}] on {address}, syslog to {config.syslog.url}\n", flush=True)
        daemon = threads.submit(serve, config, Engine(), stop)
        try:
            _show_until("ready", collector, daemon)
            outcomes = []
            for name, description in CLIPS.items():
                print(f"\nCalling with the {name} voice, {description}\n", flush=True)
                pcm, _ = soundfile.read(Path(agent.demo.__file__).with_name(f"{name}.wav"), dtype="int16")
                calling = threads.submit(call, address, str(uuid.uuid4()), pcm)
                outcomes.append(
                    f"{name:>9} voice: {_outcome(_show_until('leg_end', collector, daemon, calling))}"
                )
                calling.result()
        finally:
            stop.set()
    print("", *outcomes, sep="\n")
    return 0


def _show_until(kind: str, collector: socket.socket, *jobs: Future[Any]) -> list[Fields]:
    """Print syslog's records as they come, up to an event of this kind. A job that fails raises its error."""
    events: list[Fields] = []
    deadline = time.monotonic() + TIMEOUT_S
    while not events or events[-1]["event"] != kind:
        try:
            record = collector.recv(65536).decode()
        except TimeoutError:
            for job in filter(Future.done, jobs):
                job.result()
            if time.monotonic() > deadline:
                raise InputError(f"syslog received no {kind} event within {TIMEOUT_S:.0f} s") from None
        else:
            print(record, flush=True)
            events.append(json.loads(record[record.index("{") :]))
    return events


def _outcome(events: list[Fields]) -> str:
    answer = [event for event in events if event["event"] in ("commit", "defer")][-1]
    verdict = answer.get("verdict") or f"deferred ({answer['reason']})"
    return f"{verdict} after {answer['speech_s']} s of speech, p_spoof {answer['p_spoof']}"
