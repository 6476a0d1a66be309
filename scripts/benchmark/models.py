"""CPU per second of speech, beside the plain recipe: one FP32 AASIST window at every 0.25 s step."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime
import torch

from agent.detect.bundle import Bundle
from agent.detect.detectors import Detector
from agent.detect.window import LAST_STEP, STEP_ENDS, Windows
from agent.media.audio import RATE, Audio, Samples
from agent.media.ticks import Ticks
from agent.offline.channels import Route
from agent.offline.cliplist import Clip
from agent.offline.sheets import Sheet
from agent.offline.trials import Trial
from scripts.benchmark import arithmetic
from scripts.export import graphs
from scripts.networks.aasist import WINDOW, Aasist

CLIPS = 10
ROUNDS = 5
PLAIN = "The plain recipe"


class Job(NamedTuple):
    run: Callable[[], object]
    samples: int
    """Of the speech that one run covers."""
    integer_macs: float = 0
    """Multiply-adds in INT8 for a second of speech."""


def measure(clips: Sequence[Clip], published: Path | None) -> Iterator[Sheet]:
    """The jobs take turns, so that a change in the machine's pace falls on all of them."""
    torch.set_num_threads(1)
    jobs, peak = _jobs(clips, published), arithmetic.Peak()
    rounds, peaks = [], []
    for job in jobs.values():  # First runs are slow.
        job.run()
    for _ in range(ROUNDS):
        rounds.append([_cpu_s(job.run) * RATE / job.samples for job in jobs.values()])
        peaks.append(peak.macs / _cpu_s(peak.run))
    costs, best = dict(zip(jobs, np.median(rounds, axis=0), strict=True)), max(peaks)
    rows = []
    for name, cost in costs.items():
        share = jobs[name].integer_macs / cost / best
        rows.append(
            [name, f"{cost * 1000:.1f}", f"{costs[PLAIN] / cost:.1f}", f"{share:.0%}" if share else ""]
        )
    yield Sheet(
        f"The models, on one thread and {jobs['aasist'].samples / RATE:.0f} s of speech over G.711",
        ["", "CPU ms per second of speech", "Times less than plain", "Share of the INT8 peak"],
        rows,
        f"Medians of {ROUNDS} rounds. The INT8 peak is {best / 1e9:.0f} billion multiply-adds a second.",
    )


def _jobs(clips: Sequence[Clip], published: Path | None) -> dict[str, Job]:
    bundle, route = Bundle(), Route.parse("pcmu")
    calls = [Trial((clip,), route).audio() for clip in itertools.islice(itertools.cycle(clips), CLIPS)]
    front_end, macs = bundle.front_end(), arithmetic.integer_macs()
    speech = np.concatenate([front_end.feed(audio) for audio in calls])
    window, step = np.resize(speech, (1, WINDOW)), WINDOW // len(STEP_ENDS)

    def whole_window(network: Aasist) -> Job:
        """Its speed does not depend on its weights or on the step, so one run of random ones will do."""
        options = onnxruntime.SessionOptions()  # Not the daemon's, which would slow so large a model.
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(
            graphs.whole_window(network, WINDOW).SerializeToString(), options
        )
        return Job(partial(session.run, None, {"audio": window}), step)

    def streaming(detector: Detector, integer_macs: float = 0) -> Job:
        return Job(partial(_every_step, detector, speech), len(speech), integer_macs)

    in_pytorch = torch.inference_mode()(Aasist().eval().whole_window)
    others = Bundle(published / "int8").detectors if published else {}
    return {
        "The plain recipe, in PyTorch": Job(partial(in_pytorch, torch.from_numpy(window)), step),
        PLAIN: whole_window(Aasist()),
        "The plain recipe, on the network that ships": whole_window(Aasist(tamed=True)),
        **{f"{name}, published": streaming(detector) for name, detector in others.items()},
        **{name: streaming(detector, macs[name]) for name, detector in bundle.detectors.items()},
        "The whole default set": Job(partial(_everything, bundle, calls), len(speech), sum(macs.values())),
    }


def _every_step(detector: Detector, speech: Samples) -> None:
    for window in Windows({"": detector}).feed(speech):
        window.scores()


def _everything(bundle: Bundle, calls: Sequence[Audio]) -> None:
    """The front end on all the audio, every detector at every step, and the speaker model on each window."""
    front_end, windows, ticks = bundle.front_end(), Windows(bundle.detectors), Ticks()
    for tick in (tick for audio in calls for tick in ticks.feed(audio)):
        for window in windows.feed(front_end.feed(tick)):
            window.scores()
            if bundle.speaker and window.step == LAST_STEP:
                bundle.speaker(window.speech[None])


def _cpu_s(job: Callable[[], object]) -> float:
    began = time.process_time()
    job()
    return time.process_time() - began
