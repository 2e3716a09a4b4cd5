"""A few numbers that stand for a large array, so that two arrays can be compared without either being kept.

Each of the 16 *probes* is a sum of all values, with a random weight for each place. Two arrays' probes then differ by
about as much as their values do (Johnson and Lindenstrauss). Traces store them, so the weights must never change.

The products use `einsum`. BLAS would start threads, which go on spinning and so slow down a loader's workers.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from ..ragged import arange
from .hashing import derive_key, hashes

PROBES = 16
_ROW = 1024
_MOST_ABOVE_USUAL = 100


class Sketch(NamedTuple):
    mean: float
    spread: float  # the standard deviation
    size: float  # the root mean square; but less if a few huge values, such as a mask's -1e9, would make all of that
    probes: np.ndarray  # of the values less their mean. Their own root mean square is about `spread`.
    tilts: np.ndarray  # For each axis, how far the large values lie towards its end. A flip changes the sign.


def sketch_of(values: np.ndarray) -> Sketch:
    """The values must be finite, and there must be at least one."""
    rows = np.zeros((-(-values.size // _ROW), _ROW))
    centred = rows.reshape(-1)[: values.size].reshape(values.shape)
    centred[...] = values
    mean, root = float(centred.mean()), math.sqrt(values.size)
    centred -= mean
    # A place's weight is its row's times its column's, so that few weights are needed.
    probes = (np.einsum("ij,kj->ki", rows, weights("columns", _ROW)) * weights("rows", len(rows))).sum(axis=1)
    tilts, rest = [], centred
    for length in values.shape:
        ramp = np.arange(1 - length, length, 2) / max(1, length - 1)
        tilts.append(np.einsum("ij,i->", rest.reshape(length, -1), ramp))
        rest = rest.sum(axis=0)
    spread = math.sqrt(np.einsum("ij,ij->", rows, rows)) / root
    some = np.abs(values.reshape(-1)[:: values.size // 4096 | 1].astype(np.float64))
    some = some[some > 0]
    middle = [(len(some) - 1) // 2, len(some) // 2]  # `np.median` takes longer than all the rest of a small sketch.
    usual = float(np.partition(some, middle)[middle].sum()) / 2 if len(some) else math.inf
    return Sketch(
        mean, spread, min(math.hypot(mean, spread), _MOST_ABOVE_USUAL * usual), probes / root, np.array(tilts) / root
    )


@functools.lru_cache(maxsize=8)
def weights(purpose: str, count: int) -> np.ndarray:
    """A row for each probe: random signs, with sizes from 0.5 to 1.5 so that no two cancel. Their mean square is 1."""
    bits = hashes(derive_key("sketch", purpose), arange(count * PROBES)).reshape(count, PROBES)
    sizes = (bits >> np.uint64(11)) / 2.0**53 + 0.5
    signed = np.where(bits & np.uint64(1), sizes, -sizes) / math.sqrt(13 / 12)
    return np.ascontiguousarray(signed.T)
