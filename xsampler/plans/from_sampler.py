from __future__ import annotations

import itertools
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..primitives.arguments import (
    check_listed_size,
    checked_batch_size,
    count_of,
    shown,
    unwrapped,
    whole_amounts,
)
from ..primitives.hashing import digest
from ..primitives.ragged import ranges, starts_of
from .base import Plan, Take
from .batches import Batches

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
        self._cut = None if batch_size is None else checked_batch_size(batch_size)
        self._sampler = unwrapped(sampler)
        self._bound = _size_of_dataset(sampler) if dataset_size is None else count_of("dataset_size", dataset_size)
        _check_usable(self._sampler, self._bound)
        first = self._read(0)
        fixed = isinstance(self._sampler, (Sequence, np.ndarray)) and not hasattr(sampler, "set_epoch")
        self._fixed = first if fixed else None
        self._recent_digest = (0, digest(*first))
        super().__init__(
            "from_sampler",
            {"sampler": f"{'always' if fixed else 'at first'} #{self._recent_digest[1]}"},
            dataset_size=self._bound or int(first.indices.max()) + 1,
            num_batches=len(first.sizes),
            batch_size=self._cut,
            last_batch_size=self._cut and int(first.sizes[-1]),
            shuffles=not fixed and (callable(sampler) or any(hasattr(s, "set_epoch") for s in _nested(sampler))),
            repeats=not np.diff(np.sort(first.indices)).all(),
        )
        self._length = self._length_of(first)
        if fixed:
            self._sampler = None

    def for_epoch(self, epoch: int) -> Take:
        batches = self._batches_of(epoch)
        starts = starts_of(batches.sizes)
        return lambda numbers: Batches(
            batches.indices.take(ranges(starts[numbers], batches.sizes[numbers])), batches.sizes[numbers]
        )

    def _epoch_digest(self, epoch: int) -> str:
        recent = self._recent_digest
        if recent[0] != epoch:
            recent = self._recent_digest = (epoch, digest(*self._batches_of(epoch)))
        return recent[1]

    def _batches_of(self, epoch: int) -> Batches:
        batches = self._fixed or self._read(epoch)
        if self._length_of(batches) != self._length:
            raise ValueError(
                f"sampler changed its length: {self._length} in epoch 0, but {self._length_of(batches)} in epoch "
                f"{epoch}. Make it give the same number in every epoch."
            )
        return batches

    def _length_of(self, batches: Batches) -> str:
        return f"{len(batches.indices)} indices" if self._cut else f"{len(batches.sizes)} batches"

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
        entries = _entries(self._sampler, epoch, self._bound)
        if not entries:
            raise ValueError(f"sampler gave nothing in epoch {epoch}. Make it give at least one index.")
        gives_batches = isinstance(entries[0], Iterable) and getattr(entries[0], "ndim", 1) > 0
        if gives_batches == bool(self._cut):
            gives, way_out = ("batches", "Leave batch_size out") if gives_batches else ("indices", "Pass a batch_size")
            raise TypeError(
                f"sampler gives {gives}, such as {shown(entries[0])}, and batch_size={self._cut}. {way_out}."
            )
        if self._cut:
            sizes = np.diff(np.append(np.arange(0, len(entries), self._cut), len(entries)))
            return Batches(whole_amounts("sampler", entries), sizes.astype(np.int64))
        sizes = np.array([len(batch) for batch in entries], dtype=np.int64)
        if not sizes.all():
            raise ValueError(f"sampler's batch {np.argmin(sizes)} of epoch {epoch} is empty. Leave empty batches out.")
        return Batches(whole_amounts("sampler", itertools.chain.from_iterable(entries)), sizes)


def _nested(sampler: Any) -> list[Any]:
    """The sampler, and the one inside it if it is shaped like torch's BatchSampler."""
    inner = getattr(sampler, "sampler", sampler)
    return [sampler] if inner is sampler else [sampler, inner]


def _size_of_dataset(sampler: Any) -> int | None:
    datasets = (getattr(part, name, None) for part in _nested(sampler) for name in ("data_source", "dataset"))
    return next((len(dataset) for dataset in datasets if hasattr(dataset, "__len__")), None)  # type: ignore[arg-type]


def _is_mindspore_sampler(sampler: Any) -> bool:
    return any(
        kind.__module__.startswith("mindspore.") and kind.__name__ == "Sampler" for kind in type(sampler).__mro__
    )


def _check_usable(sampler: Any, dataset_size: int | None) -> None:
    for part, name in itertools.product(_nested(sampler), ("num_replicas", "num_shards", "world_size")):
        if (getattr(part, name, None) or 1) > 1:
            raise ValueError(
                f"sampler is already sharded ({name}={getattr(part, name)}), and would be sharded twice. "
                f"Build it with {name}=1 and rank 0; the backend deals it to the ranks."
            )
    if isinstance(sampler, Iterator):
        raise TypeError("sampler is an iterator, which runs only once. Pass a list, or a function of the epoch.")
    iterable = isinstance(sampler, Iterable) or hasattr(sampler, "__getitem__")
    if isinstance(sampler, (str, bytes, set, frozenset, Mapping)) or not (iterable or callable(sampler)):
        raise TypeError(f"sampler is {shown(sampler)}. Pass a sequence, a re-iterable or a function of the epoch.")
    if _is_mindspore_sampler(sampler) and not (dataset_size or getattr(sampler, "dataset_size", 0)):
        raise ValueError("A MindSpore Sampler learns its dataset's size from outside. Pass dataset_size=len(dataset).")


def _entries(sampler: Any, epoch: int, dataset_size: int | None) -> list[Any]:
    for part in _nested(sampler):
        if hasattr(part, "set_epoch"):
            part.set_epoch(epoch)
    cap = None
    if _is_mindspore_sampler(sampler):  # MindSpore sets the one and applies the other outside `__iter__`.
        sampler.dataset_size = dataset_size or sampler.dataset_size
        cap = getattr(sampler, "num_samples", None) or None
    source = sampler(epoch) if callable(sampler) and not isinstance(sampler, Iterable) else sampler
    if hasattr(source, "__len__") and not cap:
        check_listed_size("sampler", len(source))
    # A batch is copied at once, because some samplers refill one list.
    return [list(entry) if type(entry) is list else entry for entry in itertools.islice(unwrapped(source), cap)]
