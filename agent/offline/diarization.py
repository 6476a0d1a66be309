"""Notices that a recording which should hold one person holds two."""

import numpy as np

from agent.decide.voiceprints import unit
from agent.detect.bundle import Bundle
from agent.media.audio import Samples
from agent.media.frontend import levelled

PIECE_S = 1.5
FEWEST_PIECES = 2
"""The second person must fill this many pieces, and a tenth of all."""
APART = 0.28
"""Two groups of pieces whose mean embeddings are less alike than this are two people."""


def has_two_voices(bundle: Bundle, speech: Samples) -> bool:
    """Whether the speech's pieces fall into two groups that the speaker model finds unlike."""
    count = int(len(speech) / bundle.rate / PIECE_S)
    if bundle.speaker is None or count < 2 * FEWEST_PIECES + 1:
        return False
    rows = np.array([bundle.embed(levelled(piece)) for piece in np.array_split(speech, count)])
    return separation(rows) < APART


def separation(rows: Samples) -> float:
    """The similarity of the two least alike groups that 2-means finds, from each row as a start."""
    fewest, least = max(FEWEST_PIECES, len(rows) // 10), 1.0
    for start in rows:
        group = np.argsort(np.argsort(-(rows @ start))) < fewest
        for _ in range(4):
            centres = unit(rows[group].sum(axis=0)), unit(rows[~group].sum(axis=0))
            if not fewest <= np.sum(regrouped := rows @ centres[0] > rows @ centres[1]) <= len(rows) - fewest:
                break
            group = regrouped
        else:
            least = min(least, float(centres[0] @ centres[1]))
    return least
