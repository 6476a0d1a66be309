"""`ringtrue console`"""

import argparse
import getpass
import json
import logging
import secrets
import sqlite3
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from agent.cli.config import add_config
from agent.console import retention
from agent.console.database import Database
from agent.console.intake import EventIntake, Fate
from agent.diagnostics import printable
from agent.errors import InputError
from agent.settings import ConsoleSettings, load_console_config
from agent.settings.files import CONSOLE_FILE

if TYPE_CHECKING:
    from agent.console.accounts import Accounts

EXTRA = ("flask", "flask_wtf", "waitress")
SENT_TO_CONSOLE = ["all"]

Action = Callable[[argparse.Namespace, ConsoleSettings, Database], None]


def configure(parser: argparse.ArgumentParser) -> None:
    add_config(parser, CONSOLE_FILE)
    parser.add_argument("--listen", metavar="ADDRESS", help="serve here instead, such as 127.0.0.1:8470")
    parser.add_argument("--demo", action="store_true", help="serve example calls from a throw-away database")
    parser.set_defaults(action=_serve)
    actions = parser.add_subparsers(metavar="ACTION", help="without one, the console is served")

    def add(name: str, action: Action, summary: str) -> argparse.ArgumentParser:
        command = actions.add_parser(name, help=summary, description=summary)
        add_config(command, CONSOLE_FILE)
        command.set_defaults(action=action)
        return command

    user = add("user", _user, "add, remove or list reviewers, or set a password")
    user.add_argument("change", choices=("add", "password", "remove", "list"))
    user.add_argument("name", nargs="?", metavar="NAME")
    add("webhook", _webhook, "print the [webhook] table that sends a gateway's events here")
    logs = add("import", _import, "add the calls in event logs, or in the output of `scan --json`")
    logs.add_argument("logs", nargs="+", type=Path, metavar="LOG", help="plain or .gz; - for a pipe")
    erase = add("erase", _erase, "delete all that is held about one telephone number")
    erase.add_argument("number", metavar="NUMBER")
    erase.add_argument("--yes", action="store_true", help="delete it; without this, only say what would go")
    backup = add("backup", _back_up, "copy the database, also while the console runs")
    backup.add_argument("target", type=Path, metavar="FILE")


def main(args: argparse.Namespace) -> int:
    if not all(map(find_spec, EXTRA)):
        raise InputError(
            "the console is an extra: `pip install 'ringtrue[console]'`, or `scripts/install --console`"
        )
    logging.basicConfig(format="ringtrue: %(message)s")
    if args.demo and ("config" in args or args.action is not _serve):
        raise InputError("--demo has a database and settings of its own, and takes only --listen")
    settings = ConsoleSettings() if args.demo else load_console_config(args.config)
    try:
        settings = replace(settings, listen=args.listen or settings.listen)
    except ValueError as error:
        raise InputError(f"--{error}") from None
    if args.demo:
        _demo(settings)
        return 0
    if args.action in (_erase, _back_up) and not settings.database.exists():
        raise InputError(f"there is no database {settings.database}: give the console's --config")
    try:
        with closing(Database(settings.database)) as database:
            args.action(args, settings, database)
    except sqlite3.DatabaseError as error:
        raise InputError(f"{settings.database}: {error}") from None
    return 0


def _serve(args: argparse.Namespace, settings: ConsoleSettings, database: Database) -> None:
    from agent.console.context import Console
    from agent.console.server import serve

    if not _accounts(database).names():
        print("Nobody can log in yet. Add a reviewer with: ringtrue console user add NAME", file=sys.stderr)
    serve(Console(settings, database))


def _demo(settings: ConsoleSettings) -> None:
    from agent.console import demo
    from agent.console.context import Console
    from agent.console.server import serve

    with tempfile.TemporaryDirectory(prefix="ringtrue-console-") as folder:
        settings = replace(settings, database=Path(folder, "demo.sqlite3"), link_voices=True)
        with closing(Database(settings.database)) as database:
            print("Running the example calls through the detectors...", flush=True)
            demo.fill(database, settings, Path(folder))
            _accounts(database).set_password(demo.USER, password := secrets.token_hex(6), new=True)
            print(f"Log in as {demo.USER} with the password {password}. Ctrl-C deletes everything.")
            serve(Console(settings, database, demo=True))


def _user(args: argparse.Namespace, settings: ConsoleSettings, database: Database) -> None:
    accounts = _accounts(database)
    if args.change == "list":
        print("\n".join(accounts.names()) or "Nobody can log in yet.")
    elif not args.name:
        raise InputError(f"give the reviewer's name: ringtrue console user {args.change} NAME")
    elif args.change == "remove":
        accounts.remove(args.name)
        print(f"{printable(args.name)} can no longer log in.")
    else:
        accounts.set_password(args.name, _new_password(), new=args.change == "add")
        print(f"{printable(args.name)} can now log in.")


def _new_password() -> str:
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\r\n")
    if (password := getpass.getpass()) != getpass.getpass("The same again: "):
        raise InputError("the two passwords differ")
    return password


def _webhook(args: argparse.Namespace, settings: ConsoleSettings, database: Database) -> None:
    from agent.console.context import Console
    from agent.console.webhook import PATH

    site = "https://YOUR-PROXY" if settings.proxy else f"http://{settings.listen}"
    secret = Console(settings, database).webhook_secrets[0]
    print("[webhook]")
    for key, value in {"url": site + PATH, "secret": secret, "events": SENT_TO_CONSOLE}.items():
        print(f"{key} = {json.dumps(value, ensure_ascii=False)}")


def _import(args: argparse.Namespace, settings: ConsoleSettings, database: Database) -> None:
    found = False
    for path in args.logs:
        fates, gap = EventIntake(database, settings).import_log(path)
        counts = [f"{fates[fate]:,} {fate.value}" for fate in Fate if fates[fate]]
        found |= bool(counts)
        if counts:
            print(f"{printable(str(path))}: {', '.join(counts)}")
        if gap:
            print(f"ringtrue: {printable(str(path))}: {gap}", file=sys.stderr)
    if not found:
        raise InputError("found no calls: a log must be UTF-8, with one event a line, in JSON and not CEF")


def _erase(args: argparse.Namespace, settings: ConsoleSettings, database: Database) -> None:
    erasure = retention.Erasure.of(database, args.number)
    forms = f" ({', '.join(erasure.forms)})" if erasure.forms else ""
    print(f"Legs with this number: {len(erasure.leg_ids):,}{forms}")
    print(f"Notes on other calls that name it: {len(erasure.notes):,}")
    if args.yes:
        erasure.carry_out(database)
        print("Erased. Backups, gateways' logs and the PBX's recordings are not touched.")
    else:
        print("Nothing was deleted. To delete all this for good, add --yes.")


def _back_up(args: argparse.Namespace, settings: ConsoleSettings, database: Database) -> None:
    database.back_up(args.target)
    print(f"Copied {settings.database} to {args.target}")


def _accounts(database: Database) -> "Accounts":
    from agent.console.accounts import Accounts

    return Accounts(database)
