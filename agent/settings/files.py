"""Finds, reads and checks the TOML files. Each table is a dataclass."""

import difflib
import hashlib
import math
import os
import sys
from dataclasses import MISSING, dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from agent import stored
from agent.errors import InputError
from agent.settings.analysis import LegFilter, ModelSettings, Policy, PoolSettings
from agent.settings.console import ConsoleSettings
from agent.settings.outputs import (
    EventSettings,
    MetricsSettings,
    NotifySettings,
    StdoutSettings,
    SyslogSettings,
    WebhookSettings,
)
from agent.settings.pbx import AsteriskSettings, FreeSwitchSettings
from agent.settings.sources import (
    AudioSocketSettings,
    MirrorSettings,
    SiprecSettings,
    SipSettings,
    SoundSettings,
    WebSocketSettings,
)

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

SITE_FOLDER = "/etc/ringtrue"
DAEMON_FILE = "ringtrue.toml"
CONSOLE_FILE = "console.toml"
MAX_BYTES = 1_000_000
SOURCES = ("siprec", "sip", "audiosocket", "websocket", "mirror", "sound")
SECRETS = ("password", "secret", "secrets", "token", "url", "urls")
"""Their values are kept out of messages, which go to the journal."""
KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text in quotes"}

Settings = TypeVar("Settings")


@dataclass(frozen=True)
class Config:
    # A source is on when its table is present.
    siprec: SiprecSettings | None = None
    sip: SipSettings | None = None
    audiosocket: AudioSocketSettings | None = None
    websocket: WebSocketSettings | None = None
    mirror: MirrorSettings | None = None
    sound: SoundSettings | None = None

    filter: LegFilter = field(default_factory=LegFilter)
    pool: PoolSettings = field(default_factory=PoolSettings)
    models: ModelSettings = field(default_factory=ModelSettings)
    decision: Policy = field(default_factory=Policy)
    events: EventSettings = field(default_factory=EventSettings)
    syslog: SyslogSettings = field(default_factory=SyslogSettings)
    stdout: StdoutSettings = field(default_factory=StdoutSettings)

    # These too are on when their table is present.
    webhook: WebhookSettings | None = None
    asterisk: AsteriskSettings | None = None
    freeswitch: FreeSwitchSettings | None = None
    notify: NotifySettings | None = None
    metrics: MetricsSettings | None = None


def site_file(name: str = DAEMON_FILE) -> Path:
    return Path(os.environ.get("RINGTRUE_CONFIG_DIR") or SITE_FOLDER, name)


def chosen_file(given: Path | None, name: str = DAEMON_FILE) -> Path | None:
    """The rule of every command: the file that was given, or else the site's if there is one."""
    if given:
        return given
    try:
        (path := site_file(name)).open("rb").close()
    except FileNotFoundError:
        return None
    except PermissionError:
        raise InputError(
            f"you may not read {site_file(name)}, which has this site's settings: "
            "use sudo, or give --config /dev/null for the defaults"
        ) from None
    return path


def load_config(path: Path | None) -> Config:
    """Without a path, the defaults."""
    return _load(Config, path)


def load_console_config(path: Path | None) -> ConsoleSettings:
    return _load(ConsoleSettings, path)


def load_daemon_config(path: Path | None) -> Config:
    """A configuration with a source, and a spool. Each file gets its own, so that two agents can run."""
    if path is None:
        raise InputError(f"there is no {site_file()}: give --config FILE")
    config = load_config(path)
    if not any(getattr(config, name) for name in SOURCES):
        raise InputError(f"{path}: no source is on: add one of the tables [{'], ['.join(SOURCES)}]")
    own = stored.state(f"spool-{hashlib.sha256(bytes(path.resolve())).hexdigest()[:8]}")
    return replace(config, events=replace(config.events, spool=config.events.spool or own))


def _load(kind: type[Settings], path: Path | None) -> Settings:
    """Paths in the file are relative to its folder."""
    if path is None:
        return kind()
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    try:
        if len(data) > MAX_BYTES:
            raise ValueError(f"a configuration may have at most {MAX_BYTES:,} bytes")
        config: Settings = _table(kind, tomllib.loads(data.decode("utf-8-sig")), "", path.absolute().parent)
    except UnicodeDecodeError:
        raise InputError(f"{path}: save this file as UTF-8") from None
    except RecursionError:
        raise InputError(f"{path}: values are nested too deeply") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    return config


def _table(settings: Any, table: dict[str, Any], prefix: str, folder: Path) -> Any:
    hints = get_type_hints(settings)
    known = {each.name: each for each in fields(settings) if each.init}
    for key in table:
        if key not in known:
            advice = _advice(key.lower(), prefix, list(known), in_tables=settings is not ConsoleSettings)
            raise ValueError(f"unknown key {prefix + key!r}: {advice}")
    for key, each in known.items():
        if key not in table and each.default is MISSING and each.default_factory is MISSING:
            raise ValueError(f"{prefix}{key} is required")
    values = {key: _value(hints[key], value, prefix + key, folder) for key, value in table.items()}
    try:
        return settings(**values)
    except ValueError as error:  # Its text starts with the key.
        raise ValueError(f"{prefix}{error}") from None


def _advice(key: str, prefix: str, known: list[str], in_tables: bool) -> str:
    """A key under the wrong table has most often had its own table's line left commented out."""
    tables = {name: (get_args(hint) or [hint])[0] for name, hint in get_type_hints(Config).items()}
    homes = [f"[{name}]" for name, settings in tables.items() if key in get_type_hints(settings)]
    if in_tables and homes and key not in known:
        return f"it belongs under {' or '.join(homes)}"
    if close := difflib.get_close_matches(key, known, n=1):
        return f"did you mean {prefix}{close[0]}?"
    return f"the keys here are {', '.join(known)}"


def _value(hint: Any, value: Any, key: str, folder: Path) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (UnionType, Union):  # X | None, and TOML has no None.
        return _value(arguments[0], value, key, folder)
    if origin is Literal:
        value = next((each for each in arguments if _same_choice(each, value)), value)
        valid, kind = value in arguments, f"one of {', '.join(map(repr, arguments))}"
    elif origin is tuple:
        if isinstance(value, list):
            return tuple(_value(arguments[0], item, f"each of {key}", folder) for item in value)
        valid, kind = False, "a list in square brackets"
    elif is_dataclass(hint):
        if isinstance(value, dict):
            return _table(hint, value, f"{key}.", folder)
        valid, kind = False, f"one table, written [{key}]"
    elif hint is Path:
        return folder / os.path.expanduser(_value(str, value, key, folder))  # noqa: PTH111 (it never raises)
    elif hint is float:
        valid, kind = type(value) is int or (type(value) is float and not math.isnan(value)), KINDS[hint]
    else:
        valid, kind = type(value) is hint, KINDS[hint]
    if not valid:
        raise ValueError(f"{key} must be {kind}" + ("" if key.endswith(SECRETS) else f", not {value!r}"))
    return value


def _same_choice(choice: Any, value: Any) -> bool:
    return isinstance(value, str) and value.strip().casefold() == str(choice).casefold()
