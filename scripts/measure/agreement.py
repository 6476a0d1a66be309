"""Compares the EER of an INT8 bundle's detectors with their FP32 twins', on the same speech.

python -m scripts.measure.agreement BUNDLES CLIPS [--channel pcmu]

BUNDLES holds `int8` and `fp32`, as the export scripts write them.
"""

import argparse
from functools import cache, partial
from pathlib import Path

import numpy as np

from agent.cli import clips as options
from agent.detect.bundle import Bundle
from agent.detect.window import Window
from agent.offline.channels import Route
from agent.offline.metrics import equal_error_rate
from agent.offline.parallel import on_every_core
from agent.offline.sheets import Sheet
from agent.offline.trials import Trial

SECONDS = (2.0, 4.04)
KINDS = ("fp32", "int8")

loaded = cache(Bundle)


def scores(folder: Path, trial: Trial) -> dict[tuple[str, float], list[float]]:
    """By detector and prefix length, for each kind. A clip with less speech is scored on all that it has."""
    bundles = [loaded(folder / kind) for kind in KINDS]
    rate = bundles[0].rate
    speech = bundles[0].front_end().whole(trial.audio())[: int(SECONDS[-1] * rate)]
    window = Window({}, rate)
    steps = list(window.feed(speech))
    found: dict[tuple[str, float], list[float]] = {}
    for bundle in bundles if steps else ():
        for name, detector in bundle.detectors.items():
            score, length, value = detector.start(), 0, 0.0
            for seconds in SECONDS:
                if len(prefix := window.speech[: int(seconds * rate)]) > length:
                    length, value = len(prefix), score(prefix)
                found.setdefault((name, seconds), []).append(value)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundles", type=Path)
    options.configure_list(parser)
    parser.add_argument("--channel", type=Route.parse, help="by default, the clips are as recorded")
    args = parser.parse_args()
    clips = options.clips(args)
    results = on_every_core(partial(scores, args.bundles), [Trial((clip,), args.channel) for clip in clips])
    spoof = [clip.spoof for clip, result in zip(clips, results, strict=True) if result]
    rows = []
    for name, seconds in next(filter(None, results)):
        columns = np.array([result[name, seconds] for result in results if result]).T
        eers = [f"{equal_error_rate(column, spoof) * 100:.1f}" for column in columns]
        rows.append([name, f"{seconds:g}", *eers, f"{np.corrcoef(columns)[0, 1]:.4f}"])
    print(Sheet(f"EER % on {len(spoof)} clips", ["Detector", "Seconds", *KINDS, "Correlation"], rows).text())


if __name__ == "__main__":
    main()
