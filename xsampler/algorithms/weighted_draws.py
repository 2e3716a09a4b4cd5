"""Weighted draws that come out the same on every processor: integers, and only correctly rounded float operations."""

from __future__ import annotations

import math

import numpy as np

from ..ragged import arange, starts_of
from .constants import LN_2, LOG_LAST_POWER, ROOT_OF_HALF, WEIGHT_BITS
from .hashing import hashes


class AliasTable:
    """Draws with replacement in constant time (Walker, 1977), to a resolution of 2**-62.

    Each sample has a column of equal height. It keeps the part below its cut, and the rest belongs to its alias.
    """

    def __init__(self, weights: np.ndarray) -> None:
        scaled = weights / weights.max()
        # `fsum` is exact, where the result of `np.sum` depends on the order in which it adds.
        mass = (scaled / math.fsum(scaled.data) * 2.0**WEIGHT_BITS).astype(np.int64)
        mass[(mass == 0) & (weights > 0)] = 1
        height = self._height = -(-int(mass.sum()) // len(mass))
        mass[np.argmax(mass)] += height * len(mass) - int(mass.sum())

        # Heavy samples fill the light columns in order. If one gives too much, the next heavy sample fills its column.
        light, heavy = np.flatnonzero(mass < height), np.flatnonzero(mass > height)
        lacks, surplus_ends = height - mass[light], np.cumsum(mass[heavy] - height)
        lack_ends = np.cumsum(lacks)
        self._aliases = np.arange(len(mass), dtype=np.int32)
        self._aliases[light] = heavy[np.searchsorted(surplus_ends, starts_of(lacks), side="right")]
        self._aliases[heavy[:-1]] = heavy[1:]
        mass[heavy] = height - (lack_ends[np.searchsorted(lack_ends, surplus_ends)] - surplus_ends)
        self._cuts = mass + arange(len(mass)) * height

    def draw(self, random_bits: np.ndarray) -> np.ndarray:
        """A sample for each random `uint64`."""
        points = (random_bits >> np.uint64(64 - WEIGHT_BITS)).view(np.int64)
        columns = np.minimum(points // self._height, len(self._cuts) - 1)
        past_cut = points >= self._cuts.take(columns)
        drawn: np.ndarray = columns + past_cut * (self._aliases.take(columns) - columns)
        return drawn


def race(weights: np.ndarray, key: int) -> np.ndarray:
    """The samples with weight, in the order of successive draws without replacement (Efraimidis and Spirakis, 2006).

    Each waits an exponential time with its weight as the rate. Logarithms of the times are compared, so that no ratio
    of weights overflows.
    """
    runners = np.flatnonzero(weights)
    times = np.empty(len(runners))
    for start in range(0, len(runners), 1 << 14):
        some = runners[start : start + (1 << 14)]
        uniform = ((hashes(key, some) >> np.uint64(12)).astype(np.float64) + 0.5) / 2.0**52
        times[start : start + len(some)] = log(-log(uniform)) - log(weights[some])
    order = np.argsort(times)
    if not np.diff(times[order]).all():  # Only a tie lets the faster, unstable sort differ between platforms.
        order = np.argsort(times, kind="stable")
    return runners[order]


def log(x: np.ndarray) -> np.ndarray:
    """The natural logarithm, by the series of 2 atanh((m - 1) / (m + 1)). `np.log`'s last bit varies by platform."""
    mantissa, exponent = np.frexp(x)
    low = mantissa < ROOT_OF_HALF
    mantissa *= 1.0 + low
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square, series = ratio * ratio, np.zeros_like(ratio)
    for odd in range(LOG_LAST_POWER, 0, -2):
        series *= square
        series += 2.0 / odd
    result: np.ndarray = ratio * series + (exponent - low) * LN_2
    return result
