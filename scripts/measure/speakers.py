"""Measures the speaker model over G.711: verification, and naming one of 20 enrolled people.

python -m scripts.measure.speakers CLIPS [--audio FOLDER] [--where source=voxforge]
"""

import argparse
from pathlib import Path

import numpy as np

from agent.cli import clips as options
from agent.decide.voiceprints import unit
from agent.detect.bundle import DEFAULT, Bundle
from agent.media.frontend import levelled
from agent.offline.channels import Route
from agent.offline.metrics import equal_error_rate
from agent.offline.sheets import Sheet
from agent.offline.trials import Trial
from agent.settings import Policy

ENROLLED = 20
ENROLLMENT_CLIPS = 4
LEG_SECONDS = (1.75, 4.04)
"""The earliest commit, and a whole window."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    options.configure_list(parser)
    parser.add_argument("--bundle", type=Path, default=DEFAULT)
    parser.add_argument("--thresholds", type=float, nargs="+", default=[Policy.match_threshold])
    args = parser.parse_args()
    bundle = Bundle(args.bundle)
    assert bundle.speaker
    clips = [clip for clip in options.clips(args) if clip.speaker and not clip.spoof]
    heard = [(c.speaker, bundle.front_end().whole(Trial((c,), Route.parse("pcmu")).audio())) for c in clips]
    heard = [(name, speech) for name, speech in heard if len(speech) >= bundle.rate]
    names = np.array([name for name, _ in heard])
    legs = {
        seconds: np.array([bundle.embed(levelled(x[: int(seconds * bundle.rate)])) for _, x in heard])
        for seconds in LEG_SECONDS
    }
    whole, pairs = legs[LEG_SECONDS[-1]], np.triu_indices(len(names), 1)
    eer = equal_error_rate((whole @ whole.T)[pairs], (names[:, None] == names)[pairs])
    print(
        f"Verification EER, clip against clip: {eer:.1%} ({len(set(names))} speakers, {len(names)} clips)\n"
    )

    first = {name: np.flatnonzero(names == name)[:ENROLLMENT_CLIPS] for name in sorted(set(names))}
    first = {name: rows for name, rows in first.items() if len(rows) == ENROLLMENT_CLIPS}
    prints = np.array([unit(whole[rows].mean(axis=0)) for rows in first.values()])
    unused = np.setdiff1d(np.arange(len(names)), list(first.values()))
    own = names[unused, None] == np.array(list(first))
    table = []
    for threshold in args.thresholds:
        for seconds, embeddings in legs.items():
            matches = embeddings[unused] @ prints.T >= threshold
            false = 1 - (1 - matches[~own].mean()) ** ENROLLED
            table.append([f"{threshold:g}", f"{seconds:g}", f"{matches[own].mean():.1%}", f"{false:.2%}"])
    headings = [
        "Threshold",
        "Seconds, at most",
        "Enrolled callers named",
        f"False names per leg, {ENROLLED} enrolled",
    ]
    print(Sheet(f"{len(first)} enrolled, {len(unused)} legs", headings, table).text())


if __name__ == "__main__":
    main()
