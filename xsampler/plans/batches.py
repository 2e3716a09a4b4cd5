"""Many batches in two arrays, and how they become lists of Python integers."""

from __future__ import annotations

import itertools
import math
import time
from types import MappingProxyType
from typing import Any, Callable, Dict, Iterable, Iterator, List, Mapping, NamedTuple, Sequence, Tuple, TypeVar

import numpy as np

from ..arguments import shown
from ..draw import draws_of, span_of
from ..ragged import arange, ranges, starts_of

_SAMPLES_AT_ONCE = 1 << 16
_FIRST_SAMPLES = 1 << 12
_SECONDS_AT_ONCE = 0.04
_MOST_GROWTH = 8  # A call may have been quick only because its batches were remembered.

Facts = Tuple[List[int], List[int], int, int, Dict[str, List[Any]]]


def as_objects(values: Iterable[Any]) -> np.ndarray:
    """One entry for each of a field's values."""
    return np.array([None, *values], dtype=object)[1:]  # The None keeps NumPy from looking inside tuples.


class _Pair(NamedTuple):
    indices: np.ndarray
    sizes: np.ndarray


class Batches(_Pair):
    """Several batches that lie end to end. It unpacks as `indices, sizes`.

    The methods keep each sample's fields. So a plan round another should use them, and not build a new `Batches`.

    Attributes:
        indices: The indices of all the batches, in one flat array.
        sizes: The size of each batch.
        fields: For each field, an array of objects with a value for each index. `with_fields` attaches them.

    >>> batches = Batches(np.array([7, 8, 9]), np.array([2, 1])).with_fields(scale=[32, 32, 64])
    >>> indices, sizes = turned = batches.at(np.array([2, 1, 0]), np.array([1, 2]))
    >>> indices.tolist(), turned.fields["scale"].tolist()
    ([9, 8, 7], [64, 32, 32])
    """

    fields: Mapping[str, np.ndarray] = MappingProxyType({})

    @classmethod
    def of_rows(cls, rows: np.ndarray) -> Batches:
        """One batch for each row of a two-dimensional array."""
        return cls(rows.reshape(-1), np.full(len(rows), rows.shape[1], dtype=np.int64))

    @classmethod
    def joined(cls, parts: Sequence[Batches]) -> Batches:
        """The batches of all parts, one part after another. A field that a part lacks is None there."""
        names = dict.fromkeys(name for part in parts for name in part.fields)
        fields = {
            name: np.concatenate([part.fields.get(name, np.empty(len(part.indices), object)) for part in parts])
            for name in names
        }
        return cls(*map(np.concatenate, zip(*parts)))._having(fields)

    @classmethod
    def gathered(cls, sources: np.ndarray, take: Callable[[int, np.ndarray], Batches]) -> Batches:
        """One batch for each entry of `sources`. `take(source, rows)` gives those for the rows that name a source."""
        order = np.argsort(sources, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(sources[order])) + 1)
        parts = [take(int(sources[rows[0]]), rows) for rows in groups]
        return parts[0] if len(parts) == 1 else cls.joined(parts).select(np.argsort(order, kind="stable"))

    def with_fields(self, **fields: Any) -> Batches:
        """The same batches with more fields. Each has one value for each sample.

        A row of a two-dimensional array becomes a tuple. For `span`, it becomes a `slice`, and a third column may
        give the length of the whole sample.
        """
        return Batches(*self)._having({**self.fields, **{k: self._column(k, values) for k, values in fields.items()}})

    def with_indices(self, indices: np.ndarray) -> Batches:
        """The same batches and fields, with a new index for each sample."""
        if len(indices) != len(self.indices):
            raise ValueError(f"indices has {len(indices)} entries for {len(self.indices)} samples. Use at() to choose.")
        return Batches(indices, self.sizes)._having(self.fields)

    def resized(self, sizes: np.ndarray) -> Batches:
        """The same samples in the same order, cut into batches of these sizes."""
        return Batches(self.indices, sizes)._having(self.fields)

    def at(self, places: np.ndarray, sizes: np.ndarray) -> Batches:
        """New batches of these sizes, from the samples at these places in `indices`."""
        return Batches(self.indices.take(places), sizes)._having({k: v.take(places) for k, v in self.fields.items()})

    def topped_up(self, lacks: np.ndarray, first: Batches) -> Batches:
        """Each batch with `lacks` more samples at its end. They are those of the batch `first`, again and again."""
        own = len(self.indices)
        more = own + ranges(np.zeros_like(lacks), lacks) % len(first.indices)
        places = np.insert(arange(own), np.repeat(np.cumsum(self.sizes), lacks), more)
        return Batches.joined([self, first]).at(places, self.sizes + lacks)

    def select(self, numbers: np.ndarray) -> Batches:
        """The batches with these numbers."""
        return self.selector()(numbers)

    def selector(self) -> Callable[[np.ndarray], Batches]:
        """A function like `select`. It is faster for many calls, because it finds the batches' starts only once."""
        starts = starts_of(self.sizes)

        def select(numbers: np.ndarray) -> Batches:
            sizes = self.sizes[numbers]
            return self.at(ranges(starts[numbers], sizes), sizes)

        return select

    def cut(self, starts: np.ndarray, sizes: np.ndarray) -> Batches:
        """A part of each batch: batch `i` keeps `sizes[i]` samples, from its place `starts[i]` on."""
        return self.at(ranges(starts_of(self.sizes) + starts, sizes), sizes)

    def lists(self) -> Iterator[list[int]]:
        """Each batch as a list of Python integers."""
        for block in self.blocks():
            yield from block

    def blocks(self) -> Iterator[list[list[int]]]:
        """The same lists, a few at a time: they are freed while still in the cache, and never wake the collector."""
        size = int(self.sizes[0])
        if (self.sizes == size).all():
            rows = self.indices.reshape(-1, size)
            stride = max(1, min(256, 2048 // size))
            for start in range(0, len(rows), stride):
                yield rows[start : start + stride].tolist()
        else:
            ends = np.cumsum(self.sizes).tolist()
            rows_of, stride = map(slice, [0, *ends], ends), max(1, min(256, 2048 * len(ends) // max(1, ends[-1])))
            for _ in range(0, len(ends), stride):
                yield [self.indices[own].tolist() for own in itertools.islice(rows_of, stride)]

    def _having(self, fields: Mapping[str, np.ndarray]) -> Batches:
        if fields:
            self.fields = fields
        return self

    def _column(self, name: str, values: Any) -> np.ndarray:
        if not isinstance(values, (np.ndarray, list, tuple)) or len(values) != len(self.indices):
            raise ValueError(
                f"The field {name!r} is {shown(values)}, but there are {len(self.indices)} samples. Give one value for "
                "each. For one value a batch, pass np.repeat(values, batches.sizes, axis=0)."
            )
        if isinstance(values, np.ndarray) and values.ndim == 2:
            rows = values.tolist()
            values = list(itertools.starmap(span_of, rows) if name == "span" else map(tuple, rows))
        if isinstance(values, np.ndarray) and values.ndim == 1:
            return values.astype(object)
        return as_objects(values)


class Drawn(NamedTuple):
    """Batches, and all else that their draws need."""

    batches: Batches
    seeds: np.ndarray  # for each sample
    real: np.ndarray  # for each batch, how many of its samples are not fillers
    epoch: int

    @property
    def indices(self) -> np.ndarray:
        return self.batches.indices

    def facts(self) -> Iterator[Facts]:
        """For each batch, the arguments of `draws_of`. They are quicker to send to another process than the draws."""
        ends = np.cumsum(self.batches.sizes).tolist()
        for rows, real in zip(map(slice, [0, *ends], ends), self.real.tolist()):
            fields = {name: values[rows].tolist() for name, values in self.batches.fields.items()}
            yield self.indices[rows].tolist(), self.seeds[rows].tolist(), self.epoch, real, fields

    def lists(self) -> Iterator[list[int]]:
        """Each batch as a list of `Draw`s."""
        return itertools.starmap(draws_of, self.facts())  # type: ignore[arg-type]


_Taken = TypeVar("_Taken", Batches, Drawn)


def in_chunks(
    take: Callable[[np.ndarray], _Taken], start: int, stop: int, spanned: int = _FIRST_SAMPLES
) -> Iterator[_Taken]:
    """Call `take` on a range of batch numbers, many at a time. No batch depends on how many.

    Training waits for each call, and on many ranks a batch can cost a thousand times as much as on one. So the first
    call takes few, and each later call takes as many as should fit in a short time. `spanned` is about how many of the
    plan's samples lie between one batch and the next.
    """
    count, quickest = max(1, _FIRST_SAMPLES // spanned), math.inf
    while start < stop:
        count, began = min(count, stop - start), time.perf_counter()
        batches = take(start + arange(count))
        seconds = time.perf_counter() - began + 1e-9
        yield batches
        start += count
        # Some plans are slow in every call, however little it takes. Smaller calls would only make more of them.
        quickest = min(quickest, seconds)
        growth = min(_MOST_GROWTH, max(_SECONDS_AT_ONCE, 2 * quickest) / seconds)
        count = max(1, min(math.ceil(count * growth), count * _SAMPLES_AT_ONCE // max(1, len(batches.indices))))


def samples_spanned(batch_size: int | None, slots: int = 1) -> int:
    """A guess at `spanned` for steps of this many slots. It affects only the speed."""
    return (batch_size or _FIRST_SAMPLES // 32) * slots
