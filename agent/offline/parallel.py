"""Long offline jobs, on every core."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

ITEMS_PER_WORKER = 8
"""With fewer than this, a worker costs more to start than it saves."""


def on_every_core(job: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    """Processes, because the codecs' packet loops hold the GIL."""
    workers = min(len(os.sched_getaffinity(0)), len(items) // ITEMS_PER_WORKER + 1)
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _die_with_parent)
    try:
        outcomes = pool.map(job, items, chunksize=4) if workers > 1 else map(job, items)
        return list(tqdm(outcomes, total=len(items), unit="call", delay=2, leave=False, disable=None))
    finally:
        pool.shutdown(cancel_futures=True)


def _die_with_parent() -> None:
    """A worker of a job that was killed would otherwise wait for more work for ever."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
