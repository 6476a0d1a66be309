"""`ringtrue check`"""

import argparse
from pathlib import Path

from agent.daemon.preflight import require_runtime

INSTALLED = Path("/etc/ringtrue/ringtrue.toml")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", type=Path, default=INSTALLED, metavar="FILE", help=f"default: {INSTALLED}"
    )


def main(args: argparse.Namespace) -> int:
    require_runtime()
    from agent.daemon.checkup import checkup  # These import ONNX Runtime.
    from agent.daemon.config import load_daemon_config

    config = load_daemon_config(args.config)
    print(f"{'ok':8} {'config':12} {args.config}")
    problems = 0
    for result in checkup(config):
        print(f"{result.state:8} {result.subject:12} {result.text}", flush=True)
        problems += result.state == "problem"
    return 1 if problems else 0
