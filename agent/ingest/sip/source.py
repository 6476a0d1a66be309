"""The daemon's side of SIP: it starts the PJSIP workers, listens to them, and replaces one that fails."""

import importlib.util
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from agent.errors import InputError
from agent.events.types import SourceError, SourceRestarted
from agent.ingest.sip.messages import Failed, Message, WorkerReady
from agent.ingest.sip.sessions import Sessions
from agent.ingest.source import Consumer
from agent.settings import SipSettings

START_S = 60.0
SILENCE_S = 20.0
"""A worker speaks at every tick, so one that is silent for this long is stuck."""
STOP_S = 5.0
LONGEST_PAUSE_S = 30.0


def available() -> bool:
    return importlib.util.find_spec("pjsua2") is not None


class WorkerLost(InputError):
    pass


class Worker:
    def __init__(self, settings: SipSettings) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            number = theirs.fileno()
            # It runs in the root folder, so that nothing is imported from the current one.
            command = [sys.executable, "-m", "agent.ingest.sip.worker", str(number)]
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=2, pass_fds=[number], cwd="/"
            )
        self._connection: Connection[SipSettings | None, list[Message]] = Connection(ours.detach())
        try:
            self._connection.send(settings)
            match self.receive(START_S):
                case [WorkerReady(build)]:
                    self.build = build
                case [Failed(error)]:
                    raise InputError(error)
        except BaseException:
            self.kill()
            raise

    def receive(self, timeout_s: float) -> list[Message]:
        try:
            if self._connection.poll(timeout_s):
                return self._connection.recv()
        except (EOFError, OSError):
            raise WorkerLost(f"a PJSIP worker ended with status {self.process.wait()}") from None
        raise WorkerLost(f"a PJSIP worker was stuck for {timeout_s:.0f} s")

    def stop(self) -> Iterator[list[Message]]:
        """Have it hang up its calls, and give its last messages."""
        with suppress(WorkerLost, OSError):
            self._connection.send(None)
            while True:
                yield self.receive(STOP_S)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        self._connection.close()


class SipSource:
    def __init__(self, settings: SipSettings) -> None:
        if not available():
            raise InputError(
                "[sip] needs pjsua2, from Ringtrue's `sip` extra or your own build: [siprec] does not"
            )
        self._settings = [settings.for_worker(index) for index in range(settings.workers)]
        self._workers: list[Worker] = []
        try:
            self._workers.extend(map(Worker, self._settings))
        except BaseException:
            for worker in self._workers:
                worker.kill()
            raise

    def describe(self) -> dict[str, Any]:
        build = self._workers[0].build
        return {
            "listen": [each.listen for each in self._settings],
            "tls_ports": [each.tls.port for each in self._settings if each.tls],
            "pids": [worker.process.pid for worker in self._workers],
            **build,
        }

    def run(self, consumer: Consumer, stop: threading.Event) -> None:
        with ThreadPoolExecutor(len(self._workers), "sip") as threads:
            running = [
                threads.submit(self._supervise, index, consumer, stop) for index in range(len(self._workers))
            ]
            for finished in as_completed(running):
                stop.set()
                finished.result()

    def _supervise(self, index: int, consumer: Consumer, stop: threading.Event) -> None:
        pause_s, worker = 0.0, self._workers[index]
        while True:
            started = time.monotonic()
            try:
                if worker.process.returncode is not None:
                    worker = self._workers[index] = Worker(self._settings[index])
                    consumer.report(
                        SourceRestarted(
                            source="sip", listen=self._settings[index].listen, pid=worker.process.pid
                        )
                    )
                return _serve(worker, Sessions(consumer), stop)
            except (InputError, OSError) as error:
                consumer.report(
                    SourceError(source="sip", listen=self._settings[index].listen, error=str(error))
                )
            steady = time.monotonic() - started > LONGEST_PAUSE_S
            pause_s = 0.1 if steady else min(2 * pause_s + 0.1, LONGEST_PAUSE_S)
            if stop.wait(pause_s):
                return None


def _serve(worker: Worker, sessions: Sessions, stop: threading.Event) -> None:
    try:
        while not stop.is_set():
            sessions.handle(worker.receive(SILENCE_S))
        for messages in worker.stop():
            sessions.handle(messages)
    finally:
        worker.kill()
        sessions.abandon_all()
