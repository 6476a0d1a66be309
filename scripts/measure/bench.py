"""CPU per second of speech, beside the plain recipe: one FP32 AASIST window at every 0.25 s step.

scripts/bench [RECORDING...] [--published BUNDLES]
"""

import argparse
import platform
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import torch

from agent import stored
from agent.detect.bundle import Bundle
from agent.detect.detectors import Detector, WindowDetector
from agent.detect.runtime import Model
from agent.detect.window import STEP_ENDS, Windows
from agent.engine import Engine
from agent.ingest.recordings import read_recording
from agent.media.audio import RATE, Audio, Samples
from agent.media.ticks import Ticks
from agent.offline.sheets import Sheet
from scripts.export import graphs
from scripts.networks.aasist import WINDOW, Aasist

PLAIN = "Plain recipe: FP32 AASIST, whole window"


def every_step(detectors: Mapping[str, Detector], speech: Samples) -> None:
    for window in Windows(detectors).feed(speech):
        window.scores()


def everything(bundle: Bundle, recordings: list[Audio]) -> None:
    """The front end on all the audio, every detector at every step, and the speaker model on each window."""
    front_end, windows, ticks = bundle.front_end(), Windows(bundle.detectors), Ticks()
    for tick in (tick for audio in recordings for tick in ticks.feed(audio)):
        for window in windows.feed(front_end.feed(tick)):
            window.scores()
            if bundle.speaker and len(window.speech) == STEP_ENDS[-1]:
                bundle.speaker(window.speech[None])


def cpu_seconds(job: Callable[[], None]) -> float:
    began = time.process_time()
    job()
    return time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path, nargs="*", help="the demo's clips, by default")
    parser.add_argument("--published", type=Path, help="a published checkpoint's bundles, to time as well")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    recordings = [
        read_recording(path)[0] for path in args.recordings or sorted(stored.PACKAGE.glob("demo/*.wav"))
    ]
    bundle = Engine().bundle
    speech = np.concatenate([bundle.front_end().whole(audio) for audio in recordings])
    torch.manual_seed(0)  # The plain recipe's speed does not depend on its weights, so none are downloaded.
    plain = WindowDetector(Model(graphs.whole_window(Aasist(), WINDOW).SerializeToString()), WINDOW)
    alone = {f"{name} alone": detector for name, detector in bundle.detectors.items()}
    if args.published:
        alone |= {f"{name}, INT8": each for name, each in Bundle(args.published / "int8").detectors.items()}
    jobs: dict[str, tuple[Callable[[], None], int]] = {
        PLAIN: (partial(every_step, {"": plain}, speech[:WINDOW]), min(len(speech), WINDOW)),
        **{name: (partial(every_step, {"": each}, speech), len(speech)) for name, each in alone.items()},
        "The whole default set, with gate and ECAPA": (partial(everything, bundle, recordings), len(speech)),
    }
    rounds = [
        [cpu_seconds(job) * RATE / samples for job, samples in jobs.values()] for _ in range(args.rounds)
    ]
    costs = dict(zip(jobs, np.median(rounds, axis=0), strict=True))
    rows = [[name, f"{cost * 1000:.1f}", f"{costs[PLAIN] / cost:.1f}"] for name, cost in costs.items()]
    runtime = f"{platform.machine()}, ONNX Runtime {onnxruntime.__version__}"
    title = f"{len(speech) / RATE:.0f} s of speech, one thread, {runtime}"
    print(Sheet(title, ["", "CPU ms per second of speech", "Times less than plain"], rows).text())


if __name__ == "__main__":
    main()
