"""What both reproductions take on the command line, and how they print."""

import argparse
import logging
import math
from collections.abc import Callable, Iterable
from pathlib import Path

from agent.detect.bundle import MANIFEST
from agent.errors import InputError, explained
from agent.offline.cliplist import Clip, read_clips
from agent.offline.sheets import Sheet
from scripts.reproduce.scoring import Judge, sample

CHECKPOINT = "aasist-asvspoof2019"
CLIPS = Path("../shared/speech/asvspoof2019/clips.tsv")
SEEN_ATTACKS = {f"A0{number}" for number in range(1, 7)}
"""Those of ASVspoof 2019's training and development sets."""


def parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("--clips", type=Path, default=CLIPS, help="a list whose `split` column says `train` or `test`")
    for part in ("fit", "test"):
        add(f"--{part}", type=Path, metavar="LIST", help=f"or a list or protocol file to {part} on")
        add(f"--{part}-audio", type=Path, metavar="FOLDER", help="where its clips are")
        add(f"--{part}-clips", type=int, metavar="N", help="use only this many, half of them genuine")
    add("--where", action="append", default=[], metavar="COLUMN=VALUE", help="picks rows of those two lists")
    add("--bundles", type=Path, help="holds int8 and fp32; made if absent (default: build/DETECTOR)")
    add("--checkpoints", type=Path, metavar="FOLDER", help=f"holds {CHECKPOINT}.pth; else it is downloaded")
    add("--detector", default=CHECKPOINT, help="a published checkpoint, or a detector in the bundles")
    add("--cache", type=Path, metavar="FILE", help="keep scores here, so that a stopped run can go on")
    return parser


def clips(args: argparse.Namespace) -> tuple[list[Clip], list[Clip]]:
    """Those to fit on, and those to report on."""

    def chosen(listed: Path | None, audio: Path | None, count: int | None, split: str) -> list[Clip]:
        where = tuple(args.where) if listed else (f"split={split}",)
        found = sample(read_clips(listed or args.clips, audio, where), count)
        if len({clip.spoof for clip in found}) < 2:
            raise InputError(f"the clips chosen from {listed or args.clips} need both bonafide and spoof")
        return found

    fit = chosen(args.fit, args.fit_audio, args.fit_clips, "train")
    test = chosen(args.test, args.test_audio, args.test_clips, "test")
    if both := {clip.path for clip in fit} & {clip.path for clip in test}:
        raise InputError(f"{min(both)} is among both the clips to fit on and those to test on")
    return fit, test


def judge(args: argparse.Namespace, kind: str) -> Judge:
    folder = args.bundles or Path("build", args.detector)
    if not (folder / kind / MANIFEST).exists():
        from scripts.export import published, upstream  # PyTorch is needed for this alone.

        if args.detector not in upstream.CHECKPOINTS:
            raise InputError(f"there is no bundle in {folder / kind}, and no checkpoint {args.detector}")
        logging.disable(logging.WARNING)
        published.export(folder, {args.detector: upstream.load(args.detector, args.checkpoints)})
    return Judge(folder / kind, args.detector, args.cache)


def described(clips: list[Clip]) -> str:
    fakes = [clip for clip in clips if clip.spoof]
    seen = sum(clip.generator in SEEN_ATTACKS for clip in fakes)
    return (
        f"{len(clips) - len(fakes)} genuine and {len(fakes)} fake clips "
        f"({seen} of the fakes are the easier case: attacks that the models were trained on)"
    )


def percent(share: float) -> str:
    return figure(100 * share, ".1f")


def figure(value: float, form: str) -> str:
    """A dash stands for what these clips cannot give."""
    return "-" if math.isnan(value) else format(value, form)


def show(reproduce: Callable[[argparse.Namespace], Iterable[Sheet]], args: argparse.Namespace) -> None:
    try:
        print("\n\n".join(sheet.text() for sheet in reproduce(args)))
    except (InputError, OSError) as error:
        raise SystemExit(explained(error)) from None
