"""How often files are loaded by ranks that each keep the files that they used last."""

from __future__ import annotations

import collections
import functools
from typing import Iterable

import numpy as np


def loads_per_file(samples_by_rank: Iterable[np.ndarray], ends: np.ndarray, room: int) -> float:
    """The loads of all ranks, divided by the number of files that were read. `ends` says where each file ends."""
    loads, used = 0, np.zeros(len(ends), dtype=bool)
    for samples in samples_by_rank:
        files, cache = np.searchsorted(ends, samples, side="right"), functools.lru_cache(room)(int)
        used[files] = True
        collections.deque(map(cache, files[np.diff(files, prepend=-1) != 0].tolist()), maxlen=0)
        loads += cache.cache_info().misses
    return loads / int(used.sum())
