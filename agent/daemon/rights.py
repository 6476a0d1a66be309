"""For the installer: loads what a configuration names, and prints the unit's drop-ins that it needs."""

import sys
from dataclasses import replace
from pathlib import Path

import onnxruntime

from agent.detect.placement import PROVIDERS
from agent.engine import Engine
from agent.errors import InputError
from agent.settings import Config, load_daemon_config


def needed(config: Config) -> list[str]:
    wanted = {"mirror": config.mirror, "sound": config.sound, "gpu": config.models.provider != "cpu"}
    return [name for name, reason in wanted.items() if reason]


def main(path: Path) -> None:
    config = load_daemon_config(path)
    if PROVIDERS[config.models.provider] not in onnxruntime.get_available_providers():
        raise InputError(f"for the {config.models.provider} provider, give --onnxruntime a build that has it")
    Engine(replace(config.models, provider="cpu"), config.decision)  # The GPU is not yet granted.
    print(*needed(config))


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except (InputError, OSError) as error:
        sys.exit(f"ringtrue: {error}")
