"""python -m scripts.load SCENARIO: exits with 1 if a finding falls short."""

import argparse
import random
import resource
import sys
import tempfile
from pathlib import Path

import agent.demo
from agent.errors import InputError
from agent.ingest.recordings.folders import recordings_in
from scripts.load import scenarios
from scripts.load.faults import faults
from scripts.load.trial import Trial
from scripts.load.voices import Voice

SCENARIOS = {
    name: getattr(scenarios, name)
    for name in ("siprec", "audiosocket", "mirror", "crowd", "overload", "soak", "outage", "failover")
} | {"faults": faults}
VOICES = 40


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m scripts.load",
        epilog="\n".join(f"{name:12} {scenario.__doc__}" for name, scenario in SCENARIOS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("scenario", choices=SCENARIOS)
    parser.add_argument(
        "--clips",
        type=Path,
        default=Path(agent.demo.__file__).parent,
        help=f"a folder, from which {VOICES} are drawn",
    )
    parser.add_argument("--seed", type=int, default=0, help="for faults: chooses when each strikes")
    parser.add_argument("--minutes", type=float, default=10, help="for faults: how long calls are placed")
    args = parser.parse_args()
    options = {"seed": args.seed, "minutes": args.minutes} if args.scenario == "faults" else {}
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))  # Each call takes several, at both ends.
    paths = recordings_in(args.clips)
    voices = [Voice.with_pauses(path) for path in random.Random(0).sample(paths, min(len(paths), VOICES))]
    with tempfile.TemporaryDirectory() as folder, Trial(Path(folder), voices) as trial:
        SCENARIOS[args.scenario](trial, **options)
    return int(not trial.passed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except InputError as error:
        sys.exit(str(error))
