"""Measures how the console links repeat voices, on fakes whose speaker is known, over G.711.

python -m scripts.measure.links CLIPS [--audio FOLDER] [--similarities 0.6 0.7]
"""

import argparse
import base64

import numpy as np

from agent.cli import clips as options
from agent.console.voices import similarities
from agent.engine import Engine
from agent.events.record import fields_of
from agent.offline.channels import Route
from agent.offline.sheets import Sheet
from agent.offline.trials import Trial
from agent.settings import Policy
from agent.settings.console import LINK_SIMILARITY

HEADINGS = (
    "Similarity",
    "Links",
    "False links",
    "Of pairs in different voices, linked",
    "Legs with a false link",
    "Repeat voices with a true link",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    options.configure_list(parser)
    parser.add_argument("--similarities", type=float, nargs="+", default=[LINK_SIMILARITY])
    parser.add_argument("--without", metavar="GENERATOR", help="one that does not keep its speaker's voice")
    args = parser.parse_args()
    engine, speakers, prints = Engine(policy=Policy(report_voiceprints=True)), [], []
    clips = [
        clip for clip in options.clips(args) if clip.spoof and clip.speaker and clip.generator != args.without
    ]
    for clip in clips:
        *_, end = engine.judge(Trial((clip,), Route.parse("pcmu")).audio())
        if voiceprint := fields_of(end).get("voiceprint"):
            speakers.append(clip.speaker)
            prints.append(base64.b64decode(voiceprint["embedding"]))
    scores, others = (
        np.array([similarities(each, prints) for each in prints]),
        ~np.eye(len(prints), dtype=bool),
    )
    same = (np.array(speakers)[:, None] == speakers) & others
    rows = []
    for least in args.similarities:
        linked = (scores >= least) & others
        false, true = linked & ~same, linked & same
        rows.append(
            [
                f"{least:g}",
                str(linked.sum() // 2),
                f"{false.sum() // 2} ({false.sum() / max(linked.sum(), 1):.1%})",
                f"{false[others & ~same].mean():.3%}",
                f"{false.any(axis=1).mean():.1%}",
                f"{true.any(axis=1)[same.any(axis=1)].mean():.1%}",
            ]
        )
    title = f"{len(prints)} accused of {len(clips)} fakes, in {len(set(speakers))} voices"
    print(Sheet(title, HEADINGS, rows).text())


if __name__ == "__main__":
    main()
