"""`ringtrue enroll`"""

import argparse
import sys
from pathlib import Path

from agent.daemon.config import INSTALLED, INSTALLED_PROGRAM, Config, load_config
from agent.decide import voiceprints
from agent.decide.voiceprints import Voices
from agent.detect.bundle import Bundle
from agent.engine import ModelSettings
from agent.errors import InputError
from agent.ingest.folders import recordings_in
from agent.offline import enrollment

STALE = "  (from another speaker model, and not used: re-enroll with `add --replace`)"


def configure(parser: argparse.ArgumentParser) -> None:
    # The service's own command enrolls for the service, whoever runs it.
    config = INSTALLED if Path(sys.prefix).is_relative_to(INSTALLED_PROGRAM) else None
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    for name, action, summary in (
        ("add", add, "make a person's voiceprint from recordings of them alone"),
        ("list", show, "show who is enrolled"),
        ("remove", remove, "delete a person's voiceprint"),
    ):
        command = actions.add_parser(name, help=summary, description=summary)
        command.set_defaults(action=action)
        command.add_argument(
            "--config",
            type=Path,
            default=config,
            metavar="FILE",
            help="take the store and models from this configuration (default: %(default)s)",
        )
        command.add_argument(
            "--store", type=Path, metavar="FILE", help="use this store of voiceprints instead"
        )
        if action is not show:
            command.add_argument("name", help="as events will give it")
        if action is add:
            command.add_argument("recordings", type=Path, nargs="+", help="files, or folders of them")
            command.add_argument("--audio-channel", type=int, metavar="N", help="1 for left, 2 for right")
            command.add_argument("--replace", action="store_true", help="if the name is enrolled already")


def main(args: argparse.Namespace) -> int:
    models = (load_config(args.config) if args.config else Config()).models
    args.action(args, models, args.store or models.enrollments)
    if args.config == INSTALLED and args.action is not show:
        print("For the service to take this up: sudo systemctl reload ringtrue")
    return 0


def add(args: argparse.Namespace, models: ModelSettings, store: Path) -> None:
    name, bundle = enrollment.checked_name(args.name), Bundle(models.bundle, warm=False)
    paths = [path for given in args.recordings for path in recordings_in(given)]
    made = enrollment.voiceprint(
        bundle, {str(path): enrollment.speech_of(bundle, path, args.audio_channel) for path in paths}
    )
    with enrollment.changing(store) as prints:
        if name in prints and not args.replace:
            raise InputError(f"{name} is enrolled already: give --replace to enroll them anew")
        prints[name] = made
    print(f"Enrolled {name} from {made.speech_s} s of speech, in {store}.")


def show(args: argparse.Namespace, models: ModelSettings, store: Path) -> None:
    prints = voiceprints.load(store) if store.exists() else {}
    if not prints:
        print(f"Nobody is enrolled in {store}.")
        return
    stale = Voices(prints, Bundle(models.bundle, warm=False).checksums.get("speaker")).stale
    width = max(map(len, prints))
    for name, entry in prints.items():
        print(f"{name:<{width}}  {entry.speech_s:6.1f} s of speech{STALE if name in stale else ''}")


def remove(args: argparse.Namespace, models: ModelSettings, store: Path) -> None:
    name = enrollment.checked_name(args.name)
    with enrollment.changing(store) as prints:
        if prints.pop(name, None) is None:
            raise InputError(f"{name} is not enrolled in {store}: `enroll list` has the exact names")
    print(f"Removed {name} from {store}.")
