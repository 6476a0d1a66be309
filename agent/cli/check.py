"""`ringtrue check`"""

import argparse

from agent.cli.config import add_config
from agent.daemon.preflight import require_runtime
from agent.settings import load_daemon_config


def configure(parser: argparse.ArgumentParser) -> None:
    add_config(parser)


def main(args: argparse.Namespace) -> int:
    require_runtime()
    from agent.daemon.checkup import checkup  # It imports ONNX Runtime.

    config = load_daemon_config(args.config)
    print(f"{'ok':8} {'config':12} {args.config}")
    problems = 0
    for result in checkup(config):
        print(f"{result.state:8} {result.subject:12} {result.text}", flush=True)
        problems += result.state == "problem"
    return 1 if problems else 0
