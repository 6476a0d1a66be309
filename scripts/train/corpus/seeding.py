"""Randomness that depends only on a clip's name, so that a resumed run makes what a whole run would."""

import hashlib

import numpy as np


def rank(*names: object) -> int:
    return int.from_bytes(hashlib.sha256("\t".join(map(str, names)).encode()).digest()[:8], "big")


def generator(*names: object) -> np.random.Generator:
    return np.random.default_rng(rank(*names))
