"""What `enroll` and `prompts` share: both add to, list and remove from a file that the daemon reads."""

import argparse
from collections.abc import Callable
from pathlib import Path

from agent.cli.config import add_config
from agent.settings import ModelSettings, load_config
from agent.settings.files import site_file

Action = Callable[[argparse.Namespace, ModelSettings, Path], None]


def configure(parser: argparse.ArgumentParser, *actions: tuple[Action, str]) -> list[argparse.ArgumentParser]:
    """Takes the function and the summary of `add`, `list` and `remove`, and returns their parsers."""
    choices, commands = parser.add_subparsers(required=True, metavar="ACTION"), []
    for name, (action, summary) in zip(("add", "list", "remove"), actions, strict=True):
        commands.append(command := choices.add_parser(name, help=summary, description=summary))
        command.set_defaults(action=action, changes=name != "list")
        add_config(command)
        command.add_argument("--store", type=Path, metavar="FILE", help="use this store instead")
    commands[0].add_argument("--audio-channel", type=int, metavar="N", help="1 for left, 2 for right")
    return commands


def run(args: argparse.Namespace, store_of: Callable[[ModelSettings], Path]) -> int:
    models = (load_config(args.config)).models
    args.action(args, models, args.store or store_of(models))
    if args.config == site_file() and args.changes:
        print("For the service to take this up: sudo systemctl reload ringtrue")
    return 0
