"""From a batch's indices to its columns: loading, transforming and stacking."""

from __future__ import annotations

import functools
import os
import pickle
from collections.abc import Mapping
from typing import Any, Callable, Iterator, Sequence

import numpy as np
from mindspore.dataset.transforms import Compose

from xsampler.backend import (
    Share,
    as_one_batch,
    draws_of,
    generators,
    op_seeds,
    seeds_global_generators,
    shown,
    unwrapped,
)

from . import random_ops
from .dataset_seed import process, this_thread
from .varied import Workers


def rows_to_load(seeded: bool, collates: bool, users_seed: int | None, share: Share) -> Iterator[tuple[np.ndarray]]:
    """One array for each step: the pickled facts of its draws, or a table.

    The table's first row has the indices. If the user has set a seed, the next has the seeds for the ops. If there is
    a `collate_fn`, the last has the draws' seeds.
    """
    if seeded or share.plan.traits.fields:
        return ((np.frombuffer(pickle.dumps(facts), np.uint8),) for chunk in share.drawn() for facts in chunk.facts())
    if users_seed is None and not collates:
        return ((np.array([batch], dtype=np.int64),) for batch in share.lists())
    # Without seeds of their own, the ops that are called directly would all draw from the user's one.
    masks = [] if users_seed is None else [op_seeds.mask(users_seed)]
    if collates:
        masks.append(0)
    return ((np.array([indices, *(seeds ^ mask for mask in masks)]),) for indices, seeds in share.with_seeds())


class _Stage:
    """A function for `Dataset.map`."""

    def __init__(self, names: list[str]) -> None:
        self._names = names
        self._home = os.getpid()

    def __deepcopy__(self, memo: dict[int, Any]) -> _Stage:
        return self  # MindSpore copies a map's operations for every iterator, and the source may be huge.

    def _note_process(self) -> None:
        process.is_forked_loader = process.is_forked and os.getpid() != self._home

    def _columns(self, value: Any) -> Sequence[Any]:
        if isinstance(value, Mapping):
            if all(name in value for name in self._names):
                return [value[name] for name in self._names]
            raise ValueError(f"A sample has the keys {list(value)}, but column_names is {self._names}. Use its keys.")
        several = isinstance(value, tuple) or (isinstance(value, list) and len(self._names) > 1)
        return value if several else (value,)


class Collate(_Stage):
    """From a list for each column to the batch's arrays. As a stage of its own, it takes what `sent` gives."""

    def __init__(self, names: list[str], collate_fn: Callable[..., Any] | None) -> None:
        super().__init__(names)
        self._collate_fn = collate_fn

    def __call__(self, message: np.ndarray) -> tuple[np.ndarray, ...]:
        self._note_process()
        return self.batch(*pickle.loads(message.data))

    def batch(self, columns: list[list[Any]], first_seed: int, op_seed: int) -> tuple[np.ndarray, ...]:
        def collate() -> Sequence[Any]:
            assert self._collate_fn
            this_thread.next_seed = op_seeds.of_collate(op_seed)
            return self._columns(self._collate_fn(*columns))

        batch = generators.while_collating(first_seed, collate) if self._collate_fn else columns
        if len(batch) != len(self._names):
            raise ValueError(f"There are {len(batch)} columns, but column_names is {self._names}. Name each column.")
        return tuple(map(_stacked, self._names, batch))


def sent(*arguments: Any) -> tuple[np.ndarray]:
    """The arguments of `Collate.batch` as one array, which is all that can pass between two stages."""
    try:
        return (np.frombuffer(pickle.dumps(arguments, pickle.HIGHEST_PROTOCOL), np.uint8),)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise ValueError(
            f"collate_fn runs in a process of its own, and a sample cannot be sent there ({error}). Return arrays "
            "from the source, or pass python_multiprocessing=True to load the samples in that process too."
        ) from error


class Load(_Stage):
    """A function of one of the rows that `rows_to_load` gives.

    Attributes:
        finish: It gets the loaded columns and their seeds. It is `Collate.batch` or `sent`.
    """

    finish: Callable[..., tuple[np.ndarray, ...]]

    def __init__(self, source: Any, names: list[str], transform: Any, collates: bool) -> None:
        super().__init__(names)
        self._source = source
        self._collates = collates
        self._on_first_column = isinstance(transform, (list, tuple))
        self._transforms = [] if transform is None else _flattened(transform) if self._on_first_column else [transform]
        if not all(map(callable, self._transforms)) or any(isinstance(one, type) for one in self._transforms):
            raise TypeError(f"transform must be a function, an op or a list of them, got {shown(transform)}.")
        self._may_draw = [random_ops.is_random(one) or not random_ops.is_op(one) for one in self._transforms]
        self.seeds_global_generators = seeds_global_generators(source) or any(self._may_draw)  # if it gets draws
        self._workers = Workers()

    def __call__(self, row: np.ndarray) -> tuple[np.ndarray, ...]:
        self._note_process()
        if row.ndim == 1:
            facts = pickle.loads(row.tobytes())
            load = functools.partial(self._with_seeds, draws_of(*facts), facts[1], facts[1][0], True)
            self._workers.start(facts[1][0])
            return generators.while_borrowed(load) if self.seeds_global_generators else load()
        indices, *seeds = row.tolist()
        first_seed = seeds.pop()[0] if self._collates else 0
        if seeds:
            self._workers.start(seeds[0][0])
            return self._with_seeds(indices, seeds[0], first_seed, False)
        samples = [self._source[index] for index in indices]
        if self._transforms:
            samples = [self._transformed(sample, None) for sample in samples]
        return self.finish(self._by_column(indices, samples), first_seed, first_seed)

    def _with_seeds(self, indices: list[Any], seeds: list[int], first_seed: int, drawn: bool) -> tuple[np.ndarray, ...]:
        borrows = drawn and self.seeds_global_generators

        def load(index: int, seed: int) -> Any:
            this_thread.next_seed = seed
            sample = self._source[index]
            return self._transformed(sample, seed, borrows) if self._transforms else sample

        try:
            samples = as_one_batch(lambda: [load(index, seed) for index, seed in zip(indices, seeds)])
            return self.finish(self._by_column(indices, samples), first_seed, seeds[0])
        finally:
            this_thread.next_seed = None

    def _transformed(self, sample: Any, seed: int | None, borrows: bool = False) -> Any:
        columns = self._inputs(sample)
        for number, transform in enumerate(self._transforms):
            if seed is not None and self._may_draw[number]:
                seeds, this_thread.next_seed = op_seeds.of_transform(seed, number)
                if borrows:
                    generators.seed_all(seeds)
            if not self._on_first_column:
                return transform(*columns)
            columns = (transform(columns[0]), *columns[1:])
        return columns

    def _by_column(self, indices: Sequence[int], samples: list[Any]) -> list[list[Any]]:
        rows = [sample if type(sample) is tuple else self._columns(sample) for sample in samples]
        if len(set(map(len, rows))) > 1:
            raise ValueError(f"Samples {shown(indices)} differ in their number of columns. Make them agree.")
        return [list(column) for column in zip(*rows)]

    def _inputs(self, sample: Any) -> Sequence[Any]:
        """A transform may rename the columns of a dict, whose values then come in their own order."""
        renamed = isinstance(sample, Mapping) and not all(name in sample for name in self._names)
        return list(sample.values()) if renamed else self._columns(sample)


def _stacked(name: str, column: Any) -> np.ndarray:
    if isinstance(column, list) and not isinstance(column[0], (np.ndarray, np.generic, int, float, str, bytes)):
        column = [_stacked(name, list(one)) if _has_parts(one) else np.asarray(unwrapped(one)) for one in column]
    if isinstance(column, list) and isinstance(column[0], np.ndarray):
        shapes = {getattr(value, "shape", ()) for value in column}
        if len(shapes) > 1:
            raise ValueError(
                f"Column {name!r} has the shapes {shown(sorted(shapes))} in one batch, which cannot be stacked. "
                "Resize in transform, or pad in collate_fn, which can also give each shape a column of its own."
            )
    return np.asarray(unwrapped(column))


def _has_parts(value: Any) -> bool:
    """Whether a sample's column is itself a list to stack, such as several crops."""
    return isinstance(value, (list, tuple)) and len(value) > 0


def _flattened(ops: Sequence[Any]) -> list[Any]:
    return [inner for op in ops for inner in (_flattened(op.transforms) if isinstance(op, Compose) else [op])]
