"""Measures whole calls through the real commands: `ringtrue scan`, and `ringtrue run` fed by WebSocket.

python -m scripts.measure.calls CLIPS --real-calls CALLS [--audio FOLDER] [--calls 40] [--long-calls 10]

The calls are those of `ringtrue evaluate --whole-calls`. Live audio is sent faster than real time.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
from websockets.sync.client import connect

from agent.cli import clips as options
from agent.decide import prompts
from agent.demo.ports import HOST, free_port
from agent.events.record import Fields
from agent.media.audio import Audio
from agent.media.codecs.base import to_pcm
from agent.offline import wholecalls
from agent.offline.channels import Route
from agent.offline.cliplist import read_clips
from agent.offline.composed import ComposedCall, Kind
from agent.offline.trials import Trial, in_blocks
from agent.offline.wholecalls import Outcome, Tally

RINGTRUE = Path(sys.executable).with_name("ringtrue")
FILES_AT_ONCE = 20

Judge = Callable[[Path, Iterable[list[Audio]]], Iterator[list[Fields]]]
"""Takes a configuration and some calls, and gives the events of each call's first channel."""


def by_scan(config: Path, calls: Iterable[list[Audio]]) -> Iterator[list[Fields]]:
    def scan() -> Iterable[list[Fields]]:
        command = [RINGTRUE, "scan", "--json", "--audio-channel", "1", "--config", config, *paths]
        legs = defaultdict(list)
        for event in map(json.loads, subprocess.check_output(command).splitlines()):  # type: ignore[arg-type]
            legs[event["leg"]].append(event)
        return legs.values()

    paths: list[Path] = []
    for channels in calls:
        paths.append(config.with_name(f"{len(paths)}.wav"))
        soundfile.write(paths[-1], np.transpose([each.samples for each in channels]), channels[0].rate)
        if len(paths) == FILES_AT_ONCE:
            yield from scan()
            paths = []
    yield from scan() if paths else ()


def by_daemon(config: Path, calls: Iterable[list[Audio]]) -> Iterator[list[Fields]]:
    address = f"{HOST}:{free_port()}"
    with config.open("a") as file:
        file.write(
            f'[websocket]\nlisten = "{address}"\n[syslog]\nenabled = false\n[events]\nspool = "spool"\n'
        )
    with _running(config) as events:
        for number, channels in enumerate(calls):
            with connect(
                f"ws://{address}/?call_id={number}&rate={channels[0].rate}&channels={len(channels)}"
            ) as peer:
                for block in in_blocks([channels]):
                    peer.send(to_pcm(np.transpose([each.samples for each in block]).ravel()).tobytes())
            own: list[Fields] = []
            while sum(event["event"] == "leg_end" for event in own) < len(channels):
                own.append(next(event for event in events if event.get("call_id") == str(number)))
            yield [event for event in own if event.get("direction", "caller") == "caller"]


@contextmanager
def _running(config: Path) -> Iterator[Iterator[Fields]]:
    with subprocess.Popen([RINGTRUE, "run", "--config", config], stdout=subprocess.PIPE) as daemon:
        try:
            events = map(json.loads, daemon.stdout or ())
            next(event for event in events if event["event"] == "ready")
            yield events
        finally:
            daemon.terminate()


@contextmanager
def configured(args: argparse.Namespace, greetings: Sequence[Audio] = ()) -> Iterator[Path]:
    """Default settings, with these prompts and nobody enrolled."""
    models = {"bundle": args.bundle, "tables": args.tables}
    with tempfile.TemporaryDirectory() as folder:
        lines = [f"{key} = {json.dumps(str(path.absolute()))}" for key, path in models.items() if path]
        config = Path(folder, "ringtrue.toml")
        config.write_text("\n".join(["[models]", 'enrollments = "nobody.json"', *lines, ""]))
        fingerprints = {str(index): prompts.fingerprint([audio]) for index, audio in enumerate(greetings)}
        prompts.save(config.with_name("prompts.json"), fingerprints)
        yield config


def play(judge: Judge, args: argparse.Namespace, calls: Sequence[ComposedCall]) -> list[Outcome]:
    onsets: list[float] = []

    def made() -> Iterator[list[Audio]]:
        for channels, onset_s in (call.audio() for call in calls):
            onsets.append(onset_s)
            yield channels

    with configured(args, [call.greeting() for call in calls if call.kind is Kind.PROMPT]) as config:
        return [Outcome.of(events, onsets[index]) for index, events in enumerate(judge(config, made()))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    options.configure_list(parser)
    judges: dict[str, Judge] = {"scan": by_scan, "live": by_daemon}
    add = parser.add_argument
    add("--bundle", type=Path)
    add("--tables", type=Path)
    add("--channel", type=Route.parse, default="pcmu")
    add("--through", nargs="+", choices=judges, default=list(judges))
    add("--calls", type=int, default=40, metavar="N", help="of each kind")
    add("--long-calls", type=int, default=10, metavar="N", help="of each kind that lasts ten minutes")
    add("--real-calls", type=Path, metavar="LIST", help="whole genuine calls, taken as recorded")
    add("--most-real-calls", type=int, metavar="N")
    args = parser.parse_args()
    for name in args.through:
        player = partial(play, judges[name], args)
        tallies = wholecalls.measure(player, options.clips(args), args.channel, args.calls, args.long_calls)
        print(wholecalls.sheet(f"Through {name}, over {args.channel}", tallies).text(), flush=True)
        if args.real_calls:
            real = [clip for clip in read_clips(args.real_calls, args.audio) if not clip.spoof]
            with configured(args) as config:
                legs = judges[name](
                    config, ([Trial((c,), None).audio()] for c in real[: args.most_real_calls])
                )
                print(
                    "Real calls:", Tally.of(Kind.LONG, [Outcome.of(events, 0) for events in legs]), end="\n\n"
                )


if __name__ == "__main__":
    main()
