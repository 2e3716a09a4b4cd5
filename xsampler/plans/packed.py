from __future__ import annotations

from typing import Any, Sequence

import numpy as np

from ..algorithms.constants import RARE_LENGTH
from ..algorithms.hashing import derive_key, hashes
from ..algorithms.packing import packing, swap_alike
from ..algorithms.permutation import Permutation, shuffled_groups
from ..algorithms.runs import realigned, shuffled_runs
from ..arguments import check_fits, check_listed_size, checked_align, checked_seed, choice, whole_amounts
from ..labels.class_index import ClassIndex
from ..ragged import arange, ranges, starts_of
from .adapting import AdaptablePlan, Rest, Stage
from .batches import Batches
from .contract import Take
from .promises import Promise
from .rows import RowPlan


class Packed(RowPlan, AdaptablePlan):
    """Every sample once, packed end to end into rows of `max_tokens`, so that almost no padding is needed.

    A batch lists its samples row by row, and `pack` turns them into arrays. Each epoch changes which samples share a
    row.

    Args:
        lengths: The number of tokens in each sample, special tokens included. None may be 0.
        max_tokens: The length of a row.
        rows: The number of rows in one rank's batch. One batch in an epoch may have fewer.
        align: The batches in each run of this many need similar work for attention, which is the sum of the squared
            lengths. Pass the number of ranks, so that no rank waits for another.
        too_long: What happens to a sample that is longer than a row. With "split", it comes as full rows and one
            shorter piece, so no token is lost. Every draw then has a `span`, for `Sliced` or `TokenFile`.
        seed: It decides every random choice.

    >>> lengths = [5, 3, 6, 2]
    >>> sorted(sorted(lengths[i] for i in batch) for batch in Packed(lengths, max_tokens=8).batches(epoch=0))
    [[2, 6], [3, 5]]
    """

    _SIZES = ("dataset_size",)
    _pieces: tuple[np.ndarray, np.ndarray] | None = None

    def __init__(
        self, lengths: Any, max_tokens: int, *, rows: int = 1, align: int = 1, too_long: str = "error", seed: int = 0
    ) -> None:
        self._set_shape(max_tokens, rows)
        splits = choice("too_long", too_long, ["error", "split"]) == "split"
        self._seed, align, lengths = checked_seed(seed), checked_align(align), whole_amounts("lengths", lengths)
        if not splits:
            check_fits(lengths, self._capacity, ' Or pass too_long="split".')
        if not lengths.all():
            raise ValueError(f"Sample {np.argmin(lengths)} has length 0. Leave it out with Remapped.")
        # The rows' shapes are fixed here. An epoch only changes which sample is in which place.
        pieces = self._split(lengths) if splits else lengths
        self._by_length = ClassIndex(-pieces)
        row_of_each = packing(-self._by_length.classes, self._by_length.counts, self._capacity)
        self._places = np.argsort(row_of_each, kind="stable").astype(np.int32)
        sizes = np.bincount(row_of_each)
        self._sizes = sizes.astype(np.min_scalar_type(sizes.max()))
        settings = {"max_tokens": self._capacity, "rows": self._rows, "align": align, "seed": self._seed}
        super().__init__(
            "packed",
            {"lengths": lengths, **settings, **({"too_long": too_long} if splits else {})},
            dataset_size=len(lengths),
            num_batches=-(-len(sizes) // self._rows),
            batch_size=None,
            repeats=len(pieces) > len(lengths),
            align=align,
            promises=[Promise("rows that fit", only_warns=("repeat",))],
            fields=["span"] * splits,
        )

    def _split(self, lengths: np.ndarray) -> np.ndarray:
        """Note the sample and the span of each piece, and return the pieces' lengths."""
        counts = -(-lengths // self._capacity)
        check_listed_size("The list of pieces", int(counts.sum(dtype=np.float64)))
        samples, starts = (
            np.repeat(arange(len(lengths)), counts),
            ranges(np.zeros_like(counts), counts) * self._capacity,
        )
        stops = np.minimum(starts + self._capacity, lengths[samples])
        spans = np.stack([starts, stops, lengths[samples]], axis=1).astype(np.min_scalar_type(int(lengths.max())))
        self._pieces = samples.astype(np.int32), spans
        pieces: np.ndarray = stops - starts
        return pieces

    def for_epoch(self, epoch: int) -> Take:
        return self._as_samples(self._of_pieces(epoch))

    def _as_samples(self, take: Take) -> Take:
        def of_samples(numbers: np.ndarray) -> Batches:
            assert self._pieces
            batches = take(numbers)
            owners, spans = (array[batches.indices] for array in self._pieces)
            return batches.with_indices(owners).with_fields(span=spans)

        return of_samples if self._pieces else take

    def _of_pieces(self, epoch: int) -> Take:
        """An epoch's batches, with the numbers of pieces as their indices. A sample that is not split is one piece."""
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

    def _piece_lengths(self) -> np.ndarray:
        lengths = np.empty(len(self._by_length), dtype=np.int64)
        lengths[self._by_length.members] = np.repeat(-self._by_length.classes, self._by_length.counts)
        return lengths

    def _like(self, lengths: np.ndarray, too_long: str = "error") -> Packed:
        align = self.traits.align
        return Packed(lengths, self._capacity, rows=self._rows, align=align, too_long=too_long, seed=self._seed)

    def _resized(self, *sizes: int) -> Packed:
        if not self._pieces:
            return self._like(self._piece_lengths()[: sizes[0]])
        return self._like(np.bincount(self._pieces[0], self._piece_lengths())[: sizes[0]], "split")

    def _rest_after(self, first: Any, stages: Sequence[Stage], epoch: int) -> Rest:
        """The pieces that are left are packed anew with the new ones."""
        lengths, known, stage = self._piece_lengths(), len(first._by_length), stages[0]
        take = first._of_pieces(epoch)
        numbers = realigned(np.arange(stage.batch, stage.length), epoch, stage.length, stage.align)
        for stage in stages[1:]:
            count = int(np.searchsorted(self._pieces[0], stage.sizes[0])) if self._pieces else stage.sizes[0]
            is_left = arange(count) >= known
            is_left[take(numbers).indices] = True
            length, take = self._packed_anew(lengths[:count], is_left, stage.length, epoch)
            known, numbers = count, arange(length)[max(0, length - stage.length + stage.batch) :]
        return Rest(length, self._as_samples(take))

    def _packed_anew(self, lengths: np.ndarray, is_left: np.ndarray, most: int, epoch: int) -> tuple[int, Take]:
        pieces = np.flatnonzero(is_left)
        plan = self._like(lengths[pieces])
        if len(plan) <= most:
            take = plan._of_pieces(epoch)
            return len(plan), lambda numbers: _mapped(take(numbers), pieces)
        # Rarely, fewer pieces are packed into more rows. The rows of all pieces always fit.
        indices, sizes = self._like(lengths)._of_pieces(epoch)(arange(most))
        sizes = np.add.reduceat(is_left[indices], starts_of(sizes), dtype=np.int64)
        return int(np.count_nonzero(sizes)), Batches(indices[is_left[indices]], sizes[sizes > 0]).selector()


def _mapped(batches: Batches, pieces: np.ndarray) -> Batches:
    return batches.with_indices(pieces[batches.indices])
