"""CPU per second of speech, beside the plain recipe: one FP32 AASIST window at every 0.25 s step."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime
import torch

from agent.decide.segments import LONGEST_S
from agent.demo.phone import SAMPLES, rtp
from agent.detect.bundle import Bundle
from agent.detect.detectors import Detector
from agent.detect.window import STEP_SECONDS, Window
from agent.engine import Engine
from agent.errors import InputError
from agent.events.record import Fields
from agent.ingest.duplex import Duplex
from agent.leg import LegInfo
from agent.media.audio import Audio, Samples
from agent.media.codecs.base import PACKETS_PER_S, to_pcm
from agent.media.codecs.g711 import MU_LAW
from agent.media.formats import STATIC_FORMATS
from agent.media.frontend import levelled
from agent.media.rtpstream import RtpStream
from agent.offline import composed
from agent.offline.channels import Route
from agent.offline.cliplist import Clip
from agent.offline.composed import ComposedCall, Kind
from agent.offline.playback import PlayedLeg
from agent.offline.sheets import Sheet
from scripts.benchmark import arithmetic
from scripts.export import graphs
from scripts.networks.aasist import Aasist

CALLS = 20
CALL_S = 180.0
SEGMENTS = 20
ROUNDS = 5
PLAIN_WINDOW = 64_600
PLAIN = "The plain recipe"
WHOLE = "Whole genuine calls"


class Job(NamedTuple):
    run: Callable[[], object]
    seconds: float
    """Of the speech that one run covers."""
    integer_macs: float = 0
    """Multiply-adds in INT8 for a second of speech."""


def measure(clips: Sequence[Clip], published: Path | None) -> Iterator[Sheet]:
    """The jobs take turns, so that a change in the machine's pace falls on all of them."""
    torch.set_num_threads(1)
    engine, calls = Engine(), _genuine_calls(clips)
    whole = partial(_hear, engine, [_packets(call) for call in calls])
    ends = whole()
    analysed_s, speech_s, audio_s = (
        sum(end[key] for end in ends) for key in ("analysed_s", "speech_s", "audio_s")
    )
    jobs = _single_models(engine.bundle, calls, published)
    for job in jobs.values():  # First runs are slow.
        job.run()
    jobs[WHOLE] = Job(whole, analysed_s)
    peak, rounds, peaks = arithmetic.Peak(), [], []
    for _ in range(ROUNDS):
        rounds.append([_cpu_s(job.run) / job.seconds for job in jobs.values()])
        peaks.append(peak.macs / _cpu_s(peak.run))
    costs, best = dict(zip(jobs, np.median(rounds, axis=0), strict=True)), max(peaks)
    rows = []
    for name, cost in costs.items():
        share = jobs[name].integer_macs / cost / best
        rows.append(
            [name, f"{cost * 1000:.2f}", f"{costs[PLAIN] / cost:.1f}", f"{share:.0%}" if share else ""]
        )
    yield Sheet(
        "The models, on one thread, over G.711",
        ["", "CPU ms per second of speech", "Times less than plain", "Share of the INT8 peak"],
        rows,
        f"Medians of {ROUNDS} rounds. The INT8 peak is {best / 1e9:.0f} billion multiply-adds a second.\n"
        f"The {len(calls)} whole calls hold {speech_s:.0f} s of speech in {audio_s:.0f} s, and "
        f"{analysed_s / speech_s:.1%} of it was analysed. Their row counts all the work from RTP to leg_end.",
    )


def _genuine_calls(clips: Sequence[Clip]) -> list[Audio]:
    """A list without speakers gives calls of one clip each, repeated."""
    people: list[composed.Voice] = [(clip,) for clip in clips if not clip.spoof]
    with suppress(InputError):
        people = composed.people(clips)
    route = Route.parse("pcmu")
    calls = (
        ComposedCall(Kind.LONG, each, (), route, seed, CALL_S) for seed, each in enumerate(people[:CALLS])
    )
    return [call.audio()[0][0] for call in calls]


def _packets(call: Audio) -> list[bytes]:
    payloads = MU_LAW.encode(to_pcm(call.samples))
    return [rtp(payload, number, number * SAMPLES) for number, payload in enumerate(payloads)]


def _hear(engine: Engine, calls: Sequence[list[bytes]]) -> list[Fields]:
    """Each call's `leg_end`."""
    ends = []
    for packets in calls:
        leg = PlayedLeg(engine.open(info := LegInfo("", "", "PCMU", pair="call")))
        stream = RtpStream(Duplex(lambda _, leg=leg: leg).open(info), STATIC_FORMATS)  # type: ignore[misc]
        for number, packet in enumerate(packets):
            stream.receive(packet, number / PACKETS_PER_S)
        stream.end()
        ends.append(leg.events[-1])
    return ends


def _single_models(bundle: Bundle, calls: Sequence[Audio], published: Path | None) -> dict[str, Job]:
    macs, size = arithmetic.integer_macs(), round(LONGEST_S * bundle.rate)
    speeches = itertools.cycle([bundle.front_end().whole(call) for call in calls[:SEGMENTS]])
    segments = [levelled(np.resize(np.roll(next(speeches), 99 * n), size)) for n in range(SEGMENTS)]

    def once_a_segment(model: Callable[[Samples], object], name: str) -> Job:
        return Job(lambda: [model(segment) for segment in segments], SEGMENTS * LONGEST_S, macs.get(name, 0))

    # Its speed depends on neither its weights, its input nor the step, so one run of random ones will do.
    plain, window = Aasist().eval(), np.resize(segments[0], (1, PLAIN_WINDOW))
    options = onnxruntime.SessionOptions()  # Not the daemon's, which would slow so large a model.
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        graphs.whole_window(plain, PLAIN_WINDOW).SerializeToString(), options
    )
    step_s = STEP_SECONDS[-1] / len(STEP_SECONDS)
    jobs = {
        f"{PLAIN}, in PyTorch": Job(
            partial(torch.inference_mode()(plain.whole_window), torch.from_numpy(window)), step_s
        ),
        PLAIN: Job(partial(session.run, None, {"audio": window}), step_s),
    }
    for name, detector in Bundle(published / "int8").detectors.items() if published else ():
        jobs[f"{name}, published, at every step"] = Job(
            partial(_every_step, detector, window[0]), STEP_SECONDS[-1]
        )
    for name in bundle.detectors:
        if name not in bundle.meters:
            jobs[name] = once_a_segment(partial(_score, bundle.detectors[name]), name)
    return jobs | {"The speaker model": once_a_segment(bundle.embed, "speaker")}


def _score(detector: Detector, speech: Samples) -> float:
    return detector.start()(speech)


def _every_step(detector: Detector, speech: Samples) -> None:
    window = Window({"": detector})
    for _ in window.feed(speech):
        window.scores()


def _cpu_s(job: Callable[[], object]) -> float:
    began = time.process_time()
    job()
    return time.process_time() - began
