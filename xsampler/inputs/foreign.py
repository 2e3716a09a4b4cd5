"""Reading a sampler that is not ours: a sequence, a re-iterable of either framework, or a function of the epoch."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from .arguments import check_listed_size, shown, unwrapped
from .ending import check_can_end, counted_to_end
from .limits import MAX_BATCH_SIZE, MAX_CHECKED_SAMPLES

_INDICES_AT_ONCE = 1 << 16
_INDICES_ON_TRUST = 1 << 21


def has_set_epoch(sampler: Any) -> bool:
    return any(hasattr(part, "set_epoch") for part in _nested(sampler))


def size_of_dataset(sampler: Any) -> int | None:
    datasets = (getattr(part, name, None) for part in _nested(sampler) for name in ("data_source", "dataset"))
    return next((len(dataset) for dataset in datasets if hasattr(dataset, "__len__")), None)  # type: ignore[arg-type]


def torch_batch_size(sampler: Any) -> int | None:
    """The size that torch's own BatchSampler cuts by. Another sampler's `batch_size` promises nothing."""
    module = getattr(getattr(type(sampler), "__iter__", None), "__module__", None) or ""
    return getattr(sampler, "batch_size", None) if module.startswith("torch.") else None


def opened(sampler: Any, dataset_size: int | None) -> Iterator[Any]:
    """A pass, begun as the sampler's own framework would begin it."""
    if not _is_mindspore_sampler(sampler):
        entries: Iterator[Any] = iter(unwrapped(sampler))
        return entries
    # MindSpore sets `dataset_size` and applies `num_samples` outside `__iter__`, so we must do both here.
    sampler.dataset_size = dataset_size or sampler.dataset_size
    if not sampler.dataset_size and not any(True for _ in sampler):
        raise ValueError("This MindSpore Sampler does not know its dataset's size. Pass dataset_size=len(dataset).")
    num_samples = getattr(sampler, "num_samples", None)
    return itertools.islice(sampler, num_samples) if num_samples else iter(sampler)


def entries_of(sampler: Any, epoch: int, dataset_size: int | None, expected: int) -> Iterator[list[Any]]:
    """The indices or batches of a whole epoch, some at a time. An earlier pass gave `expected` of them."""
    entries, length = _begun(sampler, epoch, dataset_size)
    most = 2 * length + 10**6 if length else min(MAX_CHECKED_SAMPLES, 100 * (dataset_size or 10**6) + 10**6)
    expected, size = max(expected, length), _INDICES_AT_ONCE
    given = count = indices = 0  # how many lists have been yielded, and the entries and indices in them
    while size >= _INDICES_AT_ONCE:  # A pass that has ended is not asked again, since some would start anew.
        if given == 1:
            check_can_end(entries)
        # An endless pass would fill the memory. So a long one is first counted to its end, and then begun again.
        if count > expected and (indices > _INDICES_ON_TRUST or count > most):
            expected = counted_to_end(entries, count, indices, most)
            entries = _begun(sampler, epoch, dataset_size)[0]
            for _ in range(given):
                _next_entries(entries)
        some, size = _next_entries(entries)
        given, count, indices = given + 1, count + len(some), indices + size
        check_listed_size("sampler", indices)
        if some:
            yield some


def _begun(sampler: Any, epoch: int, dataset_size: int | None) -> tuple[Iterator[Any], int]:
    """A pass over the epoch, and the sampler's `len`, or 0 if it has none."""
    if isinstance(sampler, Iterator):
        raise TypeError("sampler is an iterator, which runs only once. Pass a list, or a function of the epoch.")
    if callable(sampler) and not isinstance(sampler, Iterable):
        sampler = sampler(epoch)
    _check_usable(sampler)
    for part in _nested(sampler):
        if hasattr(part, "set_epoch"):
            part.set_epoch(epoch)
    length = len(sampler) if hasattr(sampler, "__len__") and not _is_mindspore_sampler(sampler) else 0
    check_listed_size("sampler", length)
    return opened(sampler, dataset_size), length


def _next_entries(entries: Iterator[Any]) -> tuple[list[Any], int]:
    """The next entries, and how many indices they hold."""
    some, size = [], 0
    for entry in entries:
        some.append(_copied(entry))  # Copy it now, because some samplers refill one list or array.
        if type(some[0]) is not list:  # Bare indices need no counting.
            some += [e if type(e) is int else _copied(e) for e in itertools.islice(entries, _INDICES_AT_ONCE - 1)]
            return some, len(some)
        size += (len(some[-1]) or 1) if type(some[-1]) is list else 1
        if size >= _INDICES_AT_ONCE:
            break
    return some, size


def _copied(entry: Any) -> Any:
    if type(entry) is list:
        return entry.copy()
    entry = unwrapped(entry)
    if isinstance(entry, np.ndarray):
        return entry.tolist()
    if not isinstance(entry, Iterable) or isinstance(entry, (str, bytes)):
        return entry
    batch = list(itertools.islice(entry, MAX_BATCH_SIZE + 1))
    if len(batch) > MAX_BATCH_SIZE:
        raise ValueError(
            f"sampler gave a batch past the limit of {MAX_BATCH_SIZE:,} indices. Make its batches smaller."
        )
    return batch


def _nested(sampler: Any) -> list[Any]:
    """The sampler, and the one inside it if it is shaped like torch's BatchSampler."""
    inner = getattr(sampler, "sampler", sampler)
    return [sampler] if inner is sampler else [sampler, inner]


def _is_mindspore_sampler(sampler: Any) -> bool:
    return any(
        kind.__module__.startswith("mindspore.") and kind.__name__ == "Sampler" for kind in type(sampler).__mro__
    )


def _check_usable(sampler: Any) -> None:
    for part, name in itertools.product(_nested(sampler), ("num_replicas", "num_shards", "world_size")):
        if (getattr(part, name, None) or 1) > 1:
            raise ValueError(
                f"sampler is already sharded ({name}={getattr(part, name)}), and would be sharded twice. Build it "
                f"with {name}=1 and rank 0. xsampler then shares the batches among the ranks."
            )
    iterable = isinstance(sampler, Iterable) or hasattr(sampler, "__getitem__")
    if isinstance(sampler, (str, bytes, set, frozenset, Mapping)) or not iterable:
        raise TypeError(
            f"sampler is or returns {shown(sampler)}. Pass a sequence, an object that can be iterated many times, or "
            "a function of the epoch that returns one of those."
        )
