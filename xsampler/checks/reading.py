"""Reading one epoch of anyone's sampler."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, Callable, NamedTuple

import numpy as np

from ..inputs.arguments import shown, unwrapped
from ..inputs.foreign import opened, torch_batch_size
from ..inputs.limits import MAX_CHECKED_SAMPLES
from ..inputs.texts import holds_text
from ..stream.stream import BaseStream
from .global_randomness import GlobalRandomness

_ENTRIES_AT_ONCE = 1 << 12
_SAMPLES_AT_ONCE = 1 << 22
_NOTHING = np.zeros(0, dtype=np.int32)


class Reading(NamedTuple):
    indices: np.ndarray
    real: np.ndarray  # the same, without the fillers and echoes of an xsampler stream
    steps: int
    empty_batches: int
    length: int | None  # what `len()` said
    ended: bool
    stream: BaseStream | None


class RankReader:
    """One rank's sampler, built and read as its own process would."""

    def __init__(
        self, make: Callable[[], Any], rank: int, world_size: int, epochs: int, dataset_size: int | None
    ) -> None:
        self._limit = MAX_CHECKED_SAMPLES // world_size
        # With more samples than this, an epoch is taken to be endless.
        self._most_samples = min(self._limit, 100 * dataset_size + 10**5) if dataset_size else self._limit
        self._make, self._epochs, self._dataset_size = make, epochs, dataset_size
        self._randomness = GlobalRandomness(rank)
        self._sampler: Any = None
        self._running: Iterator[Any] | None = None

    def read(self, epoch: int) -> Reading:
        with self._randomness.in_use():
            if not epoch or isinstance(self._sampler, Iterator):  # An iterator runs only once.
                self._sampler = self._make()
            return self._read(self._sampler, epoch)

    def _read(self, sampler: Any, epoch: int) -> Reading:
        if not isinstance(sampler, Iterable) and not hasattr(sampler, "__getitem__"):
            raise TypeError(f"make_sampler returned {shown(sampler)}. Return an iterable of indices or of batches.")
        parts = _with_inner_samplers(sampler)
        told = [part for part in parts if hasattr(part, "set_epoch")]
        for part in told:
            part.set_epoch(epoch)
        stream, length = next((part for part in parts if isinstance(part, BaseStream)), None), _length(sampler)
        self._check_size(_fewest_samples(sampler, parts, stream, length))
        if not told and hasattr(sampler, "create_tuple_iterator"):  # MindSpore reshuffles within one iterator.
            entries = self._running = self._running or sampler.create_tuple_iterator(num_epochs=self._epochs)
        else:
            entries = opened(sampler, self._dataset_size)
        most_steps = self._most_samples if length is None else 2 * length + _ENTRIES_AT_ONCE
        chunks, steps, size, empty, ended = [_NOTHING], 0, 0, 0, False
        while not ended and steps <= most_steps and not self._has_read_enough(steps, size, length):
            some, ended = _some(entries, min(_SAMPLES_AT_ONCE, self._limit))
            bare = np.ndarray not in set(map(type, some))
            chunks.append(_narrowed(np.array(some, dtype=np.int64) if bare else np.hstack(some)))
            steps, size = steps + len(some), size + len(chunks[-1])
            empty += 0 if bare else sum(not np.size(entry) for entry in some)
        if not ended and length is not None and steps < length:
            self._check_size(size)
        indices = np.concatenate(chunks)
        del chunks
        if isinstance(sampler, BaseStream) and length is None and ended:  # xm.Sampler gives indices one by one.
            steps = sampler.steps_per_epoch - sampler.start_step
        return Reading(indices, _real(stream, indices), steps, empty, length, ended, stream)

    def _has_read_enough(self, steps: int, size: int, length: int | None) -> bool:
        if steps == length:  # Read once more, to see whether it ends here.
            return False
        return size > (self._most_samples if steps >= _ENTRIES_AT_ONCE else self._limit)

    def _check_size(self, samples: int) -> None:
        if samples > self._limit:
            raise ValueError(
                f"A rank's epoch has at least {samples:,} samples. That is past the limit of {self._limit:,} a rank, "
                f"since a check reads {MAX_CHECKED_SAMPLES:,} on all ranks together. Audit the sampler on a smaller "
                "dataset."
            )


def _some(entries: Iterator[Any], most_samples: int) -> tuple[list[Any], bool]:
    """The next entries, and whether they are the last."""
    some: list[Any] = []
    size = 0
    for entry in entries:
        if _is_index(entry) and not some:  # Bare indices need no counting.
            rest = itertools.islice(entries, _ENTRIES_AT_ONCE - 1)
            some = [entry] + [e if type(e) is int or _is_index(e) else _flat(e) for e in rest]
            return some, len(some) < _ENTRIES_AT_ONCE
        some.append(_flat(entry))  # Copy it now, because some samplers refill one list.
        size += len(some[-1])
        if len(some) == _ENTRIES_AT_ONCE or size > most_samples:
            return some, False
    return some, True


def _is_index(entry: Any) -> bool:
    return isinstance(entry, int) and type(entry) is not bool


def _narrowed(indices: np.ndarray) -> np.ndarray:
    """The indices as `int32` if they fit, which halves the memory."""
    fits = not len(indices) or -(2**31) <= indices.min() <= indices.max() < 2**31
    return indices.astype(np.int32) if fits else indices


def _length(sampler: Any) -> int | None:
    try:
        return len(sampler)
    except (TypeError, NotImplementedError):
        return None


def _fewest_samples(sampler: Any, parts: list[Any], stream: BaseStream | None, length: int | None) -> int:
    """How many samples the epoch is sure to have, as far as that is known without reading it."""
    if stream is not None and (sampler is stream or length == stream.steps_per_epoch):
        size = (stream.plan.batch_size or 1) // stream.split * stream.merge
        return (stream.steps_per_epoch - stream.start_step - stream.echo) * max(1, size)
    return ((length or 1) - 1) * next(filter(None, map(torch_batch_size, parts)), 1)


def _with_inner_samplers(sampler: Any) -> list[Any]:
    """A loader or a batch sampler is told the epoch through the sampler inside it."""
    parts = [sampler]
    for part in parts:
        inner = [getattr(part, name, None) for name in ("batch_sampler", "sampler")]
        if type(part).__module__.startswith(("mindspore.", "xsampler_mindspore.")):
            inner += getattr(part, "children", [])
        parts += [new for new in inner if new is not None and not any(new is old for old in parts)]
    return parts


def _flat(entry: Any) -> np.ndarray:
    values = unwrapped(entry)
    if isinstance(values, (list, tuple)) and values and not isinstance(values[0], int):
        values = [unwrapped(value) for value in values]
        if len(values) > 1 and np.ndim(values[0]):
            values = None  # a row with several columns
    array = np.asarray(None if holds_text(values) else values)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(
            f"The sampler gave {shown(entry)}, which is neither an index nor a batch of them. "
            "To audit a loader, give it a dataset whose sample i is i."
        )
    return array.astype(np.int64).reshape(-1)


def _real(stream: BaseStream | None, indices: np.ndarray) -> np.ndarray:
    """The indices without fillers and echoes. These are removed only if the indices are exactly the stream's."""
    if stream is None:
        return indices
    share, start = stream.share(), 0
    for chunk in share.chunks():
        if not np.array_equal(indices[start : start + len(chunk.indices)], chunk.indices):
            return indices
        start += len(chunk.indices)
    if start != len(indices):
        return indices
    real = share.real_samples(share.stop)
    return indices if len(real) == len(indices) else real.astype(indices.dtype)
