"""What the daemon costs when it is idle, and what each leg adds, on real-time calls over loopback."""

import itertools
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

LEGS = 100
SIP_LEGS = 32
CALLS_PER_WORKER = 4
"""The limit of the trial PJSIP."""
SETTLE_S = 0.5
WINDOW_S = 2.0
"""Two of the intervals at which the pool serves a leg."""
IDLE_AFTER_S = DOZE_AFTER_S + 1.5
"""By then a new leg's pace has been checked, and it dozes."""
PATIENCE_S = 30
BUSY_LEGS = 8
BUSY_S = 5
DESIGNED = ("siprec", "audiosocket")
CONFIGURATIONS = (DESIGNED, ("siprec",), ("sip",), ("mirror",), ("audiosocket",), ("websocket",))
RTP_CODECS = ("pcmu", "pcma", "g722", "g729", "gsm", "amr-nb", "amr-wb", "opus", "speex-nb", "evs")
WAYS: dict[type[Call], Sequence[str]] = {
    SipCall: ("pcmu", "g722"),
    SiprecCall: RTP_CODECS,
    OverheardCall: ("pcmu", "g722", "opus"),
    AudioSocketCall: ("pcm8",),
    WebSocketCall: ("pcm8", "pcmu", "pcma", "g722"),
}
TALK_S = 4.0
"""A talking leg is measured for this long, once it has had its first answer."""


def measure(recordings: Sequence[Path]) -> Iterator[Sheet]:
    yield Sheet(
        "The daemon alone, with syslog and any PJSIP worker",
        ("Sources", "Ready, s", "PSS, MB", "RSS, MB", "% of a core"),
        [row for sources in CONFIGURATIONS for row in _alone(sources, recordings)],
        "Ready is from exec to the event. Memory and CPU are summed over the processes.",
    )
    yield Sheet(
        "% of a core for each leg",
        ("Source", "Codec", "Idle", "Talking"),
        [row for kind, codecs in WAYS.items() for row in _by_way(kind, codecs, recordings)],
        f"With {LEGS} legs, above the cost of the same daemon without calls. An idle leg hears line noise.\n"
        "A talking leg hears a person without a pause, after its first answer.\n"
        f"PJSIP has {SIP_LEGS} legs, {CALLS_PER_WORKER} to a worker. iLBC has no encoder, so it is left out.",
    )


def _alone(sources: Sequence[str], recordings: Sequence[Path]) -> Iterator[list[str]]:
    name, began = " + ".join(sources), time.monotonic()
    try:
        with _running(sources) as agent:
            yield [name, f"{time.monotonic() - began:.2f}", *_at_rest(agent)]
            if sources == DESIGNED:
                traffic = Traffic([Voice.read(path) for path in recordings[:BUSY_LEGS]])
                ways = [
                    (SiprecCall, agent.addresses["siprec"]),
                    (AudioSocketCall, agent.addresses["audiosocket"]),
                ]
                traffic.run(ways, BUSY_LEGS, BUSY_S, 1)
                traffic.wind_down(BUSY_S)
                wait_for(lambda: len(agent.events("leg_end")) == len(traffic.placed))
                yield [f"{name}, after {len(traffic.placed)} calls", "", *_at_rest(agent)]
    except InputError as error:
        yield [name, "", "", "", f"not run: {error}"]


def _at_rest(agent: Agent) -> list[str]:
    load, usage = _load(agent, [], SETTLE_S, WINDOW_S), agent.usage()
    return [f"{usage.pss_mb:.0f}", f"{usage.rss_mb:.0f}", f"{load:.2f}"]


def _by_way(kind: type[Call], codecs: Sequence[str], recordings: Sequence[Path]) -> Iterator[list[str]]:
    table = kind.source
    legs = SIP_LEGS if table == "sip" else LEGS
    workers = math.ceil(legs / CALLS_PER_WORKER) if table == "sip" else 1
    try:
        with _running([table], workers) as agent:
            host, port = agent.addresses[table]
            addresses = [Address(host, port + number % workers) for number in range(legs // kind.legs)]
            without = _load(agent, [], SETTLE_S, WINDOW_S)
            for codec in codecs:
                try:
                    loads = _idle_and_talking(agent, kind, addresses, codec, recordings)
                    cells = [f"{(load - without) / legs:.3f}" for load in loads]
                except (InputError, OSError) as error:
                    cells = ["", f"not run: {error}"]
                yield [kind.source, codec, *cells]
    except InputError as error:
        yield [kind.source, "", "", f"not run: {error}"]


def _idle_and_talking(
    agent: Agent, kind: type[Call], addresses: Sequence[Address], codec: str, recordings: Sequence[Path]
) -> tuple[float, float]:
    noise, voices = Voice.line_noise(codec), [Voice.levelled(path, codec) for path in recordings[:LEGS]]
    calls: list[Call] = []
    with ExitStack() as ends:
        for address in addresses:
            call = kind(address, [noise] * kind.legs, 0)
            ends.enter_context(call.sockets)
            call.dial()
            ends.callback(call.hang_up)
            calls.append(call)
        idle = _load(agent, calls, IDLE_AFTER_S, WINDOW_S)
        talkers, ids = itertools.cycle(voices), {call.call_id for call in calls}
        for call in calls:
            call.voices = [next(talkers) for _ in range(kind.legs)]
        for count in paced(range(PATIENCE_S * PACKETS_PER_S)):
            _speak(calls)
            if count % 25 == 0:
                answers = (*agent.events("commit"), *agent.events("defer"))
                if len({each["leg"] for each in answers if each["call_id"] in ids}) == len(calls) * kind.legs:
                    return idle, _load(agent, calls, SETTLE_S, TALK_S)
        raise InputError(f"the legs were not answered within {PATIENCE_S} s")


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
def _running(sources: Sequence[str], sip_workers: int = 1) -> Iterator[Agent]:
    with TemporaryDirectory() as folder, socket.socket(type=socket.SOCK_DGRAM) as collector:
        collector.bind((HOST, 0))
        syslog = f"udp://{Address(*collector.getsockname())}"
        agent = Agent(Path(folder), "agent", sources, syslog, sip_workers=sip_workers)
        agent.start()
        try:
            yield agent
        finally:
            agent.stop()
