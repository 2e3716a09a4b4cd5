from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..algorithms.hashing import derive_key, narrow_digest
from ..algorithms.strands import FileLine, Strands
from ..arguments import MAX_SAMPLES, MAX_WORLD_SIZE, checked_batch_size, checked_seed, integer, narrow_amounts
from .base import Plan
from .batches import Batches
from .contract import Take
from .promises import Objection, Promise


class BlockShuffled(Plan):
    """A shuffle for data in many files, which loads each file about once an epoch.

    Each sample comes once. Batch `k` goes to reader `k % readers`, which draws from about `window` files at a time.
    Give each reader a cache for `window + 4` files.

    Args:
        sizes: The number of samples in each file, in the dataset's order. A file may be empty.
        batch_size: The number of samples in one rank's batch.
        readers: The number of caches: the ranks, times each rank's worker processes if it has any.
        window: How many files a reader draws from at a time. More files mix better, and need a larger cache.
        seed: Another seed gives another order.

    >>> plan = BlockShuffled([4, 4, 4, 4], batch_size=4, window=2)
    >>> [len({index // 4 for index in batch}) for batch in plan.batches(epoch=0)]
    [2, 2, 2, 2]
    """

    def __init__(self, sizes: Any, batch_size: int, *, readers: int = 1, window: int = 16, seed: int = 0) -> None:
        sizes, batch_size, self._seed = (
            narrow_amounts("sizes", sizes),
            checked_batch_size(batch_size),
            checked_seed(seed),
        )
        self._readers = integer("readers", readers, 1, MAX_WORLD_SIZE)
        self._window = integer("window", window, 1, MAX_WORLD_SIZE)
        if not 0 < sizes.sum(dtype=np.float64) <= MAX_SAMPLES:
            raise ValueError(f"sizes must add up to between 1 and {MAX_SAMPLES:,} samples. Pass each file's count.")
        self._edges = np.zeros(len(sizes) + 1, dtype=np.int64)
        total = int(np.cumsum(sizes, dtype=np.int64, out=self._edges[1:])[-1])
        self._sizes, self._strands = sizes, Strands(sizes, batch_size, self._readers, self._window)
        super().__init__(
            "block_shuffled",
            {
                "sizes": f"{len(sizes)} files #{narrow_digest(sizes)}",
                "readers": self._readers,
                "window": self._window,
                "seed": self._seed,
            },
            dataset_size=total,
            num_batches=-(-total // batch_size),
            batch_size=batch_size,
            last_batch_size=total % batch_size,
            promises=[Promise("few files", "files", self._readers, whole_runs=False, own_fillers=True)],
            objections=[self._objection_to_split(batch_size)],
        )

    def for_epoch(self, epoch: int) -> Take:
        line = FileLine(self._sizes, self._edges, derive_key("block_shuffled", self._seed, epoch))

        def take(numbers: np.ndarray) -> Batches:
            places, sizes = self._strands.take(numbers)
            return Batches(line.samples(places), sizes)

        return take

    def _objection_to_split(self, batch_size: int) -> Objection:
        parts = math.gcd(batch_size, self._window)
        keeps_apart = self._strands.sorts and parts == min(batch_size, self._window)
        reason = (
            "gives the same files of BlockShuffled to several ranks, which each load them. That breaks the promise "
            '"few files". Use a smaller batch_size, a window that divides it, and a split that divides the window.'
        )
        return Objection("split", reason, harmless=parts if keeps_apart else 1)


def files_and_room(plan: BlockShuffled, world_size: int, merge: int, split: int) -> tuple[np.ndarray, int]:
    """Where each file ends, and how many files a rank's cache must hold."""
    parts = plan._readers * split
    readers = min(plan._readers, merge * parts // math.gcd(parts, world_size * merge))
    return plan._edges[1:], readers * (plan._window + 4)
