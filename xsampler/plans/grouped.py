from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..algorithms.hashing import derive_key, hashes
from ..algorithms.permutation import Permutation, shuffled_groups
from ..arguments import batch_sizes_by, checked_align, checked_batch_size, checked_seed, choice, shown
from ..labels.keys import indexed_keys
from ..ragged import arange, ranges, starts_of
from .base import Plan
from .batches import Batches
from .contract import Take
from .promises import Objection, Promise

_KEEPS_SHORT = Objection(
    "drop",
    "does not drop the short batch that ends each key of Grouped, and a batch of 1 breaks BatchNorm. Give Grouped "
    'remainder="drop" or remainder="fill".',
)


class Grouped(Plan):
    """All samples of a batch have the same key, such as an aspect ratio, a video's shape or a task.

    Args:
        keys: A key for each sample: a number, a text or a tuple.
        batch_size: The size of one rank's batch, or a dict with a size for each key.
        align: Each block of this many batches has one key. Pass the number of ranks to give a step one key.
        remainder: What happens if a key's samples do not fill its last block. "short" makes those batches smaller, so
            each sample comes once. "fill" fills them up from the same key. "drop" leaves them out.
        seed: It decides every random choice.

    >>> shapes = [(4, 3)] * 4 + [(16, 9)] * 2
    >>> sorted(len(batch) for batch in Grouped(shapes, batch_size={(4, 3): 4, (16, 9): 1}).batches(epoch=0))
    [1, 1, 4]
    """

    def __init__(
        self, keys: Any, batch_size: int | Mapping[Any, int], *, align: int = 1, remainder: str = "short", seed: int = 0
    ) -> None:
        align, remainder = checked_align(align), choice("remainder", remainder, ["short", "fill", "drop"])
        self._seed, (self._index, names) = checked_seed(seed), indexed_keys(keys)
        counts = self._index.counts
        if isinstance(batch_size, Mapping):
            full = batch_sizes_by("key", names, batch_size)
        else:
            full = np.full_like(counts, checked_batch_size(batch_size))
        blocks = counts // (full * align) if remainder == "drop" else -(-counts // (full * align))
        for group in np.flatnonzero(blocks * align > counts if remainder == "short" else blocks == 0)[:1]:
            raise ValueError(
                f"The key {shown(names[group])} has {counts[group]} samples, too few to fill {max(1, blocks[group])} "
                f'block(s) of {align} batch(es) of {full[group]}. Pass remainder="fill", or a smaller align or '
                "batch_size."
            )
        self._groups = np.repeat(np.arange(len(counts), dtype=np.int32), blocks * align)
        self._numbers = ranges(np.zeros_like(blocks), blocks * align)  # of each batch, within its key
        # The batches of a short last block share its samples evenly. If there are fewer samples than batches, the block
        # before it shares its samples too.
        last = counts - (blocks - 1) * align * full
        self._evened = np.where(last < align, 2 * align, align) * (remainder == "short")
        self._full, self._whole = full, blocks * align - self._evened
        left_over = bool((counts % (full * align)).any())
        ends_short = remainder == "short" and left_over
        even = len(set(full.tolist())) == 1 and not ends_short
        super().__init__(
            "grouped",
            {"keys": self._index, "sizes": full, "align": align, "remainder": remainder, "seed": self._seed},
            dataset_size=len(self._index),
            num_batches=len(self._groups),
            batch_size=int(full[0]) if even else None,
            repeats=remainder == "fill" and left_over,
            align=align,
            promises=[Promise("one key", run=align, whole_runs=False)] * (len(counts) > 1),
            objections=[_KEEPS_SHORT] * ends_short,
        )

    def for_epoch(self, epoch: int) -> Take:
        key, counts, align = derive_key("grouped", self._seed, epoch), self._index.counts, self.traits.align
        samples = shuffled_groups(self._index.members, counts, hashes(key, arange(len(counts))))
        blocks, firsts = Permutation(len(self) // align, key), starts_of(counts)

        def take(numbers: np.ndarray) -> Batches:
            batches = blocks(numbers // align) * align + numbers % align
            groups, own = self._groups[batches], self._numbers[batches]
            starts = self._start(groups, own)
            sizes = self._start(groups, own + 1) - starts
            places = ranges(starts, sizes) % np.repeat(counts[groups], sizes)
            return Batches(samples[np.repeat(firsts[groups], sizes) + places], sizes)

        return take

    def _start(self, groups: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """Where a key's batch begins among its samples."""
        full, whole, evened = self._full[groups], self._whole[groups], np.maximum(self._evened[groups], 1)
        left = self._index.counts[groups] - whole * full
        starts: np.ndarray = np.minimum(numbers, whole) * full + np.maximum(numbers - whole, 0) * left // evened
        return starts
