from __future__ import annotations

import itertools
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..frozen.hashing import digest
from ..inputs.arguments import checked_batch_size, count_of, shown, unwrapped, whole_amounts
from ..inputs.foreign import entries_of, has_set_epoch, size_of_dataset, torch_batch_size
from .base import Plan
from .batches import Batches
from .contract import Epoch

# `set_epoch` and the pass after it must not interleave with another thread's. A lock on the plan would not pickle.
_READING = threading.RLock()


class FromSampler(Plan):
    """Your own rule, with sharding, resume and both frameworks added.

    `sampler` is a sequence, something that can be iterated again and again (its `set_epoch` is called), or a function
    of the epoch. It gives indices, or whole batches if `batch_size` is None. Each epoch is read twice, to see that it
    depends on the epoch alone, and is held in memory. `dataset_size` defaults to the length of the sampler's dataset,
    or else to just past epoch 0's largest index.

    >>> list(FromSampler(lambda epoch: [epoch, 7, 8], batch_size=2).batches(epoch=3))
    [[3, 7], [8]]
    """

    def __init__(self, sampler: Any, batch_size: int | None = None, *, dataset_size: int | None = None) -> None:
        self._given_size = None if batch_size is None else checked_batch_size(batch_size)
        self._sampler = unwrapped(sampler)
        self._bound = size_of_dataset(sampler) if dataset_size is None else count_of("dataset_size", dataset_size)
        first = self._read(0)
        fixed = isinstance(self._sampler, (Sequence, np.ndarray)) and not hasattr(sampler, "set_epoch")
        self._fixed = first if fixed else None
        self._first_digest = digest(*first)
        # Batches have one size if they are sure to keep it: those of a list, or of torch's BatchSampler.
        size = int(first.sizes[0])
        even = _cut_evenly(first.sizes, size) and (fixed or torch_batch_size(sampler) == size)
        super().__init__(
            "from_sampler",
            {"sampler": f"{'always' if fixed else 'at first'} #{self._first_digest}"},
            dataset_size=self._bound or int(first.indices.max()) + 1,
            num_batches=len(first.sizes),
            batch_size=self._given_size or (size if even else None),
            last_batch_size=int(first.sizes[-1]) if self._given_size or even else None,
            shuffles=not fixed and (callable(sampler) or has_set_epoch(sampler)),
            repeats=not fixed or not np.diff(np.sort(first.indices)).all(),
            knows_size=bool(self._bound),
        )
        self._length = self._length_of(first)
        if fixed:
            self._sampler = None

    def for_epoch(self, epoch: int) -> Epoch:
        batches = self._batches_of(epoch)
        return Epoch(batches.selector(), digest=self._first_digest if self._fixed else digest(*batches))

    def _batches_of(self, epoch: int) -> Batches:
        batches = self._fixed or self._read(epoch)
        if self._length_of(batches) != self._length:
            raise ValueError(
                f"sampler changed its length: {self._length} in epoch 0, but {self._length_of(batches)} in epoch "
                f"{epoch}. Make it give the same number in every epoch."
            )
        return batches

    def _length_of(self, batches: Batches) -> str:
        if self._given_size:
            return f"{len(batches.indices)} indices"
        if self.batch_size and _cut_evenly(batches.sizes, self.batch_size):
            return f"{len(batches.indices)} indices in batches of {self.batch_size}"
        return f"{len(batches.sizes)} batches of varying size"

    def _read(self, epoch: int) -> Batches:
        with _READING:
            batches, again = self._read_once(epoch), self._read_once(epoch)
        if digest(*batches) != digest(*again):
            raise ValueError(
                f"sampler gave two answers for epoch {epoch}, so ranks would disagree and no resume would be exact. "
                "Seed its randomness from the epoch: give it a set_epoch method, or pass a function of the epoch."
            )
        if self._bound and batches.indices.max() >= self._bound:
            raise ValueError(
                f"sampler gave index {batches.indices.max()} in epoch {epoch}, but dataset_size={self._bound}. "
                "Keep its indices below that."
            )
        return batches

    def _read_once(self, epoch: int) -> Batches:
        entries = entries_of(self._sampler, epoch, self._bound)
        if not entries:
            raise ValueError(f"sampler gave nothing in epoch {epoch}. Make it give at least one index.")
        gives_batches = isinstance(entries[0], list)
        if gives_batches and not all(isinstance(entry, list) for entry in entries):
            raise TypeError(f"sampler gives both batches and bare indices in epoch {epoch}. Make it give one kind.")
        if gives_batches == bool(self._given_size):
            gives, way_out = ("batches", "Leave batch_size out") if gives_batches else ("indices", "Pass a batch_size")
            raise TypeError(
                f"sampler gives {gives}, such as {shown(entries[0])}, and batch_size={self._given_size}. {way_out}."
            )
        if self._given_size:
            sizes = np.diff(np.append(np.arange(0, len(entries), self._given_size), len(entries)))
            return Batches(whole_amounts("sampler", entries), sizes.astype(np.int64))
        sizes = np.array([len(batch) for batch in entries], dtype=np.int64)
        if not sizes.all():
            raise ValueError(f"sampler's batch {np.argmin(sizes)} of epoch {epoch} is empty. Leave empty batches out.")
        return Batches(whole_amounts("sampler", itertools.chain.from_iterable(entries)), sizes)


def _cut_evenly(sizes: np.ndarray, batch_size: int) -> bool:
    return bool((sizes[:-1] == batch_size).all() and sizes[-1] <= batch_size)
