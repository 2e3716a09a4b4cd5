"""An order of samples that keeps few files open.

The files are shuffled and laid end to end. Each reader gets a stretch of that line, and cuts it into `window` equal
*strands*. It takes one sample from each strand in turn. Every second strand runs backwards, so two strands that
share a file read it at the same time.
"""

from __future__ import annotations

import numpy as np

from ..ragged import arange, ranges
from .constants import RARE_SMALL_FILES, SMALL_FILE_BATCHES, STAGGER_BATCHES, TINY_GROUP
from .dealing import edge
from .hashing import derive_key, hashes
from .permutation import GroupPermutations, Permutation, networks_of, walk

_FILES_AT_ONCE = 1 << 16


class Strands:
    """Where on the line each batch's samples lie. That is the same in every epoch.

    Attributes:
        sorts: Whether a batch is sorted by strand, so that its parts under `split` need different files. With small
            files, too many would be opened between two visits to a strand, and push its file out of the cache.
    """

    def __init__(self, sizes: np.ndarray, batch_size: int, readers: int, window: int) -> None:
        self._total, self._size, self._readers, self._window = int(sizes.sum()), batch_size, readers, window
        files = np.count_nonzero(sizes)
        small = files - np.count_nonzero(sizes >= SMALL_FILE_BATCHES * batch_size)
        self.sorts = bool(small * RARE_SMALL_FILES <= files)

    def take(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The places on the line, and the batches' sizes."""
        own, readers = np.divmod(numbers, self._readers)
        sizes = np.minimum(self._size, self._total - numbers * self._size)
        starts = self._start_of(readers)
        stretches = np.repeat(self._start_of(readers + 1) - starts, sizes)
        turns, strands = np.divmod(ranges(own * self._size, sizes), self._window)
        length, longer = np.divmod(stretches, self._window)  # The first `longer` strands have one sample more.
        if self.sorts:
            order = np.argsort(np.repeat(arange(len(sizes)), sizes) * self._window + strands, kind="stable")
            turns, strands = self._staggered(turns.take(order), strands.take(order), length, longer)
        inside = np.where(strands & 1, length + (strands < longer) - 1 - turns, turns)
        return np.repeat(starts, sizes) + strands * length + np.minimum(strands, longer) + inside, sizes

    def _start_of(self, readers: np.ndarray) -> np.ndarray:
        count = -(-self._total // self._size)
        starts: np.ndarray = edge(count, self._readers, readers) * self._size
        starts -= (count * self._size - self._total) * (readers > (count - 1) % self._readers)  # the short last batch
        return starts

    def _staggered(
        self, turns: np.ndarray, strands: np.ndarray, length: np.ndarray, longer: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """With equal files, all strands would change files in one batch, and need twice the room.

        So each even strand gets a head start. It takes the first few turns of the next strand, and gives them back at
        the end of the epoch.
        """
        even, is_odd = strands & ~1, (strands & 1).astype(bool)
        lead = np.minimum((even // 2 + 1) * STAGGER_BATCHES * -(-self._size // self._window), length)
        lead *= even + 1 < self._window
        ahead = turns + lead - (length + (even < longer))  # past the even strand's end, if it is not negative
        in_odd = np.where(is_odd, turns >= lead, ahead >= 0)
        odd_turns = np.where(is_odd, turns, length + (even + 1 < longer) + ahead) - lead
        return np.where(in_odd, odd_turns, turns + lead * ~is_odd), even + in_odd


class FileLine:
    """One epoch's line. `edges` says where each file begins in the dataset."""

    def __init__(self, sizes: np.ndarray, edges: np.ndarray, key: int) -> None:
        count = len(sizes)
        self._edges, self._files, self._key = edges, Permutation(count, key, "files"), derive_key(key, "samples")
        self._line = np.zeros(count + 1, dtype=np.int64)
        for start in range(0, count, _FILES_AT_ONCE):
            files = self._files(start + arange(min(_FILES_AT_ONCE, count - start)))
            self._line[start + 1 : start + 1 + len(files)] = sizes.take(files)
        np.cumsum(self._line, out=self._line)

    def samples(self, places: np.ndarray) -> np.ndarray:
        slots, which = np.unique(np.searchsorted(self._line, places, side="right") - 1, return_inverse=True)
        files, starts = self._files(slots), self._line.take(slots)
        sizes, keys = self._line.take(slots + 1) - starts, hashes(self._key, files)
        inside, is_tiny = places - starts.take(which), sizes <= TINY_GROUP
        tiny, large = np.flatnonzero(is_tiny.take(which)), np.flatnonzero(~is_tiny.take(which))
        if len(tiny):
            inside[tiny] = GroupPermutations(sizes * is_tiny, keys).inside(which.take(tiny), inside.take(tiny))
        for own in (keys, hashes(1, keys)):  # One network is uneven on a small file.
            inside[large] = walk(inside.take(large), networks_of(sizes, own), which.take(large))
        samples: np.ndarray = self._edges.take(files).take(which) + inside
        return samples
