"""`ringtrue run`: the daemon."""

import argparse
import faulthandler
import platform
import signal
import threading
from queue import SimpleQueue

from agent import diagnostics
from agent.cli.config import add_config
from agent.daemon import preflight
from agent.detect.heap import share_heap
from agent.settings import load_daemon_config


def configure(parser: argparse.ArgumentParser) -> None:
    add_config(parser)


def main(args: argparse.Namespace) -> int:
    config = load_daemon_config(args.config)
    share_heap()
    faulthandler.enable(2)  # The watchdog's SIGABRT then shows where each thread was.
    stop = threading.Event()
    reloads: SimpleQueue[int] = SimpleQueue()  # Its `put` is safe in a signal handler.
    signal.signal(signal.SIGHUP, lambda number, _: reloads.put(number))
    if platform.machine() == "aarch64" and preflight.offline_cores():
        preflight.require_runtime()
    from agent.daemon.service import serve  # These import ONNX Runtime.
    from agent.engine import Engine

    engine = Engine(config.models, config.decision)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    with diagnostics.to_stderr():
        return 0 if serve(config, engine, stop, reloads) else 1
