"""What the tests of live sources share: a consumer that records, real peers, and a running daemon."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import soundfile

import agent.demo

CLIPS = Path(agent.demo.__file__).parent
PEERS = Path(sys.prefix) / "peers"
PATIENCE_S = 60


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def program(name):
    return shutil.which(name) or shutil.which(name, path="/usr/sbin") or pytest.skip(f"needs {name}")


def speech(name="genuine", seconds=None):
    """16-bit samples at 8 kHz, which µ-law carries exactly."""
    pcm = soundfile.read(CLIPS / f"{name}.wav", dtype="int16")[0]
    return pcm[: int(seconds * 8000) if seconds else len(pcm) // 160 * 160]


def peer(path):
    """A program that `scripts/setup --test` unpacks, because installing it would disturb the machine."""
    return PEERS / path if (PEERS / path).exists() else pytest.skip(f"needs {path}: run scripts/setup --test")


def namespaces(*options):
    """The start of a command that runs in namespaces of its own, where it can touch nothing outside."""
    command = [
        program("unshare"),
        "--mount",
        "--net",
        "--pid",
        "--fork",
        "--kill-child",
        "--mount-proc",
        *options,
    ]
    if subprocess.run([*command, "true"], capture_output=True).returncode:
        pytest.skip("needs the right to make namespaces")
    return command
