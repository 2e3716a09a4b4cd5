"""How much of the cards' work is useful, when samples differ in length."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import numpy as np

from ..plans.rows import piece_lengths
from ..ragged import arange, starts_of
from ..stream.share import Share


class Loads(NamedTuple):
    """For each rank and step: the real `tokens`, the `work` that the rank does, and the `useful` part of that work."""

    tokens: np.ndarray
    work: np.ndarray
    useful: np.ndarray

    def busy(self) -> float:
        """The useful work, divided by the work that all ranks could do while they wait for the slowest."""
        return float(self.useful.sum() / max(len(self.work) * self.work.max(axis=0).sum(), np.finfo(float).tiny))


def loads_of(shares: Sequence[Share], lengths: np.ndarray, steps: int, packed: bool) -> Loads:
    """A padded batch's work is its size times its longest sample. A packed one's is the sum of its squared lengths."""
    loads = Loads(*np.zeros((3, len(shares), steps)))
    for rank, share in enumerate(shares):
        indices = arange(min(steps, share.stop))
        if not len(indices):
            continue
        batches, real = share.take(indices), share.take_real(indices)
        sizes, own, own_real = batches.sizes, piece_lengths(batches, lengths), piece_lengths(real, lengths)
        step_of_each = np.repeat(indices, real.sizes)
        loads.tokens[rank] = np.bincount(step_of_each, own_real, steps)
        loads.useful[rank] = np.bincount(step_of_each, own_real**2, steps) if packed else loads.tokens[rank]
        starts = starts_of(sizes)
        loads.work[rank, indices] = (
            np.add.reduceat(own**2, starts) if packed else np.maximum.reduceat(own, starts) * sizes
        )
    return loads
