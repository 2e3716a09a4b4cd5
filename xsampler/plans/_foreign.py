"""Reading a sampler that is not ours, for `FromSampler` and `audit`. An *entry* is one index or one batch."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..arguments import MAX_BATCH_SIZE, MAX_CHECKED_SAMPLES, check_listed_size, shown, unwrapped

_INDICES_AT_ONCE = 1 << 16


class Chunk(NamedTuple):
    """The next entries of a pass. Each batch is a copy, as a list or an array."""

    entries: list[Any]
    size: int  # the number of indices, where an empty batch counts as one
    is_last: bool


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


def length_of(sampler: Any) -> int | None:
    """What `len` says. Loaders and MindSpore's samplers may have the method, but no length."""
    try:
        return len(sampler)
    except (TypeError, NotImplementedError):
        return None


def chunks_of(entries: Iterator[Any], size: int) -> Iterator[Chunk]:
    """A pass in chunks of about `size` indices, so that the caller can stop an endless one. The last may be empty."""
    some: list[Any] = []
    count = 0
    for entry in entries:
        entry = entry.copy() if type(entry) is list else _copied(entry)  # Some samplers refill one list or array.
        some.append(entry)
        if isinstance(entry, (list, np.ndarray)):
            count += len(entry) or 1
        elif count:
            count += 1
        else:  # Single indices are read much faster if they are not counted one by one.
            some += [e if type(e) is int else _copied(e) for e in itertools.islice(entries, size - 1)]
            count = len(some)
            if count < size:  # A pass that has ended is not asked again, since some would start anew.
                break
        if count >= size:
            yield Chunk(some, count, is_last=False)
            some = []
            count = 0
    yield Chunk(some, count, is_last=True)


def narrowed(indices: np.ndarray) -> np.ndarray:
    """The indices as `int32` if they fit, which halves the memory."""
    fits = not len(indices) or -(2**31) <= indices.min() <= indices.max() < 2**31
    return indices.astype(np.int32) if fits else indices


def entries_of(sampler: Any, epoch: int, dataset_size: int | None) -> Iterator[list[Any]]:
    """The entries of a whole epoch, some at a time, with each batch as a list."""
    if isinstance(sampler, Iterator):
        raise TypeError("sampler is an iterator, which runs only once. Pass a list, or a function of the epoch.")
    if callable(sampler) and not isinstance(sampler, Iterable):
        sampler = sampler(epoch)
    _check_usable(sampler)
    for part in _nested(sampler):
        if hasattr(part, "set_epoch"):
            part.set_epoch(epoch)
    length = 0 if _is_mindspore_sampler(sampler) else length_of(sampler) or 0
    check_listed_size("sampler", length)
    limit = min(MAX_CHECKED_SAMPLES, 100 * dataset_size + 10**6) if dataset_size else MAX_CHECKED_SAMPLES
    count = indices = 0
    for chunk in chunks_of(opened(sampler, dataset_size), _INDICES_AT_ONCE):
        count += len(chunk.entries)
        indices += chunk.size
        check_listed_size("sampler", indices)
        if count > length and indices > limit:
            raise ValueError(
                f"sampler gave more than {limit:,} indices, which is the limit for one without a correct len. If it is "
                "endless, cut it to one epoch with itertools.islice. If it is only long, give it a correct __len__, "
                "or make it a list."
            )
        if chunk.entries and isinstance(chunk.entries[0], (list, np.ndarray)):
            yield [entry.tolist() if isinstance(entry, np.ndarray) else entry for entry in chunk.entries]
        elif chunk.entries:
            yield chunk.entries


def _copied(entry: Any) -> Any:
    if isinstance(entry, np.integer):
        return int(entry)
    entry = unwrapped(entry)
    if isinstance(entry, np.ndarray):
        return entry.copy() if entry.ndim else entry.tolist()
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
