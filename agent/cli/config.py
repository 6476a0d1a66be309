"""The `--config` option, which is the same in every command."""

import argparse
from pathlib import Path

from agent.settings.files import DAEMON_FILE, site_file


def add_config(parser: argparse.ArgumentParser, name: str = DAEMON_FILE) -> None:
    """`ringtrue` replaces a missing value by the site's file, or by None, before the command runs."""
    parser.set_defaults(config_name=name)
    parser.add_argument(
        "--config",
        type=Path,
        default=argparse.SUPPRESS,  # Or an action's default would undo a value given before the action.
        metavar="FILE",
        help=f"the configuration (default: {site_file(name)}, if it exists)",
    )
