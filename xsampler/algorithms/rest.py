"""The rest of an epoch after a source has grown, or is cut in another way.

It holds what was not yet trained, with the new samples spread evenly through it.
"""

from __future__ import annotations

from typing import Callable

import numpy as np

from ..ragged import arange, ranges
from .permutation import Permutation
from .token_line import Cut, TokenLine

Order = Callable[[np.ndarray], np.ndarray]


def spread(positions: np.ndarray, old: int, new: int) -> tuple[np.ndarray, np.ndarray]:
    """Put `new` items evenly among `old` ones. Return whether each position has a new item, and which of its kind.

    >>> [array.tolist() for array in spread(np.arange(6), old=4, new=2)]
    [[False, False, True, False, False, True], [0, 1, 0, 2, 3, 1]]
    """
    wide = positions.astype(object) if (old + new) * new >= 2**63 else positions
    before, after = (((wide + more) * new // (old + new)).astype(np.int64) for more in (0, 1))
    return after > before, np.where(after > before, before, positions - before)


def grown_order(order: Order, trained: int, size: int, new_size: int, key: int) -> Order:
    """An order of `new_size` samples. Its first `trained` positions are those of `order`, which has `size` samples."""
    if new_size == size:
        return order
    added = Permutation(new_size - size, key, "added")

    def grown(positions: np.ndarray) -> np.ndarray:
        is_new, numbers = spread(np.maximum(positions - trained, 0), size - trained, new_size - size)
        is_new &= positions >= trained
        indices = np.empty_like(positions)
        indices[is_new] = size + added(numbers[is_new])
        indices[~is_new] = order(np.where(positions < trained, positions, trained + numbers)[~is_new])
        return indices

    return grown


class RestOfLine:
    """A line of tokens that is cut anew. It has the last rows of an earlier line, that line's gap, and new documents.

    Args:
        earlier: The earlier line.
        rows_left: How many of its rows were not trained.
        added: The line of the new documents, or None.
        first_added: The index of the first new document.
        shape: The rows in a batch, and the width of a row.
        key: It decides the order of the rows.
    """

    def __init__(
        self,
        earlier: TokenLine | RestOfLine,
        rows_left: int,
        added: TokenLine | None,
        first_added: int,
        shape: tuple[int, int],
        key: int,
    ) -> None:
        self._earlier, self._added, self._first_added = earlier, added, first_added
        self._rows_left = min(rows_left, earlier.num_rows)
        self._old_tokens: int = self._rows_left * earlier.width + earlier.gap
        tokens = self._old_tokens + (added.size if added else 0)
        rows = shape[0]
        self.width: int = shape[1]
        self.num_rows: int = tokens // (rows * self.width) * rows
        self.gap_start: int = self.num_rows * self.width
        self.gap: int = tokens - self.gap_start
        self._old_rows = min(self.num_rows, self._old_tokens // self.width)
        self._old_order = Permutation(max(1, self._old_rows), key, "old rows")
        self._new_order = Permutation(max(1, self.num_rows - self._old_rows), key, "new rows")

    def starts(self, rows: np.ndarray) -> np.ndarray:
        """Where these rows begin in the line."""
        is_new, places = spread(rows, self._old_rows, self.num_rows - self._old_rows)
        places[is_new] = self._old_rows + self._new_order(places[is_new])
        places[~is_new] = self._old_order(places[~is_new])
        places *= self.width
        return places

    def between(self, starts: np.ndarray, stops: np.ndarray) -> Cut:
        """The pieces in these ranges of the line. No range is empty."""
        cuts, owners, border = [], [], self._old_tokens
        if (starts < border).any():
            owner, firsts, ends = self._in_earlier(starts, np.minimum(stops, border))
            cuts.append(self._earlier.between(firsts, ends))
            owners.append(np.repeat(owner, cuts[-1].counts))
        owner = np.flatnonzero(stops > border)
        if self._added and len(owner):
            cut = self._added.between(np.maximum(starts[owner] - border, 0), stops[owner] - border)
            cuts.append(cut._replace(documents=cut.documents + self._first_added))
            owners.append(np.repeat(owner, cut.counts))
        documents, spans, _ = map(np.concatenate, zip(*cuts))
        owner = np.concatenate(owners)
        order = np.argsort(owner, kind="stable")
        return Cut(documents[order], spans[order], np.bincount(owner).astype(np.int64))

    def touches(self, starts: np.ndarray, stops: np.ndarray, document: int) -> np.ndarray:
        """Whether each of these ranges has a token of this document."""
        if self._added and document >= self._first_added:
            return self._added.touches(
                starts - self._old_tokens, stops - self._old_tokens, document - self._first_added
            )
        owners, firsts, ends = self._in_earlier(starts, np.minimum(stops, self._old_tokens))
        return np.bincount(owners[self._earlier.touches(firsts, ends, document)], minlength=len(starts)) > 0

    def _in_earlier(self, starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Cut ranges where the earlier rows end. Return each part's range, and its start and stop in that line."""
        earlier, width = self._earlier, self._earlier.width
        counts = np.where(starts < stops, -(-stops // width) - starts // width, 0)
        owners, rows = np.repeat(arange(len(starts)), counts), ranges(starts // width, counts)
        bases = earlier.gap_start + (rows - self._rows_left) * width
        is_row = rows < self._rows_left
        if is_row.any():
            bases[is_row] = earlier.starts(rows[is_row] + (earlier.num_rows - self._rows_left))
        firsts = np.maximum(starts[owners] - rows * width, 0)
        return owners, bases + firsts, bases + np.minimum(stops[owners] - rows * width, width)
