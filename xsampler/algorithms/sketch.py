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
    probes = (np.einsum("ij,kj->ik", rows, weights("columns", _ROW).T.copy()) * weights("rows", len(rows))).sum(axis=0)
    tilts, rest = [], centred
    for length in values.shape:
        tilts.append(np.einsum("ij,i->", rest.reshape(length, -1), np.linspace(-1, 1, length)) * (length > 1))
        rest = rest.sum(axis=0)
    spread = math.sqrt(np.einsum("ij,ij->", rows, rows)) / root
    some = np.abs(values.flat[:: values.size // 4096 | 1].astype(np.float64))
    usual = float(np.median(some[some > 0])) if some.any() else math.inf
    return Sketch(
        mean, spread, min(math.hypot(mean, spread), _MOST_ABOVE_USUAL * usual), probes / root, np.array(tilts) / root
    )


@functools.lru_cache(maxsize=8)
def weights(purpose: str, count: int) -> np.ndarray:
    """Random signs, with sizes from 0.5 to 1.5 so that no two places cancel exactly. Their mean square is 1."""
    bits = hashes(derive_key("sketch", purpose), arange(count * PROBES)).reshape(count, PROBES)
    sizes = (bits >> np.uint64(11)) / 2.0**53 + 0.5
    signed: np.ndarray = np.where(bits & np.uint64(1), sizes, -sizes) / math.sqrt(13 / 12)
    return signed
