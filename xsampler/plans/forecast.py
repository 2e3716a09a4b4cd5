"""What a plan over rows of tokens will do, told before its first batch."""

from __future__ import annotations

import math

import numpy as np

from ..algorithms.constants import POOL_STRIPS
from ..ragged import arange
from .base import Plan
from .chunked import Chunked
from .interleaved import Interleaved
from .packed import Packed

_CHANCE = 1e-12  # that a row of `Chunked` has more pieces than we say
_STRIPS_SEEN = 1 << 15


def passes(plan: Plan, epoch: int) -> list[float]:
    """How many times an epoch reads each innermost plan, from the first to the last."""
    children = plan.traits.children
    if not children:
        return [1.0]
    counts = [len(plan)] * len(children)
    if isinstance(plan, Interleaved):
        counts = (plan._allotments.of_epoch(epoch)[0].turns * plan.traits.align).tolist()
    return [
        inner * count / len(child)
        for child, count in zip(children, counts)
        for inner in passes(child, epoch * count // len(child))
    ]


def most_pieces(plan: Plan) -> int:
    """The most pieces in a row, in any epoch. A row's padding counts as one."""
    if isinstance(plan, Packed):  # Its rows have the same numbers of samples in every epoch.
        return min(int(plan._layout.sizes.max()) + 1, plan._capacity)
    if isinstance(plan, Chunked):
        return _most_documents(plan._corpus.lengths, plan._corpus.strip, plan._capacity)
    return max(map(most_pieces, plan.traits.children))


def _most_documents(lengths: np.ndarray, strip: int, width: int) -> int:
    """Each epoch cuts new rows, so only a chance can be given. The worst case would often be the whole width.

    A row with over `n + 2` pieces holds more than `n` whole documents. By Chernoff's bound, the chance that `n` fit is
    at most `exp(t * width) * mean(exp(-t * length)) ** n`, for any `t`. Neighbours in storage are often alike, and a
    row takes several from each strip. So those are counted together.
    """
    count = len(lengths) // strip
    firsts = arange(count)[:: -(-count // _STRIPS_SEEN)] * strip
    seen = lengths[firsts[:, None] + arange(strip)].astype(np.float64)
    seen = seen[seen.any(axis=1)]  # Empty documents are passed over.
    rates = 2.0 ** np.arange(2, 12, 0.5) / width
    means = np.array([(np.exp(-rate * seen) * (seen > 0)).sum(axis=1) for rate in rates]) / (seen > 0).sum(axis=1)
    low, high = 1, min(width, len(lengths))
    while low < high and len(seen):
        n = (low + high) // 2
        together = min(strip, max(1, 2 * n / POOL_STRIPS))
        logs = np.log(np.maximum((means**together).mean(axis=1), 1e-300))
        if (rates * width + logs * n / together).min() < math.log(_CHANCE):
            high = n
        else:
            low = n + 1
    return min(high + 2, width, len(lengths))
