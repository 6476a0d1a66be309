"""The [siprec] table."""

from dataclasses import dataclass

from agent.ingest.signalling.settings import AnsweringSettings


@dataclass(frozen=True)
class SiprecSettings(AnsweringSettings):
    listen: str = "127.0.0.1:5080"
    max_calls: int = 500
