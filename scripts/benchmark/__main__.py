"""Times the models beside the plain recipe, the daemon's legs, and every command."""

import argparse
import platform
import random
import sys
from pathlib import Path

import onnxruntime

from agent import stored
from agent.errors import InputError
from agent.offline.cliplist import Clip, read_clips
from scripts.benchmark import commands, legs, models

PARTS = ("models", "legs", "commands")
DEMO = [
    Clip(stored.PACKAGE / f"demo/{name}.wav", name == "synthetic", name, "demo", "-")
    for name in ("genuine", "synthetic")
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    add = parser.add_argument
    add("--only", action="append", choices=PARTS, help="run just this part; may be repeated")
    add("--large", action="store_true", help="also give each command ten times its usual input")
    add("--clips", type=Path, metavar="LIST", help="labelled speech, as for `evaluate` (default: the demo's)")
    add("--audio", type=Path, metavar="FOLDER", help="where the clips are (default: beside the list)")
    add("--published", type=Path, metavar="BUNDLES", help="a published checkpoint's, to time as well")
    args = parser.parse_args()
    clips = read_clips(args.clips, args.audio) if args.clips else DEMO
    random.Random(0).shuffle(clips)
    sheets = {
        "models": models.measure(clips, args.published),
        "legs": legs.measure([clip.path for clip in clips if not clip.spoof]),
        "commands": commands.measure(clips, args.large),
    }
    runtime = f"Python {platform.python_version()}, ONNX Runtime {onnxruntime.__version__}"
    print(f"{platform.machine()}, {runtime}, speech from {args.clips or 'the demo'}")
    for part in args.only or PARTS:
        for sheet in sheets[part]:
            print(f"\n{sheet.text()}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except (InputError, OSError) as error:
        sys.exit(f"bench: {error}")
