"""Loopback ports that nothing else is using."""

import random
import socket
from contextlib import ExitStack

from agent.errors import InputError

HOST = "127.0.0.1"


def free_port(count: int = 1) -> int:
    """The first of `count` ports in a row, free for UDP and TCP, and below the ephemeral ones."""
    for first in random.SystemRandom().sample(range(20_000, 32_000), 100):
        try:
            with ExitStack() as stack:
                for port in range(first, first + count):
                    for kind in (socket.SOCK_DGRAM, socket.SOCK_STREAM):
                        stack.enter_context(socket.socket(type=kind)).bind((HOST, port))
        except OSError:
            continue
        return first
    raise InputError(f"no port is free on {HOST}")
