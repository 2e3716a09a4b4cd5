"""Reading one epoch of anyone's sampler."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, Callable, NamedTuple

import numpy as np

from ..inputs.arguments import shown, unwrapped
from ..inputs.foreign import opened
from ..inputs.limits import MAX_CHECKED_SAMPLES
from ..ragged import arange
from ..stream.stream import BaseStream
from .global_randomness import GlobalRandomness

_ENTRIES_AT_ONCE = 1 << 12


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

    def __init__(self, make: Callable[[], Any], rank: int, epochs: int, dataset_size: int | None) -> None:
        self._make, self._epochs, self._dataset_size = make, epochs, dataset_size
        self._randomness = GlobalRandomness(rank)
        self._sampler: Any = None
        self._running: Iterator[Any] | None = None

    def read(self, epoch: int, most_samples: int) -> Reading:
        with self._randomness.in_use():
            if not epoch or isinstance(self._sampler, Iterator):  # An iterator runs only once.
                self._sampler = self._make()
            return self._read(self._sampler, epoch, most_samples)

    def _read(self, sampler: Any, epoch: int, most_samples: int) -> Reading:
        if not isinstance(sampler, Iterable) and not hasattr(sampler, "__getitem__"):
            raise TypeError(f"make_sampler returned {shown(sampler)}. Return an iterable of indices or of batches.")
        parts = _with_inner_samplers(sampler)
        told = [part for part in parts if hasattr(part, "set_epoch")]
        for part in told:
            part.set_epoch(epoch)
        stream, length = next((part for part in parts if isinstance(part, BaseStream)), None), _length(sampler)
        if not told and hasattr(sampler, "create_tuple_iterator"):  # MindSpore reshuffles within one iterator.
            entries = self._running = self._running or sampler.create_tuple_iterator(num_epochs=self._epochs)
        else:
            entries = opened(sampler, self._dataset_size)
        most_steps = most_samples if length is None else 2 * length + _ENTRIES_AT_ONCE
        chunks, steps, size, empty, ended = [arange(0)], 0, 0, 0, False
        while not ended and size <= most_samples and steps <= most_steps:
            # A batch is read at once, because some samplers refill one list.
            some = [
                e if isinstance(e, int) and type(e) is not bool else _flat(e)
                for e in itertools.islice(entries, _ENTRIES_AT_ONCE)
            ]
            ended, bare = len(some) < _ENTRIES_AT_ONCE, all(isinstance(e, int) for e in some)
            chunks.append(np.array(some, dtype=np.int64) if bare else np.hstack(some))
            steps, size = steps + len(some), size + len(chunks[-1])
            empty += 0 if bare else sum(not np.size(entry) for entry in some)
        indices = np.concatenate(chunks)
        if isinstance(sampler, BaseStream) and length is None and ended:  # xm.Sampler gives indices one by one.
            steps = sampler.steps_per_epoch - sampler.start_step
        return Reading(indices, _real(stream, indices), steps, empty, length, ended, stream)


def _length(sampler: Any) -> int | None:
    try:
        length = len(sampler)
    except (TypeError, NotImplementedError):
        return None
    if length > MAX_CHECKED_SAMPLES:
        raise ValueError(
            f"The sampler's length of {length:,} is past the {MAX_CHECKED_SAMPLES:,} samples that a check reads. "
            "Audit it on a smaller dataset."
        )
    return length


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
    array = np.asarray(values)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(
            f"The sampler gave {shown(entry)}, which is neither an index nor a batch of them. "
            "To audit a loader, give it a dataset whose sample i is i."
        )
    return array.astype(np.int64).reshape(-1)


def _real(stream: BaseStream | None, indices: np.ndarray) -> np.ndarray:
    """Fillers and echoes are set aside only if what came is exactly what the stream holds."""
    if stream is None:
        return indices
    share = stream.share()
    if not np.array_equal(indices, np.concatenate([arange(0), *(chunk.indices for chunk in share.chunks())])):
        return indices
    return share.real_samples(share.stop)
