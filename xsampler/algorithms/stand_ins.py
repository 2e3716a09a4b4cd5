"""Which samples may take the place of a banned one, where the places in a batch matter."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..ragged import arange
from .hashing import derive_key, hashes

CHOICES = 16
POOL_SAMPLES = 1 << 16  # Without classes, they are among this many of a source's first samples.


def stand_ins(banned: np.ndarray, pool: np.ndarray, starts: Any, counts: Any) -> np.ndarray:
    """For each banned sample, a row of `CHOICES` samples from its own range of the pool."""
    firsts = (hashes(derive_key("stand-ins"), banned) >> np.uint64(2)).view(np.int64)
    places = (firsts + arange(CHOICES)[:, None]) % counts + starts
    chosen: np.ndarray = pool[places.T].astype(np.int64)
    return chosen


def stand_in(choices: list[int], turn: int, taken: set[int]) -> int:
    """The choice whose turn it is, or else the next one that is not yet in the batch."""
    turned = choices[turn % CHOICES :] + choices[: turn % CHOICES]
    return next((index for index in turned if index not in taken), turned[0])
