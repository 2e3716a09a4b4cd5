"""From a batch's indices to its samples: loading and transforming."""

from __future__ import annotations

import functools
import pickle
from collections.abc import Mapping
from typing import Any, Iterator, Sequence

import numpy as np
from mindspore.dataset.transforms import Compose

from xsampler.backend import Share, as_one_batch, draws_of, generators, op_seeds, seeds_global_generators, shown

from . import random_ops
from .collate import Collate, Loaded, Stage
from .dataset_seed import this_thread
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


class Load(Stage):
    """A function of one of the rows that `rows_to_load` gives."""

    def __init__(self, source: Any, names: list[str], transform: Any, collate: Collate) -> None:
        super().__init__(names)
        self._source = source
        self._collate = collate
        self._on_first_column = isinstance(transform, (list, tuple))
        self._transforms = [] if transform is None else _flattened(transform) if self._on_first_column else [transform]
        if not all(map(callable, self._transforms)) or any(isinstance(one, type) for one in self._transforms):
            raise TypeError(f"transform must be a function, an op or a list of them, got {shown(transform)}.")
        self._may_draw = [random_ops.is_random(one) or not random_ops.is_op(one) for one in self._transforms]
        self.seeds_global_generators = seeds_global_generators(source) or any(self._may_draw)  # if it gets draws
        self._workers = Workers()

    def __call__(self, row: np.ndarray) -> tuple[np.ndarray, ...]:
        self._note_process()
        return self._collate.hand_on(self.samples(row))

    def samples(self, row: np.ndarray) -> Loaded:
        if row.ndim == 1:
            facts = pickle.loads(row.tobytes())
            load = functools.partial(self._with_seeds, draws_of(*facts), facts[1], facts[1][0], True)
            self._workers.start(facts[1][0])
            return generators.while_borrowed(load) if self.seeds_global_generators else load()
        indices, *seeds = row.tolist()
        first_seed = seeds.pop()[0] if self._collate.collate_fn else 0
        if seeds:
            self._workers.start(seeds[0][0])
            return self._with_seeds(indices, seeds[0], first_seed, False)
        samples = [self._source[index] for index in indices]
        if self._transforms:
            samples = [self._transformed(sample, None) for sample in samples]
        return Loaded(self._by_column(indices, samples), first_seed, first_seed)

    def _with_seeds(self, indices: list[Any], seeds: list[int], first_seed: int, drawn: bool) -> Loaded:
        borrows = drawn and self.seeds_global_generators

        def load(index: int, seed: int) -> Any:
            this_thread.next_seed = seed
            sample = self._source[index]
            return self._transformed(sample, seed, borrows) if self._transforms else sample

        try:
            samples = as_one_batch(lambda: [load(index, seed) for index, seed in zip(indices, seeds)])
            return Loaded(self._by_column(indices, samples), first_seed, seeds[0])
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


def _flattened(ops: Sequence[Any]) -> list[Any]:
    return [inner for op in ops for inner in (_flattened(op.transforms) if isinstance(op, Compose) else [op])]
