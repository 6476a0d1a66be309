"""What the daemon costs when it is idle, and what each leg adds, on real-time calls over loopback."""

import math
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from agent.addresses import Address
from agent.demo.phone import paced
from agent.demo.ports import HOST
from agent.errors import InputError
from agent.media.codecs.base import PACKETS_PER_S
from agent.media.frontend import DOZE_AFTER_S
from agent.offline.sheets import Sheet
from scripts.load.calls import AudioSocketCall, Call, OverheardCall, SipCall, SiprecCall, WebSocketCall
from scripts.load.programs import Agent, wait_for
from scripts.load.traffic import Traffic
from scripts.load.voices import Voice

LEGS = 16
FEW_LEGS = 4
CALLS_PER_WORKER = 4
"""The limit of the trial PJSIP."""
SETTLE_S = 0.5
WINDOW_S = 1.6
"""Four of the longest intervals at which a source reads."""
PATIENCE_S = 30
BUSY_LEGS = 8
BUSY_S = 5
DESIGNED = ("sip", "audiosocket")
CONFIGURATIONS = (DESIGNED, ("sip",), ("mirror",), ("audiosocket",), ("websocket",))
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
        [row for sources in CONFIGURATIONS for row in _alone(sources, recordings)],
        "Ready is from exec to the event. Memory and CPU are summed over the processes.",
    )
    yield Sheet(
        "% of a core for each leg",
        ("Source", "Codec", "Legs", "Idle", "Decided"),
        [
            row
            for kind, codecs in WAYS.items()
            for tried, legs in ((codecs[:1], FEW_LEGS), (codecs, LEGS))
            for row in _by_way(kind, tried, legs, recordings)
        ],
        "Above the cost of the same daemon without calls. An idle leg hears line noise, and a decided one\n"
        f"rests. A PJSIP worker has {CALLS_PER_WORKER} calls, and answers 488 to a codec that it lacks.\n"
        "iLBC is left out for want of an encoder.",
    )


def _alone(sources: Sequence[str], recordings: Sequence[Path]) -> Iterator[list[str]]:
    name, began = " + ".join(sources), time.monotonic()
    try:
        with _running(sources) as agent:
            yield [name, f"{time.monotonic() - began:.2f}", *_at_rest(agent)]
            if sources == DESIGNED:
                traffic = Traffic([Voice.read(path) for path in recordings[:BUSY_LEGS]])
                ways = [(SipCall, agent.addresses["sip"]), (AudioSocketCall, agent.addresses["audiosocket"])]
                traffic.run(ways, BUSY_LEGS, BUSY_S, 1)
                traffic.wind_down(BUSY_S)
                wait_for(lambda: len(agent.events("leg_end")) == len(traffic.placed))
                yield [f"{name}, after {len(traffic.placed)} calls", "", *_at_rest(agent)]
    except InputError as error:
        yield [name, "", "", "", f"not run: {error}"]


def _at_rest(agent: Agent) -> list[str]:
    load, usage = _load(agent, [], SETTLE_S, WINDOW_S), agent.usage()
    return [f"{usage.pss_mb:.0f}", f"{usage.rss_mb:.0f}", f"{load:.2f}"]


def _by_way(
    kind: type[Call], codecs: Sequence[str], legs: int, recordings: Sequence[Path]
) -> Iterator[list[str]]:
    table = "sip" if issubclass(kind, SipCall) else kind.source
    workers = math.ceil(legs / CALLS_PER_WORKER) if table == "sip" else 1
    try:
        with _running([table], HASTY, workers) as agent:
            host, port = agent.addresses[table]
            addresses = [Address(host, port + number % workers) for number in range(legs // kind.legs)]
            without = _load(agent, [], SETTLE_S, WINDOW_S)
            for codec in codecs:
                try:
                    loads = _idle_and_decided(agent, kind, addresses, codec, recordings)
                    cells = [f"{(load - without) / legs:.3f}" for load in loads]
                except (InputError, OSError) as error:
                    cells = ["", f"not run: {error}"]
                yield [kind.source, codec, str(legs), *cells]
    except InputError as error:
        yield [kind.source, "", str(legs), "", f"not run: {error}"]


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
        idle = _load(agent, calls, DOZE_AFTER_S, WINDOW_S * 3 / 4)
        due = len(agent.events("commit")) + len(calls) * kind.legs
        for call in calls:
            call.voices = [voice] * kind.legs
        for count in paced(range(PATIENCE_S * PACKETS_PER_S)):
            _speak(calls)
            if count % 10 == 0 and len(agent.events("commit")) >= due:
                return idle, _load(agent, calls, SETTLE_S, WINDOW_S)
        raise InputError(f"the legs were not decided within {PATIENCE_S} s")


def _load(agent: Agent, calls: Sequence[Call], after_s: float, for_s: float) -> float:
    """The percentage of a core that it takes while these calls go on."""
    marks = []
    first, last = (round(seconds * PACKETS_PER_S) for seconds in (after_s, after_s + for_s))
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
