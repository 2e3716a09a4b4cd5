"""Turning proportions into whole counts, exactly and without favour."""

from __future__ import annotations

import math
from decimal import Decimal

import numpy as np

from ..ragged import arange
from .constants import QUOTA_BITS
from .hashing import derive_key
from .permutation import Permutation

ONE = 1 << QUOTA_BITS  # fixed point, so that sums are exact


def exact_weights(weights: np.ndarray) -> np.ndarray:
    """Python integers in the same ratios, in lowest terms. A float counts as the decimal it prints as: 0.1 is 1/10."""
    distinct, inverse = np.unique(weights, return_inverse=True)
    if distinct.dtype.kind == "f":
        ratios = [Decimal(np.format_float_scientific(value)).as_integer_ratio() for value in distinct]
    else:
        ratios = [(int(value), 1) for value in distinct]
    scale, common = 1, 0
    for denominator in {denominator for _, denominator in ratios}:
        scale *= denominator // math.gcd(scale, denominator)
    scaled = [numerator * (scale // denominator) for numerator, denominator in ratios]
    for value in scaled:
        common = math.gcd(common, value)
    exact: np.ndarray = np.array([value // common for value in scaled], dtype=object)[inverse]
    return exact


def apportion(total: int, weights: np.ndarray) -> np.ndarray:
    """Split `total` by the largest-remainder method. Weights and parts are Python integers in object arrays."""
    parts, remainders = _divided(total, weights, weights.sum())
    parts[np.argsort(-remainders, kind="stable")[: total - parts.sum()]] += 1
    return parts


def apportion_by_kind(total: int, weights: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """`apportion(total, weights[kinds])` in 64 bits. It is fast for few kinds, as it divides once for each kind."""
    weights, counts = weights.astype(object), np.bincount(kinds, minlength=len(weights))
    floors, remainders = _divided(total, weights, (weights * counts).sum())
    left, order = total - (floors * counts).sum(), np.argsort(-remainders)
    # All above this remainder get one more. Of those that have exactly this remainder, the first get what is left.
    least = remainders[order[np.searchsorted(np.cumsum(counts[order]), left)]]
    parts: np.ndarray = (floors.astype(np.int64) + (remainders > least))[kinds]
    parts[np.flatnonzero((remainders == least)[kinds])[: left - counts[remainders > least].sum()]] += 1
    return parts


def _divided(total: int, weights: np.ndarray, whole: int) -> tuple[np.ndarray, np.ndarray]:
    """`total * weights / whole`, as floors and remainders in fixed point. A weight of 0 has the least remainder."""
    scaled = weights * total
    floors = scaled // whole
    remainders = ((scaled - floors * whole) * ONE // whole).astype(np.int64)
    remainders[weights == 0] = -1
    return floors, remainders


class Quotas:
    """Fractional amounts with a whole sum. Each draw rounds them so that the sum is kept and the averages are right."""

    def __init__(self, fixed_point: np.ndarray) -> None:
        self.fractions = (fixed_point & (ONE - 1)).astype(np.uint32)
        self.floors = _narrowed((fixed_point >> QUOTA_BITS).astype(np.int64, copy=False))

    @classmethod
    def split(cls, total: int, weights: np.ndarray) -> Quotas:
        return cls(apportion(total * ONE, weights))

    @classmethod
    def equal(cls, total: int, count: int) -> Quotas:
        return cls.split(total, np.ones(count, dtype=object))

    @classmethod
    def whole(cls, counts: np.ndarray) -> Quotas:
        return cls(counts << QUOTA_BITS)

    def ceilings(self) -> np.ndarray:
        ceilings: np.ndarray = self.floors.astype(np.int64) + (self.fractions > 0)
        return ceilings

    def draw(self, *key: int | str) -> np.ndarray:
        """Round each amount down or up, by systematic sampling.

        The fractions lie end to end in a shuffled order. Points at a distance of 1 pick those that are rounded up.
        """
        counts = self.floors.astype(np.int64)
        fractional = np.flatnonzero(self.fractions)
        if len(fractional):
            order = fractional[Permutation(len(fractional), *key, "order")(arange(len(fractional)))]
            ends = np.cumsum(self.fractions[order], dtype=np.int64) + derive_key(*key, "start") % ONE
            counts[order] += np.diff(ends >> QUOTA_BITS, prepend=0)
        return counts


def _narrowed(array: np.ndarray) -> np.ndarray:
    return array.astype(np.int32) if array.max() < 2**31 else array


def summing_to(total: int, factors: np.ndarray, counts: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """Each sample's factor in fixed point, adjusted so that they add up to `total`.

    Each factor stays between its own floor and ceiling.
    """
    fixed = (factors * ONE).astype(np.int64)
    gap = total * ONE - int((fixed * counts).sum())
    amounts: np.ndarray = fixed[kinds]
    if gap > 0:
        amounts += apportion_by_kind(gap, -fixed % ONE, kinds)
    elif gap < 0:
        amounts -= apportion_by_kind(-gap, fixed % ONE, kinds)
    return amounts
