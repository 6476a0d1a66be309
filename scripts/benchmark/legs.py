"""What the daemon costs when it is idle, and what each leg adds, on real-time calls over loopback."""

import math
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from agent.demo.phone import paced
from agent.demo.ports import HOST
from agent.errors import InputError
from agent.ingest.listener import Address
from agent.media.codecs.base import PACKETS_PER_S
from agent.offline.sheets import Sheet
from scripts.load.calls import AudioSocketCall, Call, OverheardCall, SipCall, SiprecCall, WebSocketCall
from scripts.load.programs import Agent
from scripts.load.voices import Voice

LEGS = 24
FEW_LEGS = 2
CALLS_PER_WORKER = 4
"""The limit of the trial PJSIP."""
SETTLE_S = 0.6
WINDOW_S = 2.0
PATIENCE_S = 30
CONFIGURATIONS = (("sip", "audiosocket"), ("sip",), ("mirror",), ("audiosocket",), ("websocket",))
RTP_CODECS = ("pcmu", "pcma", "g722", "g729", "gsm", "amr-nb", "amr-wb", "opus", "speex-nb", "evs")
WAYS: dict[type[Call], Sequence[str]] = {
    SipCall: RTP_CODECS,
    SiprecCall: RTP_CODECS,
    OverheardCall: RTP_CODECS,
    AudioSocketCall: ("pcm8",),
    WebSocketCall: ("pcm8", "pcmu", "pcma", "g722"),
}
HASTY = "[decision]\ntheta = 0.501\nsteps = 1\nmin_speech_s = 0\nrecheck_s = 0"
"""Has each leg decided at once, and then left to rest, so that no examination falls in a measurement."""


def measure(recordings: Sequence[Path]) -> Iterator[Sheet]:
    yield Sheet(
        "The daemon alone, with syslog and any PJSIP worker",
        ("Sources", "Ready, s", "PSS, MB", "RSS, MB", "% of a core"),
        [_alone(sources) for sources in CONFIGURATIONS],
        "Ready is from exec to the event. Memory and CPU are summed over the processes.",
    )
    yield Sheet(
        "% of a core for each leg",
        ("Source", "Codec", "Legs", "Idle", "Decided"),
        [row for kind, codecs in WAYS.items() for row in _by_way(kind, codecs, recordings)],
        "Above the cost of the same daemon without calls. An idle leg hears line noise, and a decided one\n"
        f"rests. Each PJSIP worker has {CALLS_PER_WORKER} calls. iLBC is left out for want of an encoder.",
    )


def _alone(sources: Sequence[str]) -> list[str]:
    began = time.monotonic()
    try:
        with _running(sources) as agent:
            ready_s = time.monotonic() - began
            load, usage = _load(agent, []), agent.usage()
    except InputError as error:
        return [" + ".join(sources), f"not run: {error}", "", "", ""]
    return [
        " + ".join(sources),
        f"{ready_s:.2f}",
        f"{usage.pss_mb:.0f}",
        f"{usage.rss_mb:.0f}",
        f"{load:.2f}",
    ]


def _by_way(kind: type[Call], codecs: Sequence[str], recordings: Sequence[Path]) -> Iterator[list[str]]:
    table = "sip" if issubclass(kind, SipCall) else kind.source
    workers = math.ceil(LEGS / CALLS_PER_WORKER) if table == "sip" else 1
    try:
        with _running([table], HASTY, workers) as agent:
            host, port = agent.addresses[table]
            addresses = [Address(host, port + number // CALLS_PER_WORKER % workers) for number in range(LEGS)]
            without = _load(agent, [])
            for codec, legs in [(codecs[0], FEW_LEGS), *((codec, LEGS) for codec in codecs)]:
                try:
                    loads = _idle_and_decided(agent, kind, addresses[: legs // kind.legs], codec, recordings)
                    cells = [f"{(load - without) / legs:.3f}" for load in loads]
                except (InputError, OSError) as error:
                    cells = ["", f"not run: {error}"]
                yield [kind.source, codec, str(legs), *cells]
    except InputError as error:
        yield [kind.source, "", "", "", f"not run: {error}"]


def _idle_and_decided(
    agent: Agent, kind: type[Call], addresses: Sequence[Address], codec: str, recordings: Sequence[Path]
) -> tuple[float, float]:
    noise, voice = Voice.line_noise(codec), Voice.read(recordings[0], codec)
    calls: list[Call] = []
    with ExitStack() as ends:
        for address in addresses:
            call = kind(address, [noise] * kind.legs, 0)
            ends.enter_context(call.sockets)
            call.dial()
            ends.callback(call.hang_up)
            calls.append(call)
        idle, due = _load(agent, calls), len(agent.events("commit")) + len(calls) * kind.legs
        for call in calls:
            call.voices = [voice] * kind.legs
        for count in paced(range(PATIENCE_S * PACKETS_PER_S)):
            _speak(calls)
            if count % 10 == 0 and len(agent.events("commit")) >= due:
                return idle, _load(agent, calls)
        raise InputError(f"the legs were not decided within {PATIENCE_S} s")


def _load(agent: Agent, calls: Sequence[Call]) -> float:
    """The percentage of a core that it takes while these calls go on."""
    marks = []
    first, last = (round(seconds * PACKETS_PER_S) for seconds in (SETTLE_S, SETTLE_S + WINDOW_S))
    for count in paced(range(last + 1)):
        if count in (first, last):
            marks.append((agent.cpu_s(), time.monotonic()))
        _speak(calls)
    (cpu_s, began), (later_cpu_s, ended) = marks
    return 100 * (later_cpu_s - cpu_s) / (ended - began)


def _speak(calls: Sequence[Call]) -> None:
    for call in calls:
        call.speak()


@contextmanager
def _running(sources: Sequence[str], tables: str = "", sip_workers: int = 1) -> Iterator[Agent]:
    with TemporaryDirectory() as folder, socket.socket(type=socket.SOCK_DGRAM) as collector:
        collector.bind((HOST, 0))
        syslog = f"udp://{Address(*collector.getsockname())}"
        agent = Agent(Path(folder), "agent", sources, syslog, tables, sip_workers)
        agent.start()
        try:
            yield agent
        finally:
            agent.stop()
