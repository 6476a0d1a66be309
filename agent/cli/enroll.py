"""`ringtrue enroll`"""

import argparse
from dataclasses import replace
from pathlib import Path

from agent import numbers
from agent.cli import stores as options
from agent.decide import voiceprints
from agent.decide.voiceprints import Gallery
from agent.detect.bundle import Bundle
from agent.errors import InputError
from agent.ingest.recordings.folders import recordings_in
from agent.offline import enrollment, stores
from agent.settings import ModelSettings

STALE = "(from another speaker model, and not used: re-enroll with `add --replace`)"
NO_BASELINE = "(no baseline for these detectors: re-enroll with `add --replace`)"


def configure(parser: argparse.ArgumentParser) -> None:
    adding, _, removing = options.configure(
        parser,
        (add, "make a person's voiceprint from recordings of them alone"),
        (show, "show who is enrolled"),
        (remove, "delete a person's voiceprint"),
    )
    for command in (adding, removing):
        command.add_argument("name", help="as events will give it")
    adding.add_argument("recordings", type=Path, nargs="+", help="files, or folders of them")
    adding.add_argument("--replace", action="store_true", help="if the name is enrolled already")
    adding.add_argument(
        "--number",
        action="append",
        help="a number that only this person calls from; may be repeated. With --replace, the old numbers "
        "are kept unless you give new ones",
    )


def main(args: argparse.Namespace) -> int:
    return options.run(args, lambda models: models.enrollments)


def add(args: argparse.Namespace, models: ModelSettings, store: Path) -> None:
    name, bundle = stores.checked_name(args.name), Bundle(models.bundle, warm=False)
    try:
        given = numbers.listed(args.number or ())
    except ValueError as error:
        raise InputError(f"--number {error}") from None
    paths = [path for each in args.recordings for path in recordings_in(each)]
    speeches = {str(path): enrollment.speech_of(bundle, path, args.audio_channel) for path in paths}
    made = enrollment.voiceprint(bundle, speeches, scored=True)
    with stores.changing(store, voiceprints.load, voiceprints.save) as prints:
        if (earlier := stores.spellings(name, prints)) and not args.replace:
            raise InputError(f"{name} is enrolled already: give --replace to enroll them anew")
        kept = [number for spelling in earlier for number in prints.pop(spelling).numbers]
        prints[name] = replace(made, numbers=tuple(dict.fromkeys(given or kept)))
    print(f"Enrolled {name} from {made.speech_s} s of speech, in {store}.")


def show(args: argparse.Namespace, models: ModelSettings, store: Path) -> None:
    prints = voiceprints.load(store) if store.exists() else {}
    if not prints:
        print(f"Nobody is enrolled in {store}.")
        return
    bundle = Bundle(models.bundle, warm=False)
    stale = Gallery(prints, bundle.checksums.get("speaker")).stale
    width = max(map(len, prints))
    for name, entry in prints.items():
        note = STALE if name in stale else "" if entry.scores(bundle) else NO_BASELINE
        cells = f"{name:<{width}}", f"{entry.speech_s:6.1f} s of speech", ", ".join(entry.numbers), note
        print("  ".join(filter(None, cells)))


def remove(args: argparse.Namespace, models: ModelSettings, store: Path) -> None:
    name = stores.checked_name(args.name)
    with stores.changing(store, voiceprints.load, voiceprints.save) as prints:
        if not (found := stores.spellings(name, prints)):
            raise InputError(f"{name} is not enrolled in {store}: `enroll list` has the exact names")
        for spelling in found:
            del prints[spelling]
    print(f"Removed {name} from {store}.")
