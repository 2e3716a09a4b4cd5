from __future__ import annotations

from typing import Any, Sequence

import numpy as np

from ..algorithms.hashing import derive_key, narrow_digest
from ..algorithms.rest import RestOfLine
from ..algorithms.token_line import Corpus, TokenLine
from ..arguments import MAX_BATCH_SIZE, MAX_SAMPLES, checked_seed, narrow_amounts
from ..ragged import arange
from .adapting import AdaptablePlan, Rest, Stage
from .batches import Batches
from .contract import Epoch, Take
from .promises import Promise
from .rows import RowPlan


class Chunked(RowPlan, AdaptablePlan):
    """Documents laid end to end and cut into full rows of `max_tokens`, for pretraining.

    A batch lists its pieces row by row, as draws with a `span`. `TokenFile` and `Sliced` read just that span, and
    `pack` turns the pieces into arrays. Every token comes once an epoch, but for a tail that is shorter than a batch.
    Each epoch has another tail, new neighbours and a new order of rows.

    Args:
        lengths: The number of tokens in each document, special tokens included. Empty documents are passed over.
        max_tokens: The length of a row.
        rows: The number of rows in one rank's batch.
        seed: It decides every random choice.

    >>> sorted([(int(draw), draw.span) for draw in batch] for batch in Chunked([0, 8], max_tokens=4).batches(epoch=0))
    [[(1, slice(0, 4, None))], [(1, slice(4, 8, None))]]
    """

    _SIZES = ("dataset_size", "max_tokens", "rows")

    def __init__(self, lengths: Any, max_tokens: int, *, rows: int = 1, seed: int = 0) -> None:
        self._set_shape(max_tokens, rows)
        self._seed, lengths = checked_seed(seed), narrow_amounts("lengths", lengths)
        if lengths.itemsize > 4 and lengths.sum(dtype=np.float64) > MAX_SAMPLES:
            raise ValueError(f"lengths add up to more than the limit of {MAX_SAMPLES:,} tokens. Use fewer documents.")
        self._corpus = Corpus(lengths)
        tokens = int(self._corpus.totals.sum())
        if tokens < self.tokens_per_batch:
            raise ValueError(
                f"The documents have {tokens:,} tokens, too few for one batch of {self._rows} row(s) of "
                f"{self._capacity}. Pass a smaller max_tokens or rows, or use Packed, which pads."
            )
        if self.tokens_per_batch * len(lengths) > MAX_BATCH_SIZE * tokens:
            raise ValueError(f"A batch would hold over the limit of {MAX_BATCH_SIZE:,} documents. Pass fewer rows.")
        summary = f"{len(lengths)} values, {tokens} tokens #{narrow_digest(lengths)}"
        super().__init__(
            "chunked",
            {"lengths": summary, "max_tokens": self._capacity, "rows": self._rows, "seed": self._seed},
            dataset_size=len(lengths),
            num_batches=tokens // self.tokens_per_batch,
            batch_size=None,
            repeats=True,
            promises=[Promise("rows that fit")],
            fields=["span"],
        )

    def for_epoch(self, epoch: int) -> Take:
        return self._batches_of(self._line(epoch))

    def _line(self, epoch: int) -> TokenLine:
        # The sources of a blend often share a seed, so the key holds the lengths too.
        return TokenLine(self._corpus, self._capacity, len(self) * self._rows, derive_key(self.fingerprint, epoch))

    def _batches_of(self, line: TokenLine | RestOfLine) -> Epoch:
        def ranges_of(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            starts = line.starts((numbers[:, None] * self._rows + arange(self._rows)).reshape(-1))
            return starts, starts + self._capacity

        def search(numbers: np.ndarray, wanted: np.ndarray) -> np.ndarray:
            rows = [line.touches(*ranges_of(numbers), document) for document in wanted.tolist()]
            return np.asarray(np.reshape(rows, (len(wanted), -1, self._rows)).any(axis=(0, 2)))

        def take(numbers: np.ndarray) -> Batches:
            cut = line.between(*ranges_of(numbers))
            spans = np.column_stack([cut.spans, self._corpus.lengths[cut.documents].astype(np.int64)])
            return Batches(cut.documents, cut.counts.reshape(-1, self._rows).sum(axis=1)).with_fields(span=spans)

        opened = Epoch(take)
        opened.search = search
        return opened

    def _resized(self, *sizes: int) -> Chunked:
        return Chunked(self._corpus.lengths[: sizes[0]], sizes[1], rows=sizes[2], seed=self._seed)

    def _rest_after(self, first: Any, stages: Sequence[Stage], epoch: int) -> Rest:
        line = first._line(epoch)
        for number, (stage, later) in enumerate(zip(stages, stages[1:])):
            size, width, rows = later.sizes
            lengths, key = self._corpus.lengths[stage.sizes[0] : size], derive_key(later.fingerprint, epoch, number)
            added = TokenLine(Corpus(lengths), 1, 1, key) if lengths.any() else None
            rows_left = (stage.length - stage.batch) * stage.sizes[2]
            line = RestOfLine(line, rows_left, added, stage.sizes[0], (rows, width), key)
        return Rest(line.num_rows // self._rows, self._batches_of(line))
