"""What every request works with."""

from dataclasses import dataclass

from flask import current_app

from agent.console.database import Database
from agent.settings import ConsoleSettings


@dataclass(frozen=True)
class Console:
    settings: ConsoleSettings
    database: Database
    demo: bool = False

    @property
    def webhook_secrets(self) -> tuple[str, ...]:
        return self.settings.secrets or (self.database.secret("webhook"),)


def current() -> Console:
    console: Console = current_app.extensions["console"]
    return console
