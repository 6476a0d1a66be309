"""The TOML configuration. Each table is the settings dataclass of the part that it configures."""

import difflib
import hashlib
import math
import os
import sys
from dataclasses import MISSING, dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from agent.actions.notify import NotifySettings
from agent.actions.settings import AsteriskSettings, FreeSwitchSettings
from agent.actions.webhook import WebhookSettings
from agent.daemon.filter import LegFilter
from agent.daemon.pool import PoolSettings
from agent.daemon.web import MetricsSettings
from agent.decide.policy import Policy
from agent.decide.voiceprints import default_store
from agent.engine import ModelSettings
from agent.errors import InputError
from agent.events.publisher import EventSettings
from agent.events.stdout import StdoutSettings
from agent.events.syslog import SyslogSettings
from agent.ingest.audiosocket import AudioSocketSettings
from agent.ingest.mirror import MirrorSettings
from agent.ingest.sip.settings import SipSettings
from agent.ingest.siprec.settings import SiprecSettings
from agent.ingest.sound import SoundSettings
from agent.ingest.websocket import WebSocketSettings

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

INSTALLED = Path("/etc/ringtrue/ringtrue.toml")
INSTALLED_PROGRAM = Path("/opt/ringtrue")
"""Where scripts/install puts them."""
MAX_BYTES = 1_000_000
SOURCES = ("siprec", "sip", "audiosocket", "websocket", "mirror", "sound")
SECRETS = (".password", ".secret", ".token", ".url", ".urls")
"""Their values are kept out of messages, which go to the journal."""
KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text in quotes"}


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


def load_daemon_config(path: Path) -> Config:
    """A configuration with a source, and a spool. Each file gets its own, so that two agents can run."""
    config = load_config(path)
    if not any(getattr(config, name) for name in SOURCES):
        raise InputError(f"{path}: no source is on: add one of the tables [{'], ['.join(SOURCES)}]")
    own = default_store().with_name(f"spool-{hashlib.sha256(bytes(path.resolve())).hexdigest()[:8]}")
    return replace(config, events=replace(config.events, spool=config.events.spool or own))


def load_config(path: Path) -> Config:
    """Read and check a configuration. Paths in it are relative to its folder."""
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    try:
        if len(data) > MAX_BYTES:
            raise ValueError(f"a configuration may have at most {MAX_BYTES:,} bytes")
        config: Config = _table(Config, tomllib.loads(data.decode("utf-8-sig")), "", path.absolute().parent)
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
            raise ValueError(f"unknown key {prefix + key!r}: {_advice(key.lower(), prefix, list(known))}")
    for key, each in known.items():
        if key not in table and each.default is MISSING and each.default_factory is MISSING:
            raise ValueError(f"{prefix}{key} is required")
    values = {key: _value(hints[key], value, prefix + key, folder) for key, value in table.items()}
    try:
        return settings(**values)
    except ValueError as error:  # Its text starts with the key.
        raise ValueError(f"{prefix}{error}") from None


def _advice(key: str, prefix: str, known: list[str]) -> str:
    """A key under the wrong table has most often had its own table's line left commented out."""
    tables = {name: (get_args(hint) or [hint])[0] for name, hint in get_type_hints(Config).items()}
    homes = [f"[{name}]" for name, settings in tables.items() if key in get_type_hints(settings)]
    if homes and key not in known:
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
