"""`ringtrue run`: the daemon."""

import argparse
import logging
import signal
import threading
from pathlib import Path

from agent.config import load_config
from agent.daemon.service import serve
from agent.engine import Engine


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, required=True, metavar="FILE", help="the TOML configuration")


def main(args: argparse.Namespace) -> int:
    logging.basicConfig(format="ringtrue: %(message)s")
    config = load_config(args.config)
    config.require_source()
    engine = Engine(config.models, config.decision)
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    return 0 if serve(config, engine, stop) else 1
