"""`ringtrue prompts`"""

import argparse
import math
from collections.abc import Iterator
from pathlib import Path

from agent.cli import stores as options
from agent.decide import prompts
from agent.diagnostics import printable
from agent.errors import InputError
from agent.ingest.recordings.folders import recordings_in
from agent.media.audio import Audio, Samples
from agent.media.patches import HOP_S
from agent.offline import enrollment, stores
from agent.settings import ModelSettings


def configure(parser: argparse.ArgumentParser) -> None:
    adding, _, removing = options.configure(
        parser,
        (add, "register the sound files that your IVR and voicemail play"),
        (show, "show the registered prompts"),
        (remove, "forget some prompts"),
    )
    option = adding.add_argument
    option("recordings", type=Path, nargs="+", metavar="PATH", help="sound files, or folders of them")
    option("--name", help="for a single file (default: its name, within the folder that was given)")
    option(
        "--from", dest="start_s", type=float, default=0, metavar="S", help="begin at this second of the file"
    )
    option("--to", dest="end_s", type=float, default=math.inf, metavar="S", help="end at this second")
    removing.add_argument("names", nargs="+", metavar="NAME", help="as `prompts list` gives them")


def main(args: argparse.Namespace) -> int:
    return options.run(args, lambda models: models.prompt_store)


def add(args: argparse.Namespace, models: ModelSettings, store: Path) -> None:
    if not 0 <= args.start_s < args.end_s:
        raise InputError("--from must be 0 or more, and --to must be later")
    paths = [(path, given) for given in args.recordings for path in recordings_in(given)]
    if args.name and len(paths) > 1:
        raise InputError("--name is for a single file")
    with stores.changing(store, prompts.load, prompts.save) as registered:
        room_s = prompts.MOST_SECONDS - sum(map(_seconds, registered.values()))
        for path, given in paths:
            powers = prompts.fingerprint(_stretch(path, args))
            if not prompts.is_recognisable(powers):
                if given.is_dir():
                    print(f"Left out {printable(str(path))}, which has too little sound to be recognised.")
                    continue
                raise InputError(f"{path} has too little sound to be recognised")
            own = printable(str(path.relative_to(given)) if given.is_dir() else path.name)[
                -stores.MOST_NAME + 5 :
            ]
            name = _free_name(stores.checked_name(args.name or own), powers, registered)
            if (room_s := room_s - _seconds(powers) * (name not in registered)) < 0:
                raise InputError(
                    f"prompts may last {prompts.MOST_SECONDS // 60} minutes in all, so none was added: "
                    "leave out music, and other languages' or formats' copies"
                )
            registered[name] = powers
    print(f"{store} now holds {len(registered)} prompts.")


def show(args: argparse.Namespace, models: ModelSettings, store: Path) -> None:
    registered = prompts.load(store) if store.exists() else {}
    if not registered:
        print(f"No prompt is registered in {store}.")
    for name, powers in registered.items():
        print(f"{_seconds(powers):6.1f} s  {printable(name)}")


def remove(args: argparse.Namespace, models: ModelSettings, store: Path) -> None:
    with stores.changing(store, prompts.load, prompts.save) as registered:
        for name in dict.fromkeys(args.names):
            if not (
                found := stores.spellings(name, registered) or stores.spellings(Path(name).name, registered)
            ):
                raise InputError(f"{name} is not registered in {store}: `prompts list` has the exact names")
            del registered[found[0]]
    print(f"{store} now holds {len(registered)} prompts.")


def _seconds(powers: Samples) -> float:
    return len(powers) * HOP_S


def _free_name(name: str, powers: Samples, registered: dict[str, Samples]) -> str:
    """Another sound with the same name is kept, since many folders have a `greeting.wav`."""
    names = (name if count == 1 else f"{name} ({count})" for count in range(1, len(registered) + 2))
    return next(each for each in names if each not in registered or prompts.same(registered[each], powers))


def _stretch(path: Path, args: argparse.Namespace) -> Iterator[Audio]:
    at_s, end_s = 0.0, min(args.end_s, args.start_s + prompts.MOST_SECONDS + 1)
    for audio in enrollment.one_channel(path, args.audio_channel):
        first, last = (
            round(min(max(edge - at_s, 0), audio.seconds) * audio.rate) for edge in (args.start_s, end_s)
        )
        yield Audio(audio.samples[first:last], audio.rate, audio.channel)
        if (at_s := at_s + audio.seconds) >= end_s:
            return
