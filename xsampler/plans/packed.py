from __future__ import annotations

from typing import Any

import numpy as np

from ..frozen.constants import RARE_LENGTH
from ..frozen.hashing import derive_key, hashes
from ..frozen.packing import packing, swap_alike
from ..frozen.permutation import Permutation, shuffled_groups
from ..frozen.runs import shuffled_runs
from ..inputs.arguments import check_fits, checked_align, checked_seed, integer, whole_amounts
from ..inputs.class_index import ClassIndex
from ..inputs.limits import MAX_PACKED_TOKENS
from ..ragged import arange, starts_of
from .base import Plan
from .batches import Batches
from .contract import Take
from .promises import Promise


class Packed(Plan):
    """Every sample once, packed end to end into rows of `max_tokens`, so that almost no padding is needed.

    A batch lists its samples row by row, and `pack` turns them into arrays. Each epoch changes which samples share a
    row.

    Args:
        lengths: The number of tokens in each sample, special tokens included. Each must be from 1 to `max_tokens`.
        max_tokens: The length of a row.
        rows: The number of rows in one rank's batch. One batch in an epoch may have fewer.
        align: The batches in each run of this many need similar work for attention, which is the sum of the squared
            lengths. Pass the number of ranks, so that no rank waits for another.
        seed: It decides every random choice.

    >>> lengths = [5, 3, 6, 2]
    >>> sorted(sorted(lengths[i] for i in batch) for batch in Packed(lengths, max_tokens=8).batches(epoch=0))
    [[2, 6], [3, 5]]
    """

    def __init__(self, lengths: Any, max_tokens: int, *, rows: int = 1, align: int = 1, seed: int = 0) -> None:
        self._capacity = integer("max_tokens", max_tokens, 1, MAX_PACKED_TOKENS)
        self._rows = integer("rows", rows, 1, MAX_PACKED_TOKENS // self._capacity)
        self._seed, align, lengths = checked_seed(seed), checked_align(align), whole_amounts("lengths", lengths)
        check_fits(lengths, self._capacity)
        if not lengths.all():
            raise ValueError(f"Sample {np.argmin(lengths)} has length 0. Leave it out with Remapped.")
        # The rows' shapes are fixed here. An epoch only changes which sample is in which place.
        self._by_length = ClassIndex(-lengths)
        row_of_each = packing(-self._by_length.classes, self._by_length.counts, self._capacity)
        self._places = np.argsort(row_of_each, kind="stable").astype(np.int32)
        sizes = np.bincount(row_of_each)
        self._sizes = sizes.astype(np.min_scalar_type(sizes.max()))
        super().__init__(
            "packed",
            {"lengths": lengths, "max_tokens": self._capacity, "rows": self._rows, "align": align, "seed": self._seed},
            dataset_size=len(lengths),
            num_batches=-(-len(sizes) // self._rows),
            batch_size=None,
            align=align,
            promises=[Promise("rows that fit", only_warns=("repeat",))],
        )

    @property
    def tokens_per_batch(self) -> int:
        """`rows * max_tokens`."""
        return self._rows * self._capacity

    def for_epoch(self, epoch: int) -> Take:
        key, index, sizes = derive_key("packed", self._seed, epoch), self._by_length, self._sizes.astype(np.int64)
        samples = shuffled_groups(index.members, index.counts, hashes(key, arange(len(index.counts))))[self._places]
        lengths = np.repeat(-index.classes, index.counts)[self._places]
        rare = np.flatnonzero(np.repeat(index.counts < RARE_LENGTH, index.counts)[self._places])
        if len(rare):  # Few samples have these lengths, so the shuffle alone would keep them with the same neighbours.
            swap_alike(samples, lengths, sizes, rare, self._capacity, key)

        rows, firsts = Permutation(len(sizes), key, "rows")(arange(len(sizes))), arange(len(self)) * self._rows
        order = arange(len(self))
        if self.traits.align > 1:
            work = np.add.reduceat(np.add.reduceat(lengths * lengths, starts_of(sizes))[rows], firsts)
            order = np.argsort(work, kind="stable")[shuffled_runs(len(self), self.traits.align, key)]
        rows_of = Batches(rows, np.diff(firsts, append=len(sizes))).selector()
        samples_of = Batches(samples, sizes).selector()

        def take(numbers: np.ndarray) -> Batches:
            own_rows = rows_of(order[numbers])
            by_row = samples_of(own_rows.indices)
            return Batches(by_row.indices, np.add.reduceat(by_row.sizes, starts_of(own_rows.sizes)))

        return take
