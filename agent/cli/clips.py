"""The options that `calibrate` and `evaluate` share."""

import argparse
from dataclasses import replace
from pathlib import Path

from agent.cli.config import add_config
from agent.offline.channels import Route
from agent.offline.cliplist import Clip, read_clips
from agent.offline.scorecache import ScoreCache
from agent.offline.trials import Rig
from agent.settings import load_config

AS_RECORDED = "recorded"


def configure_list(parser: argparse.ArgumentParser, also: str = "") -> None:
    add = parser.add_argument
    add(
        "clips",
        type=Path,
        help=f"{also}a table with `path` and `label` columns, or an ASVspoof protocol file",
    )
    add("--audio", type=Path, metavar="FOLDER", help="where the clips are (default: beside the list)")
    add("--where", action="append", default=[], metavar="COLUMN=VALUE", help="use only such rows")
    add("--audio-channel", type=channel, metavar="N", help="use only this channel: 1 for left, 2 for right")


def configure(parser: argparse.ArgumentParser, also: str, default_channels: str) -> None:
    configure_list(parser, also)
    add = parser.add_argument
    add(
        "--channel",
        action="append",
        metavar="ROUTE",
        help=f"a simulated route such as amr-nb+pcmu/loss10, or `{AS_RECORDED}`; "
        f"may be repeated (default: {default_channels})",
    )
    add("--cache", type=Path, metavar="FILE", help="keep scores here, so that a stopped run can go on")
    add_config(parser)
    add("--bundle", type=Path, metavar="FOLDER", help="other models than the configuration's")


def rig(args: argparse.Namespace) -> Rig:
    config = load_config(args.config)
    if args.cache:
        ScoreCache(args.cache).close()  # A file of another kind is refused before any work.
    return Rig(
        replace(config.models, bundle=args.bundle or config.models.bundle), config.decision, args.cache
    )


def clips(args: argparse.Namespace) -> list[Clip]:
    return read_clips(args.clips, args.audio, tuple(args.where), args.audio_channel)


def routes(names: list[str]) -> list[Route | None]:
    return [None if name == AS_RECORDED else Route.parse(name) for name in dict.fromkeys(names)]


def channel(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is not a channel: they count from 1")
    return int(text)


def share(text: str) -> float:
    """A percentage. The sign is required, because 0.5 could mean a half or half a percent."""
    if not text.endswith("%") or not 0 < float(text[:-1]) < 50:
        raise argparse.ArgumentTypeError(f"{text!r} is not a percentage between 0% and 50%, such as 0.5%")
    return float(text[:-1]) / 100
