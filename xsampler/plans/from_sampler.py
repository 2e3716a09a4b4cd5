from __future__ import annotations

import array
import contextlib
import itertools
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..algorithms.hashing import digest
from ..arguments import checked_batch_size, count_of, holds_text, shown, unwrapped, whole_amounts
from ..draw import fields_of
from ._foreign import entries_of, has_set_epoch, narrowed, size_of_dataset, torch_batch_size
from .base import Plan
from .batches import Batches
from .contract import Epoch

# No other thread may use the sampler between `set_epoch` and the end of the pass. The lock is global, because a plan
# that held one could not be pickled.
_READING = threading.RLock()
_PAIRS = " If it gives pairs such as (index, scale), give the indices alone, and wrap the plan in MultiScale."


class FromSampler(Plan):
    """Your own rule, with sharding, resume and both frameworks added.

    Each epoch is held in memory. It is read twice, to check that it depends on the epoch alone. All epochs must have
    the same length.

    Args:
        sampler: A sequence, a function of the epoch, or an object that can be iterated many times, such as a sampler of
            either framework. Its `set_epoch` is called if it has one. It must not be sharded already. A tuple is read
            as a batch, so `(index, scale)` would be two samples. To give each batch a scale, use `MultiScale`.
        batch_size: The size of one rank's batch, if `sampler` gives single indices. Leave it out if `sampler` gives
            whole batches.
        dataset_size: The size of the dataset. The default is the length of the sampler's dataset. If there is none, it
            is the largest index of epoch 0 plus 1. A MindSpore `ds.Sampler` may need it.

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
        # The plan has one batch size only if later epochs are sure to keep it. That is so for a list, and for torch's
        # BatchSampler.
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
                f"Keep its indices below that.{_PAIRS * bool((batches.sizes == 2).all() and not self._given_size)}"
            )
        return batches

    def _read_once(self, epoch: int) -> Batches:
        """An array takes far less memory than a list, so the entries become arrays as they come."""
        indices: list[np.ndarray] = []
        sizes: list[np.ndarray] = []
        count = batch_count = 0
        for entries in entries_of(self._sampler, epoch, self._bound):
            self._check_kind(entries, epoch, is_first=not count)
            if not self._given_size:
                sizes.append(np.fromiter(map(len, entries), dtype=np.int32, count=len(entries)))
                if not sizes[-1].all():
                    number = batch_count + np.argmin(sizes[-1])
                    raise ValueError(f"sampler's batch {number} of epoch {epoch} is empty. Leave empty batches out.")
                batch_count += len(entries)
                entries = list(itertools.chain.from_iterable(entries))
            indices.append(_as_array(entries, start=count))
            count += len(entries)
        if not count:
            raise ValueError(f"sampler gave nothing in epoch {epoch}. Make it give at least one index.")
        if self._given_size:
            sizes = [np.diff(np.append(np.arange(0, count, self._given_size), count))]
        return Batches(np.concatenate(indices, dtype=np.int64), np.concatenate(sizes, dtype=np.int64))

    def _check_kind(self, entries: list[Any], epoch: int, is_first: bool) -> None:
        gives_batches = isinstance(entries[0], list)
        if fields_of(next(iter(entries[0]), None) if gives_batches else entries[0]):
            raise ValueError("sampler gives draws with fields, which would be lost here. Use the sampler's own plan.")
        wrong = gives_batches == bool(self._given_size)
        if (wrong and not is_first) or (gives_batches and set(map(type, entries)) != {list}):
            raise TypeError(f"sampler gives both batches and bare indices in epoch {epoch}. Make it give one kind.")
        if wrong:
            gives, way_out = ("batches", "Leave batch_size out") if gives_batches else ("indices", "Pass a batch_size")
            raise TypeError(
                f"sampler gives {gives}, such as {shown(entries[0])}, and batch_size={self._given_size}. {way_out}."
                + _PAIRS * (gives_batches and len(entries[0]) == 2)
            )
        if gives_batches and any(isinstance(entry, (tuple, list)) for entry in entries[0]):
            raise TypeError(f"sampler gives batches of sequences, such as {shown(entries[0])}. Give indices.{_PAIRS}")


def _as_array(values: list[Any], start: int) -> np.ndarray:
    """Checked indices. `start` is their place in the epoch, for the messages."""
    numbers: Any = values
    if type(values[0]) is int:
        with contextlib.suppress(TypeError, OverflowError):  # This is several times as fast as the general way.
            numbers = np.asarray(array.array("q", values))
    if holds_text(numbers):
        raise TypeError(f"sampler must give numbers, got {shown(values)}. Make it give the samples' indices.")
    return narrowed(whole_amounts(f"sampler[{start}:]" if start else "sampler", numbers))


def _cut_evenly(sizes: np.ndarray, batch_size: int) -> bool:
    return bool((sizes[:-1] == batch_size).all() and sizes[-1] <= batch_size)
