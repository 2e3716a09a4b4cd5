"""Reading one epoch of anyone's sampler."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any, Callable, NamedTuple

import numpy as np

from ..algorithms.hashing import derive_key
from ..arguments import MAX_CHECKED_SAMPLES, holds_text, shown, unwrapped
from ..datasets.generators import with_states
from ..plans._foreign import chunks_of, length_of, narrowed, opened, torch_batch_size
from ..stream.stream import BaseStream

_ENTRIES_AT_ONCE = 1 << 12
_SAMPLES_AT_ONCE = 1 << 16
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
        self._seed = derive_key("audit", rank) % 2**32
        self._states: dict[str, Any] = {}
        self._sampler: Any = None
        self._stream: BaseStream | None = None
        self._length: int | None = None
        self._has_epoch = False
        self._running: Iterator[Any] | None = None

    def prepare(self, epoch: int) -> int:
        """Build the sampler, and set its epoch. Return how many real samples that epoch is sure to have."""
        with self._own_generators():
            if not epoch or isinstance(self._sampler, Iterator):  # An iterator runs only once.
                self._sampler = self._make()
            sampler = self._sampler
            if not isinstance(sampler, Iterable) and not hasattr(sampler, "__getitem__"):
                raise TypeError(f"make_sampler returned {shown(sampler)}. Return an iterable of indices or of batches.")
            parts = _with_inner_samplers(sampler)
            told = [part for part in parts if hasattr(part, "set_epoch")]
            for part in told:
                part.set_epoch(epoch)
            self._has_epoch = bool(told)
            self._stream = next((part for part in parts if isinstance(part, BaseStream)), None)
            self._length = length_of(sampler)
            return self._fewest_samples(parts)

    def read(self) -> Reading:
        """Read the epoch that was prepared."""
        with self._own_generators():
            return self._read()

    @contextlib.contextmanager
    def _own_generators(self) -> Iterator[None]:
        """In a real job, each rank has global generators of its own. A sampler may rely on how they are seeded."""
        callers = {name: generator.get_state() for name, generator in with_states().items()}
        for name, generator in with_states().items():
            if name in self._states:
                generator.set_state(self._states[name])
            else:
                generator.seed(self._seed)
        try:
            yield
        finally:
            for name, generator in with_states().items():
                self._states[name] = generator.get_state()
                generator.set_state(callers.get(name, self._states[name]))

    def _fewest_samples(self, parts: list[Any]) -> int:
        stream, length = self._stream, self._length or 0
        if stream is not None and (self._sampler is stream or length == stream.steps_per_epoch):
            share = stream.share()
            size = max(1, (stream.plan.batch_size or 1) // stream.split * stream.merge)
            before_last = max(0, share.stop - share.start - stream.echo) * size
            self._check_size(before_last)  # First, since the last step of a huge plan may be slow to find.
            return before_last + (share.num_real(share.stop - 1) * stream.echo if share.stop > share.start else 0)
        batcher = next(filter(torch_batch_size, parts), None)
        size = torch_batch_size(batcher) or 1
        self._check_size((length - 1) * size)
        indices = length_of(getattr(batcher, "sampler", None)) or 0
        return min(length * size, max((length - 1) * size + 1, indices))

    def _read(self) -> Reading:
        sampler, stream, length = self._sampler, self._stream, self._length
        if not self._has_epoch and hasattr(sampler, "create_tuple_iterator"):  # MindSpore reshuffles in one iterator.
            entries = self._running = self._running or sampler.create_tuple_iterator(num_epochs=self._epochs)
        else:
            entries = opened(sampler, self._dataset_size)
        most_steps = self._most_samples if length is None else 2 * length + _ENTRIES_AT_ONCE
        chunks, steps, size, empty, ended = [_NOTHING], 0, 0, 0, False
        for some, _, ended in chunks_of(entries, min(_SAMPLES_AT_ONCE, self._limit + 1)):
            single = set(map(type, some)) <= {int}
            arrays = [np.array(some, dtype=np.int64)] if single else [_flat(entry) for entry in some]
            chunks.append(narrowed(np.concatenate(arrays)))
            steps += len(some)
            size += len(chunks[-1])
            empty += 0 if single else sum(not len(array) for array in arrays)
            if ended or steps > most_steps or self._has_read_enough(steps, size, length):
                break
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


def read_epoch(ranks: list[RankReader], epoch: int) -> list[Reading]:
    """Each rank's reading. An epoch that is known to be past the limit is refused before any rank is read."""
    samples = sum(rank.prepare(epoch) for rank in ranks)
    if samples > MAX_CHECKED_SAMPLES:
        raise ValueError(
            f"An epoch has at least {samples:,} samples on all ranks together. That is past the limit of "
            f"{MAX_CHECKED_SAMPLES:,} that a check reads. Audit the sampler on a smaller dataset."
        )
    return [rank.read() for rank in ranks]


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
