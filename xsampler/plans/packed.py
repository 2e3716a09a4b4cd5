from __future__ import annotations

import math
from typing import Any, NamedTuple, Sequence

import numpy as np

from ..algorithms.aligned_blocks import realigned, shuffled_blocks
from ..algorithms.hashing import derive_key
from ..algorithms.permutation import Permutation
from ..algorithms.row_layouts import PiledRows, Rows
from ..algorithms.weighted_line import WeightedLine
from ..arguments import (
    check_fits,
    check_listed_size,
    checked_align,
    checked_seed,
    choice,
    narrow_amounts,
    whole_amounts,
)
from ..labels.class_index import ClassIndex
from ..ragged import arange, ranges, starts_of
from ._weights import weight_arguments
from .adapting import AdaptablePlan, Rest, Stage
from .batches import Batches
from .contract import Take
from .promises import Promise
from .rows import RowPlan


class _Pieces(NamedTuple):
    """The sample and the span of each piece, and the whole length of each sample."""

    samples: np.ndarray
    spans: np.ndarray
    whole: np.ndarray


class Packed(RowPlan, AdaptablePlan):
    """Every sample once, packed end to end into rows of `max_tokens`, so that almost no padding is needed.

    A batch lists its samples row by row, and `pack` turns them into arrays. Each epoch changes which samples share a
    row.

    Args:
        lengths: The number of tokens in each sample, special tokens included. None may be 0.
        max_tokens: The length of a row.
        rows: The number of rows in one rank's batch. One batch in an epoch may have fewer.
        align: The batches in each block of this many need similar work for attention, which is the sum of the squared
            lengths. Pass the number of ranks, so that no rank waits for another.
        too_long: What happens to a sample that is longer than a row. With "split", it comes as full rows and one
            shorter piece, so no token is lost. With "truncate", only its first `max_tokens` tokens come. With either,
            every draw has a `span`, for `Sliced` or `TokenFile`. With "drop", it is never drawn. Use "truncate" or
            "drop" for chat data, where a later piece would be an answer without its prompt.
        weights: A weight of 0 or more for each sample. With them, each epoch draws anew in proportion to the weights,
            and a sample comes as often as its share says, rounded down or up. Its copies go to different batches, as
            far as the rows stay full. Each piece of a split sample is drawn by itself, with that sample's weight.
        num_samples: With `weights`, the number of draws in an epoch, on all ranks together. The default is the number
            of samples that are not dropped.
        seed: It decides every random choice.

    >>> lengths = [5, 3, 6, 2]
    >>> sorted(sorted(lengths[i] for i in batch) for batch in Packed(lengths, max_tokens=8).batches(epoch=0))
    [[2, 6], [3, 5]]
    """

    _SIZES = ("dataset_size",)
    _pieces: _Pieces | None = None  # Without them, each sample is one piece.

    def __init__(
        self,
        lengths: Any,
        max_tokens: int,
        *,
        rows: int = 1,
        align: int = 1,
        too_long: str = "error",
        weights: Any = None,
        num_samples: int | None = None,
        seed: int = 0,
    ) -> None:
        self._set_shape(max_tokens, rows)
        self._too_long = choice("too_long", too_long, ["error", "split", "truncate", "drop"])
        self._seed, align, lengths = checked_seed(seed), checked_align(align), whole_amounts("lengths", lengths)
        if too_long == "error":
            check_fits(lengths, self._capacity, ' Or pass too_long="split", "truncate" or "drop".')
        if not lengths.all():
            raise ValueError(f"Sample {np.argmin(lengths)} has length 0. Leave it out with Remapped.")
        pieces = lengths if too_long == "error" else self._cut(lengths)
        self._by_length = ClassIndex(-pieces)
        weighting = weight_arguments(weights, num_samples, len(lengths), min(len(lengths), len(pieces)))
        line = self._line_of(**weighting) if weighting else None
        self._layout = (
            PiledRows(self._by_length, self._capacity, line) if line else Rows(self._by_length, self._capacity)
        )
        settings = {"max_tokens": self._capacity, "rows": self._rows, "align": align, "seed": self._seed}
        super().__init__(
            "packed",
            {"lengths": lengths, **settings, **({} if too_long == "error" else {"too_long": too_long}), **weighting},
            dataset_size=len(lengths),
            num_batches=-(-len(self._layout.sizes) // self._rows),
            batch_size=None,
            repeats=len(pieces) > len(lengths) or bool(line and line.copies.max() > 1),
            align=align,
            promises=[Promise("rows that fit", only_warns=("repeat",))],
            fields=["span"] * (too_long in ("split", "truncate")),
        )

    def _cut(self, lengths: np.ndarray) -> np.ndarray:
        """Note the sample and the span of each piece, and return the pieces' lengths."""
        counts = -(-lengths // self._capacity)
        if self._too_long != "split":
            counts = np.where(counts > 1, int(self._too_long == "truncate"), counts)
        if not counts.any():
            raise ValueError(
                f'Every sample is longer than max_tokens={self._capacity}, so too_long="drop" leaves none. Raise '
                'max_tokens, or pass too_long="truncate".'
            )
        check_listed_size("The list of pieces", int(counts.sum(dtype=np.float64)))
        samples, starts = (
            np.repeat(arange(len(lengths)), counts),
            ranges(np.zeros_like(counts), counts) * self._capacity,
        )
        stops = np.minimum(starts + self._capacity, lengths[samples])
        spans = np.stack([starts, stops, lengths[samples]], axis=1).astype(np.min_scalar_type(int(lengths.max())))
        self._pieces = _Pieces(samples.astype(np.int32), spans, narrow_amounts("lengths", lengths))
        pieces: np.ndarray = stops - starts
        return pieces

    def _line_of(self, weights: np.ndarray, draws: int) -> WeightedLine:
        own = weights[self._pieces.samples] if self._pieces else weights
        if not own.any():
            raise ValueError(
                f"Every sample with a weight is longer than max_tokens={self._capacity}, and is dropped. Raise "
                'max_tokens, or pass too_long="truncate".'
            )
        if len(own) > len(weights):  # A draw of a split sample is several pieces.
            draws = round(draws * math.fsum((own / own.max()).data) / math.fsum((weights / own.max()).data))
            check_listed_size("The list of pieces", draws)
        return WeightedLine(self._by_length, own, draws)

    def for_epoch(self, epoch: int) -> Take:
        return self._as_samples(self._of_pieces(epoch))

    def _as_samples(self, take: Take) -> Take:
        def of_samples(numbers: np.ndarray) -> Batches:
            assert self._pieces
            batches = take(numbers)
            if self.traits.fields:
                batches = batches.with_fields(span=self._pieces.spans[batches.indices])
            return _mapped(batches, self._pieces.samples)

        return of_samples if self._pieces else take

    def _of_pieces(self, epoch: int) -> Take:
        """An epoch's batches, with the numbers of pieces as their indices. A sample that is not split is one piece."""
        key, sizes = derive_key("packed", self._seed, epoch), self._layout.sizes.astype(np.int64)
        samples, lengths, rows = self._layout.filled(key)
        order, firsts = arange(len(self)), arange(len(self)) * self._rows
        if self.traits.align > 1:
            work = np.add.reduceat(np.add.reduceat(lengths * lengths, starts_of(sizes))[rows], firsts)
            order = np.argsort(work, kind="stable")[shuffled_blocks(len(self), self.traits.align, key)]
        elif isinstance(self._layout, PiledRows):  # Its rows come pile by pile.
            order = Permutation(len(self), key, "batches")(order)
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

    def _sample_lengths(self) -> np.ndarray:
        return self._pieces.whole if self._pieces else self._piece_lengths()

    def _like(self, lengths: np.ndarray, too_long: str = "error") -> Packed:
        align = self.traits.align
        return Packed(lengths, self._capacity, rows=self._rows, align=align, too_long=too_long, seed=self._seed)

    def _resized(self, *sizes: int) -> Packed:
        if isinstance(self._layout, PiledRows):
            raise ValueError("More samples change every weighted draw, so no earlier plan is a part of this one.")
        return self._like(self._sample_lengths()[: sizes[0]], self._too_long)

    def _rest_after(self, first: Any, stages: Sequence[Stage], epoch: int) -> Rest:
        """The pieces that are left are packed anew with the new ones."""
        lengths, known, stage = self._piece_lengths(), len(first._by_length), stages[0]
        take = first._of_pieces(epoch)
        numbers = realigned(np.arange(stage.batch, stage.length), epoch, stage.length, stage.align)
        for stage in stages[1:]:
            count = int(np.searchsorted(self._pieces.samples, stage.sizes[0])) if self._pieces else stage.sizes[0]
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
