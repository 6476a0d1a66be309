"""Writes the reference speakers that ISS is measured against: five LibriSpeech clips of each, over G.711.

python -m scripts.train.prototypes CORPUS calibration_tables/prototypes.json
"""

import argparse
from collections import defaultdict
from pathlib import Path

from agent.decide import voiceprints
from agent.detect.bundle import DEFAULT, Bundle
from agent.offline import enrollment
from agent.offline.channels import Route
from agent.offline.cliplist import Clip, read_clips
from agent.offline.trials import Trial

SPEAKERS = 24
CLIPS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--bundle", type=Path, default=DEFAULT)
    args = parser.parse_args()
    bundle, voices = Bundle(args.bundle), defaultdict[str, list[Clip]](list)
    for clip in read_clips(
        args.corpus / "lists/sources.tsv", args.corpus, ("source=mini_librispeech", "split=train")
    ):
        voices[clip.speaker].append(clip)
    prints = {}
    for name in sorted(name for name, clips in voices.items() if len(clips) >= CLIPS)[:SPEAKERS]:
        trials = [Trial((clip,), Route.parse("pcmu")) for clip in voices[name][:CLIPS]]
        speeches = {str(trial.clip.path): bundle.front_end().whole(trial.audio()) for trial in trials}
        prints[name] = enrollment.voiceprint(bundle, speeches)
    voiceprints.save(args.out, prints, mode=0o644)


if __name__ == "__main__":
    main()
