"""Counts the outcomes that change with the level, or with silence before the speech, over G.711.

python -m scripts.measure.steadiness CLIPS
"""

import argparse

from agent.cli import clips as options
from agent.decide.tables import Tables
from agent.offline.sheets import Sheet
from agent.offline.trials import Trial

CHANGES = {"−20 dB": (-20, 0), "+20 dB, short of clipping": (20, 0), "2 s of silence first": (0, 2)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    options.configure(parser, "", "pcmu")
    args = parser.parse_args()
    clips, rig = options.clips(args), options.rig(args)
    tables = Tables.load(rig.models.tables, rig.bundle().scoring_checksums)
    for route in options.routes(args.channel or ["pcmu"]):
        trials = [
            Trial((clip,), route, None, *change) for change in [(0, 0), *CHANGES.values()] for clip in clips
        ]
        verdicts = [result.events[-1]["verdict"] for result in rig.play(trials, tables)]
        rows = []
        for index, name in enumerate(CHANGES, 1):
            pairs = zip(verdicts[: len(clips)], verdicts[index * len(clips) :], strict=False)
            changed = [pair for pair in pairs if pair[0] != pair[1]]
            rows.append(
                [
                    name,
                    f"{len(changed) / len(clips):.1%}",
                    str(sum("deferred" not in pair for pair in changed)),
                ]
            )
        print(
            Sheet(
                f"{len(clips)} clips over {route}", ["Change", "Outcomes changed", "Commits reversed"], rows
            ).text()
        )


if __name__ == "__main__":
    main()
