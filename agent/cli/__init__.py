"""The `ringtrue` command. Each subcommand is a module here, with `configure(parser)` and `main(args)`."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from agent.errors import InputError, explained
from agent.settings import chosen_file

COMMANDS = {
    "run": "listen to live calls",
    "check": "try out a configuration, and measure this machine",
    "scan": "judge recordings and captures",
    "demo": "place two calls over loopback and show what syslog received",
    "enroll": "add, list and remove the voices that events should name",
    "calibrate": "set the spoof threshold from your own calls, or fit tables to labelled clips",
    "evaluate": "measure accuracy on labelled clips",
    "console": "serve the fraud team's web page, and look after its database",
    "prompts": "add, list and remove the site's own prompts, which are never judged",
    "audit": "show spoof, defer and ISS rates from event logs",
}


def parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="ringtrue", description="Detects cloned voices on phone calls.")
    parser.add_argument("--version", action="version", version=version("ringtrue"), help="show the version")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:  # Only the chosen command's imports are paid for.
            module = importlib.import_module(f"agent.cli.{name}")
            module.configure(command)
            command.set_defaults(main=module.main)
    return parser.parse_args(words or ["--help"])


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may hold letters that the terminal lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    args = parse(list(sys.argv[1:] if argv is None else argv))
    try:
        if "config_name" in args and not getattr(args, "demo", False):
            args.config = chosen_file(getattr(args, "config", None), args.config_name)
        return int(args.main(args))
    except BrokenPipeError:  # As under `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        print(f"ringtrue: {explained(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
