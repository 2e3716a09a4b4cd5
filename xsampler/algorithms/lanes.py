"""Spreading each group's turns evenly over an epoch's batches.

Lay the groups' turns end to end, and fold the line into lanes one epoch long. A column across the lanes is a batch,
and holds the floor or the ceiling of each group's quota. With groups a, b, c of 5, 4 and 3 turns in 4 batches:

    lane 0   a a a a
    lane 1   a b b b
    lane 2   b c c c

Columns like these put the same groups together again and again. So they only decide how many turns a group has in each
*block* of a few batches, about one turn a group. Every block then lays its own lanes, in its own shuffled order of
groups. All counts have a closed form, so any batch is found without those before it, and the work for a block is in
proportion to the turns in it.
"""

from __future__ import annotations

from typing import Callable, NamedTuple

import numpy as np

from ..ragged import arange, starts_of
from .hashing import derive_key, hashes
from .permutation import Permutation, reshuffled_rows, shuffled_rows

_TURNS_AT_ONCE = 1 << 17


class Turns(NamedTuple):
    """A row for each batch: whose turn each place is, and which of that group's turns, from 0.

    One group's turns in one batch have consecutive numbers, and each number is used once in the epoch.
    """

    groups: np.ndarray
    numbers: np.ndarray


_Reader = Callable[[np.ndarray, np.ndarray], Turns]


class Lanes:
    """`totals[g]` turns for each group `g`, in batches of `width` turns."""

    def __init__(self, totals: np.ndarray, width: int, *key: int | str) -> None:
        used = np.flatnonzero(totals)
        self._groups = used[Permutation(len(used), *key, "groups")(arange(len(used)))]
        self._width, self._key = width, derive_key(*key, "blocks")
        num_batches = int(totals.sum()) // width
        self.repeats_groups = bool(totals.max() > num_batches)

        # Block b takes the columns b, b + num_blocks, …, so the first `_num_long` blocks have one batch more.
        num_blocks = -(-num_batches // -(-len(used) // width))
        self._short, self._num_long = divmod(num_batches, num_blocks)
        self._long_order = Permutation(max(1, self._num_long), *key, "long")
        self._short_order = Permutation(num_blocks - self._num_long, *key, "short")

        # For each edge between two groups on the line: its lane, and how many columns of each block lie before it.
        # Start at a random offset. With a fixed one, the same groups would land in the short blocks every epoch.
        edges = np.append(0, np.cumsum(totals[self._groups])) + derive_key(*key, "start") % num_batches
        self._lane, column = np.divmod(edges.astype(np.int32 if edges[-1] < 2**30 else np.int64), num_batches)
        self._rounds, self._partial = np.divmod(column, num_blocks)
        self._recent: tuple[int, _Reader] | None = None

    def take(self, batches: np.ndarray) -> Turns:
        turns = Turns(*np.empty((2, len(batches), self._width), dtype=np.int64))
        in_long = self._num_long * (self._short + 1)
        for rows, first_batch, first_block, length, order in (
            (np.flatnonzero(batches < in_long), 0, 0, self._short + 1, self._long_order),
            (np.flatnonzero(batches >= in_long), in_long, self._num_long, self._short, self._short_order),
        ):
            if not len(rows):
                continue
            places, inside = np.divmod(batches[rows] - first_batch, length)
            places, which = np.unique(places, return_inverse=True)
            blocks = first_block + order(places)
            stride = max(1, _TURNS_AT_ONCE // (length * self._width))
            for start in range(0, len(blocks), stride):
                wanted = np.flatnonzero((which >= start) & (which < start + stride))
                read = self._laid(blocks[start : start + stride], length)
                some = read(which[wanted] - start, inside[wanted])
                if len(wanted) == len(batches):
                    return some
                turns.groups[rows[wanted]], turns.numbers[rows[wanted]] = some
        return turns

    def _laid(self, blocks: np.ndarray, length: int) -> _Reader:
        """`_lay`, with the latest single block remembered. With very many groups, one block serves many calls."""
        if len(blocks) > 1:
            return self._lay(blocks, length)
        recent = self._recent
        if recent is None or recent[0] != blocks[0]:
            recent = self._recent = (int(blocks[0]), self._lay(blocks, length))
        return recent[1]

    def _lay(self, blocks: np.ndarray, length: int) -> _Reader:
        """Lay out these blocks of `length` batches each. The result takes a row of `blocks` and a batch inside it."""
        block, num_groups = blocks[:, None].astype(self._lane.dtype), len(self._groups)
        columns_before = block * self._short + np.minimum(block, self._num_long)
        counts = np.diff(self._lane * length + self._rounds + (self._partial > block))
        earlier = np.diff(self._lane * columns_before + self._rounds * block + np.minimum(self._partial, block))

        # A piece is one group's turns in one block.
        keys = hashes(self._key, blocks)
        order, columns = reshuffled_rows(keys, num_groups), shuffled_rows(~keys, length)
        groups = self._groups.take(order.reshape(-1))
        order += arange(len(blocks))[:, None] * num_groups
        counts, earlier = counts.take(order.reshape(-1)).astype(np.int64), earlier.take(order.reshape(-1))
        pieces, starts = np.repeat(arange(len(counts)), counts), starts_of(counts)
        renumbers = length > 1 and self.repeats_groups
        shifts, lanes = earlier - starts, arange(self._width) * length

        def read(rows: np.ndarray, batches: np.ndarray) -> Turns:
            places = (rows * (self._width * length) + columns[rows, batches])[:, None] + lanes
            piece = pieces.take(places)
            if not renumbers:
                places += shifts.take(piece)
                return Turns(groups.take(piece), places)
            # The turns are numbered along the lanes. Number them batch by batch instead.
            floors, extras = np.divmod(counts.take(piece), length)
            lap, column = np.divmod(places - starts.take(piece), length)
            return Turns(groups.take(piece), earlier.take(piece) + column * floors + np.minimum(column, extras) + lap)

        return read
