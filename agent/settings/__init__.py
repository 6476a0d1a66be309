"""Every setting, with its default and its checks. Nothing here imports a library, so it loads at once."""

from agent.settings.analysis import LegFilter, ModelSettings, Policy, PoolSettings
from agent.settings.console import ConsoleSettings
from agent.settings.files import Config, chosen_file, load_config, load_console_config, load_daemon_config
from agent.settings.outputs import (
    EventSettings,
    MetricsSettings,
    NotifySettings,
    StdoutSettings,
    SyslogSettings,
    WebhookSettings,
)
from agent.settings.pbx import AsteriskSettings, FreeSwitchSettings, PbxSettings
from agent.settings.sources import (
    AnsweringSettings,
    AudioSocketSettings,
    ListenerSettings,
    MirrorSettings,
    SiprecSettings,
    SipSettings,
    SoundSettings,
    TlsSettings,
    WebSocketSettings,
)

__all__ = [
    "AnsweringSettings",
    "AsteriskSettings",
    "AudioSocketSettings",
    "Config",
    "ConsoleSettings",
    "EventSettings",
    "FreeSwitchSettings",
    "LegFilter",
    "ListenerSettings",
    "MetricsSettings",
    "MirrorSettings",
    "ModelSettings",
    "NotifySettings",
    "PbxSettings",
    "Policy",
    "PoolSettings",
    "SipSettings",
    "SiprecSettings",
    "SoundSettings",
    "StdoutSettings",
    "SyslogSettings",
    "TlsSettings",
    "WebSocketSettings",
    "WebhookSettings",
    "chosen_file",
    "load_config",
    "load_console_config",
    "load_daemon_config",
]
