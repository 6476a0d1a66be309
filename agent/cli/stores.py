"""What `enroll` and `prompts` share: both add to, list and remove from a file that the daemon reads."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from agent.daemon.config import INSTALLED, INSTALLED_PROGRAM, Config, load_config
from agent.engine import ModelSettings

Action = Callable[[argparse.Namespace, ModelSettings, Path], None]


def configure(parser: argparse.ArgumentParser, *actions: tuple[Action, str]) -> list[argparse.ArgumentParser]:
    """Takes the function and the summary of `add`, `list` and `remove`, and returns their parsers."""
    # The service's own command works on the service's files, whoever runs it.
    config = INSTALLED if Path(sys.prefix).is_relative_to(INSTALLED_PROGRAM) else None
    choices, commands = parser.add_subparsers(required=True, metavar="ACTION"), []
    for name, (action, summary) in zip(("add", "list", "remove"), actions, strict=True):
        commands.append(command := choices.add_parser(name, help=summary, description=summary))
        command.set_defaults(action=action, changes=name != "list")
        command.add_argument(
            "--config",
            type=Path,
            default=config,
            metavar="FILE",
            help="take the store and models from this configuration (default: %(default)s)",
        )
        command.add_argument("--store", type=Path, metavar="FILE", help="use this store instead")
    commands[0].add_argument("--audio-channel", type=int, metavar="N", help="1 for left, 2 for right")
    return commands


def run(args: argparse.Namespace, store_of: Callable[[ModelSettings], Path]) -> int:
    models = (load_config(args.config) if args.config else Config()).models
    args.action(args, models, args.store or store_of(models))
    if args.config == INSTALLED and args.changes:
        print("For the service to take this up: sudo systemctl reload ringtrue")
    return 0
