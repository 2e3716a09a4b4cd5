"""The whole-batch route: MindSpore's cost for each row is paid once a batch, not once a sample."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any, Callable, Iterator, Sequence

import mindspore.dataset as ds
import numpy as np

from xsampler.backend import Share
from xsampler.inputs.arguments import shown, unwrapped

from .cursor import Cursor
from .pipeline import check_random_access
from .samplers import BatchSampler, Sampler


def batched_dataset(
    source: Any,
    column_names: str | Sequence[str],
    sampler: BatchSampler | Sampler,
    *,
    transform: Callable[..., Any] | None = None,
    collate_fn: Callable[..., Any] | None = None,
    num_parallel_workers: int = 1,
    python_multiprocessing: bool = False,
    **map_options: Any,
) -> Any:
    """A MindSpore dataset whose rows are the sampler's batches, in order. Do not call `.batch` on it.

    `source[i]` is a tuple of columns, a dict by column name, or a bare array. `transform(*columns)` returns a sample's
    new columns. `collate_fn` gets one list for each column and returns the batch's columns; without it they are
    stacked. Workers are threads unless `python_multiprocessing` is set. Other options go to `Dataset.map`.
    """
    if not isinstance(sampler, (BatchSampler, Sampler)):
        raise TypeError(
            f"sampler must be an xsampler_mindspore.BatchSampler, got {shown(sampler)}. Wrap the plan in one."
        )
    if not hasattr(source, "__getitem__"):
        raise TypeError(f"source must be indexable, got {shown(source)}. Pass a dataset with __getitem__.")
    names = [column_names] if isinstance(column_names, str) else list(column_names)
    if not names or not all(isinstance(name, str) and name for name in names) or len(set(names)) < len(names):
        raise ValueError(f"column_names is {shown(column_names)}. Pass a distinct name for each column.")
    for name in sorted(map_options.keys() & {"num_shards", "shard_id", "shuffle", "num_samples", "batch_size"}):
        raise ValueError(
            f"batched_dataset takes no {name}: the plan decides the batches, and the sampler shards itself. "
            "Write batched_dataset(source, column_names, BatchSampler(plan, num_shards=..., shard_id=...))."
        )
    if isinstance(source, ds.Dataset):  # Its `len` would be a pass over the files.
        check_random_access(source)
    else:
        sampler.check_dataset(source)
    return _IndexRows(sampler).map(
        _Load(source, names, transform, collate_fn),
        input_columns=["xsampler_indices"],
        output_columns=names,
        num_parallel_workers=num_parallel_workers,
        python_multiprocessing=python_multiprocessing,
        **map_options,
    )


class _IndexRows(ds.GeneratorDataset):  # type: ignore[misc]
    """A row of indices for each step. MindSpore never copies a source, so each copy is given its own cursor here."""

    def __init__(self, sampler: BatchSampler | Sampler) -> None:
        super().__init__(_Placeholder(), ["xsampler_indices"], shuffle=False)
        self._sampler_of: Callable[[], BatchSampler | Sampler] = lambda: sampler  # A function is not deep-copied.

    @property
    def batch_sampler(self) -> BatchSampler | Sampler:
        return self._sampler_of()

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        if id(self) not in memo:
            twin = copy.copy(self)
            twin.source = Cursor(self.batch_sampler, _index_rows)
            memo.setdefault(id(memo), []).append(twin)  # The memo knows objects by id, so they must outlive it.
            memo[id(self)] = ds.GeneratorDataset.__deepcopy__(twin, memo)
        return memo[id(self)]


class _Placeholder:
    """An unsized source, which only the user's own dataset object holds and nothing reads."""

    def __iter__(self) -> Iterator[Any]:
        return iter(())


def _index_rows(share: Share) -> Iterator[tuple[np.ndarray]]:
    return ((np.array(batch, dtype=np.int64),) for batch in share.lists())


class _Load:
    def __init__(
        self, source: Any, names: list[str], transform: Callable[..., Any] | None, collate: Callable[..., Any] | None
    ) -> None:
        self._source, self._names, self._transform, self._collate = source, names, transform, collate

    def __deepcopy__(self, memo: dict[int, Any]) -> _Load:
        return self  # MindSpore copies a map's operations for every iterator, and the source may be huge.

    def __call__(self, indices: np.ndarray) -> tuple[np.ndarray, ...]:
        samples = [self._source[index] for index in indices.tolist()]
        if self._transform:
            samples = [self._transform(*self._inputs(sample)) for sample in samples]
        rows = [sample if type(sample) is tuple else self._columns(sample) for sample in samples]
        if len(set(map(len, rows))) > 1:
            raise ValueError(f"Samples {shown(indices.tolist())} differ in their number of columns. Make them agree.")
        columns = [list(column) for column in zip(*rows)]
        batch = self._columns(self._collate(*columns)) if self._collate else columns
        if len(batch) != len(self._names):
            raise ValueError(f"There are {len(batch)} columns, but column_names is {self._names}. Name each column.")
        return tuple(map(_stacked, self._names, batch))

    def _inputs(self, sample: Any) -> Sequence[Any]:
        """A transform may rename the columns of a dict, whose values then come in their own order."""
        renamed = isinstance(sample, Mapping) and not all(name in sample for name in self._names)
        return list(sample.values()) if renamed else self._columns(sample)

    def _columns(self, value: Any) -> Sequence[Any]:
        if isinstance(value, Mapping):
            if all(name in value for name in self._names):
                return [value[name] for name in self._names]
            raise ValueError(f"A sample has the keys {list(value)}, but column_names is {self._names}. Use its keys.")
        several = isinstance(value, tuple) or (isinstance(value, list) and len(self._names) > 1)
        return value if several else (value,)


def _stacked(name: str, column: Any) -> np.ndarray:
    if isinstance(column, list) and not isinstance(column[0], (np.ndarray, np.generic, int, float, str, bytes)):
        column = [np.asarray(unwrapped(value)) for value in column]
    if isinstance(column, list) and isinstance(column[0], np.ndarray):
        shapes = {getattr(value, "shape", ()) for value in column}
        if len(shapes) > 1:
            raise ValueError(
                f"Column {name!r} has the shapes {shown(sorted(shapes))} in one batch, which cannot be stacked. "
                "Resize in transform, or pad in collate_fn."
            )
    return np.asarray(unwrapped(column))
