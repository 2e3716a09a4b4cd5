"""The order that torch's own shuffle gives."""

from __future__ import annotations

import numpy as np

_AT_ONCE = 1 << 16


def randperm(n: int, seed: int) -> np.ndarray:
    """The result of `torch.randperm`, which is a forward Fisher-Yates shuffle on the outputs of MT19937.

    NumPy's RandomState gives the same outputs, and will never change.
    """
    order, generator = np.arange(n, dtype=np.int32), np.random.RandomState(seed % 2**32)
    items = order.data
    for start in range(0, n - 1, _AT_ONCE):
        places = np.arange(start, min(start + _AT_ONCE, n - 1), dtype=np.int64)
        others = places + generator.randint(2**32, size=len(places), dtype=np.uint32) % (n - places)
        for place, other in enumerate(others.tolist(), start):
            items[place], items[other] = items[other], items[place]
    return order
