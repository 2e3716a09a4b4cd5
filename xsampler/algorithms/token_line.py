"""Documents laid end to end in a new order, with no table of that order.

A *strip* is a few documents that are neighbours in storage. The strips are shuffled, and each `POOL_STRIPS` of them
make a *pool*. An epoch keeps only the pools' token totals. A pool's documents are shuffled when a row needs them.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..ragged import arange, ranges
from .constants import FEWEST_STRIPS, LONGEST_STRIP, POOL_STRIPS
from .hashing import derive_key, hashes
from .permutation import Permutation, shuffled_rows

_AT_ONCE = 1 << 17  # strips or documents, so that no array grows with the corpus


class Corpus:
    """The documents' lengths, and each strip's total. Empty strips complete the last pool."""

    def __init__(self, lengths: np.ndarray) -> None:
        self.lengths, self.strip = lengths, max(1, min(LONGEST_STRIP, len(lengths) // FEWEST_STRIPS))
        self.totals = np.zeros(-(-len(lengths) // (self.strip * POOL_STRIPS)) * POOL_STRIPS, dtype=np.int64)
        whole = len(lengths) // self.strip
        lengths[: whole * self.strip].reshape(whole, self.strip).sum(axis=1, dtype=np.int64, out=self.totals[:whole])
        self.totals[whole : whole + 1] = lengths[whole * self.strip :].sum(dtype=np.int64)


class Cut(NamedTuple):
    """The pieces of some rows, row by row."""

    documents: np.ndarray
    spans: np.ndarray  # for each piece, its start and its stop in its document
    counts: np.ndarray  # for each row, its number of pieces


class TokenLine:
    """One epoch's line of tokens, cut into `num_rows` rows of `width`. The rows are numbered in a shuffled order.

    The tokens that are left over lie between two rows, at a random place. At the line's end, a corpus of one document
    would lose the same tokens in every epoch.
    """

    _found = -1, 0  # the document that was last looked for, and where it begins

    def __init__(self, corpus: Corpus, width: int, num_rows: int, key: int) -> None:
        self._corpus, self._key = corpus, derive_key(key, "pools")
        self.width, self.num_rows = width, num_rows
        count = len(corpus.totals)
        self._strips, self._rows = Permutation(count, key, "strips"), Permutation(num_rows, key, "rows")
        parts = (start + arange(min(_AT_ONCE, count - start)) for start in range(0, count, _AT_ONCE))
        totals = [corpus.totals.take(self._strips(part)).reshape(-1, POOL_STRIPS).sum(axis=1) for part in parts]
        self._edges = np.cumsum(np.concatenate([[0], *totals]), dtype=np.int64)  # of the pools
        self.size = int(self._edges[-1])
        self.gap = self.size - num_rows * width
        self.gap_start = derive_key(key, "gap") % (num_rows + 1) * width

    def starts(self, rows: np.ndarray) -> np.ndarray:
        """Where these rows begin in the line."""
        starts: np.ndarray = self._rows(rows) * self.width
        starts += self.gap * (starts >= self.gap_start)
        return starts

    def between(self, starts: np.ndarray, stops: np.ndarray) -> Cut:
        """The pieces in these ranges of the line. No range is empty."""
        pool_tokens, widest = max(1, self.size // len(self._edges)), int((stops - starts).max())
        many = max(1, _AT_ONCE // (self._corpus.strip * POOL_STRIPS * (1 + widest // pool_tokens)))
        cuts = (self._cut(starts[n : n + many], stops[n : n + many]) for n in range(0, len(starts), many))
        return Cut(*map(np.concatenate, zip(*cuts)))

    def touches(self, starts: np.ndarray, stops: np.ndarray, document: int) -> np.ndarray:
        """Whether each of these ranges has a token of this document."""
        if not 0 <= document < len(self._corpus.lengths) or not self._corpus.lengths[document]:
            return np.zeros(len(starts), dtype=bool)
        if self._found[0] != document:
            count, strip = len(self._corpus.totals), document // self._corpus.strip
            parts = (start + arange(min(_AT_ONCE, count - start)) for start in range(0, count, _AT_ONCE))
            pool = np.concatenate([part[self._strips(part) == strip] for part in parts]) // POOL_STRIPS
            (documents,), (lengths,) = self._pools(pool)
            self._found = document, int(self._edges[pool[0]] + lengths[: np.argmax(documents == document)].sum())
        first = self._found[1]
        touched: np.ndarray = (starts < first + int(self._corpus.lengths[document])) & (stops > first)
        return touched

    def _cut(self, starts: np.ndarray, stops: np.ndarray) -> Cut:
        pools, counts = _touched(self._edges[1:], starts, stops)
        pools = np.unique(ranges(pools, counts))
        documents, lengths = self._pools(pools)
        ends = self._edges[pools, None] + np.cumsum(lengths, axis=1)
        pieces, counts = _touched(ends.reshape(-1), starts, stops)
        pieces, row_of = ranges(pieces, counts), np.repeat(arange(len(starts)), counts)
        used = lengths.take(pieces) > 0
        pieces, row_of = pieces[used], row_of[used]
        lengths = lengths.take(pieces)
        begins = ends.take(pieces) - lengths
        spans = np.stack([np.maximum(starts[row_of] - begins, 0), np.minimum(stops[row_of] - begins, lengths)], axis=1)
        return Cut(documents.take(pieces), spans, np.bincount(row_of).astype(np.int64))

    def _pools(self, pools: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A row of documents for each pool, in the line's order, and their lengths."""
        lengths, strip = self._corpus.lengths, self._corpus.strip
        strips = self._strips(pools[:, None] * POOL_STRIPS + arange(POOL_STRIPS))
        stored = (strips[:, :, None] * strip + arange(strip)).reshape(len(pools), -1)
        documents = np.take_along_axis(stored, shuffled_rows(hashes(self._key, pools), stored.shape[1]), axis=1)
        return documents, lengths.take(documents, mode="clip").astype(np.int64) * (documents < len(lengths))


def _touched(ends: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of parts that end at `ends`: the first that each range of tokens touches, and how many it touches."""
    firsts = np.searchsorted(ends, starts, side="right").astype(np.int64)
    return firsts, np.searchsorted(ends, stops, side="left") + 1 - firsts
