"""The models' working memory, which the C library would otherwise hold on to."""

import ctypes

M_ARENA_MAX = -8  # From malloc.h.


def share_heap() -> None:
    """Call it before any thread starts. A thread's own heap can be neither lent to another nor given back."""
    ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)


def release_memory() -> None:
    ctypes.CDLL(None).malloc_trim(0)
