"""Writes the reference speakers that ISS is measured against: real callers, and several languages.

python -m scripts.train.prototypes CORPUS calibration_tables/prototypes.json
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from agent.decide import voiceprints
from agent.decide.voiceprints import Voiceprint
from agent.detect.bundle import DEFAULT, Bundle
from agent.errors import InputError
from agent.offline import enrollment
from agent.offline.channels import Route
from agent.offline.cliplist import Clip, read_clips
from agent.offline.trials import Trial

RECORDED = ("sources", "further", "more", "debian")
SOURCES = (
    "getgoing",
    "asterisk",
    "alphanumeric",
    "rhasspy_voices",
    "fillets",
    "speechocean762",
    "mini_librispeech",
)
"""Telephone callers, accented English, and Spanish, Italian, Russian, German, Czech and Dutch."""
SPEAKERS_EACH = 3
CLIPS = 5


def speakers(bundle: Bundle, clips: list[Clip]) -> Iterator[tuple[str, Voiceprint]]:
    """Those with enough speech of one voice, heard over G.711."""
    voices = defaultdict[str, list[Clip]](list)
    for clip in clips:
        voices[clip.speaker].append(clip)
    for name in sorted(filter(None, voices), reverse=True):
        trials = [Trial((clip,), Route.parse("pcmu")) for clip in voices[name][:CLIPS]]
        speeches = {str(trial.clip.path): bundle.front_end().whole(trial.audio()) for trial in trials}
        with suppress(InputError):
            yield name, enrollment.voiceprint(bundle, speeches)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--bundle", type=Path, default=DEFAULT)
    args = parser.parse_args()
    bundle, lists = Bundle(args.bundle), [args.corpus / f"lists/{name}.tsv" for name in RECORDED]
    wanted = ("split=train", "label=bonafide")
    clips = [clip for path in lists for clip in read_clips(path, args.corpus, wanted)]
    groups = [
        islice(speakers(bundle, [clip for clip in clips if clip.source == source]), SPEAKERS_EACH)
        for source in SOURCES
    ]
    # A leg is compared with the first ten, so the sources take turns.
    voiceprints.save(args.out, dict(chain.from_iterable(zip(*groups, strict=True))), mode=0o644)


if __name__ == "__main__":
    main()
