"""The dataset that `check_parity` loads through both frameworks, and comparing what comes out."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any, Callable, Iterable, NamedTuple

import numpy as np

from ..arguments import unwrapped
from ..datasets.seeded import seeds_global_generators
from ..datasets.values import digest_of
from ..draw import Draw
from ..plans.base import Plan
from .comparison import Difference

_OTHER_VALUES = (
    "the indices are the same but the loaded values are not. If the dataset is random, wrap it in Seeded. If it calls "
    "several of MindSpore's ops, import xsampler_mindspore in the PyTorch job too"
)
_OWN_COLUMNS = "Return each part as a column of its own, or stack the parts in the dataset"


class Numbered:
    """A dataset whose sample `i` is `i`, followed by the columns of the user's sample."""

    def __init__(self, plan: Plan, dataset: Any, collate_fn: Callable[..., Any] | None) -> None:
        self.plan, self._dataset, self.collate_fn = plan, dataset, collate_fn
        self.seeds_global_generators = seeds_global_generators(dataset)
        sample = () if dataset is None else dataset[plan.batch(0, 0)[0] if plan.traits.fields else Draw(0, 0)]
        first = self._row(0, sample)
        columns = self.collate(*([value] for value in first)) if collate_fn else first
        self.names = [f"column_{number}" for number in range(len(columns))]
        self.notes: tuple[str, ...] = ()
        if isinstance(sample, list) and not collate_fn:
            self.notes = (
                f"A sample is a list. PyTorch makes {len(sample)} columns of it, so name as many in MindSpore.",
            )

    def __len__(self) -> int:
        return len(self._dataset) if hasattr(self._dataset, "__len__") else self.plan.dataset_size

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        return self._row(index, () if self._dataset is None else self._dataset[index])

    def _row(self, index: int, sample: Any) -> tuple[Any, ...]:
        """Without a `collate_fn`, a list inside a sample stays a list, for each framework to batch in its own way."""
        number = np.array(index, dtype=np.int64)
        if self.collate_fn:
            return (number, *map(_array, _columns(sample)))
        columns = sample if isinstance(sample, list) else _columns(sample)
        return (number, *(_stackable(place, value) for place, value in enumerate(columns)))

    def collate(self, indices: list[Any], *columns: list[Any]) -> tuple[Any, ...]:
        assert self.collate_fn
        return (np.array(indices), *map(_array, _columns(self.collate_fn(*columns))))


def _columns(sample: Any) -> Iterable[Any]:
    return sample.values() if isinstance(sample, Mapping) else sample if isinstance(sample, tuple) else [sample]


def _array(value: Any) -> np.ndarray:
    return np.array(unwrapped(value))


def _stackable(place: int, value: Any) -> Any:
    parts = [_stackable(place, part) for part in value] if isinstance(value, (list, tuple)) else None
    if isinstance(value, Mapping) or len({np.shape(part) for part in parts or ()}) > 1:
        raise ValueError(
            f"Column {place} of a sample holds a dict, or arrays of several shapes. PyTorch keeps that layout and "
            f"batches each part, but MindSpore needs one array. {_OWN_COLUMNS}."
        )
    return _array(value) if parts is None else parts


class _Batch(NamedTuple):
    indices: list[int]
    layouts: list[str]
    digests: list[str]


def summaries(rows: Iterable[Any], limit: int | None) -> list[_Batch]:
    return [
        _Batch(indices.tolist(), list(map(_layout, columns)), list(map(digest_of, columns)))
        for indices, *columns in (map(unwrapped, row) for row in itertools.islice(rows, limit))
    ]


def first_difference(left: list[_Batch], right: list[_Batch], epoch: int, rank: int) -> Difference | None:
    for step, (one, other) in enumerate(itertools.zip_longest(left, right)):
        if one != other:
            return Difference(epoch, rank, step, one and one.indices, other and other.indices, _cause(one, other))
    return None


def _layout(column: Any) -> str:
    if isinstance(column, list):
        return f"a list of {len(column)} batches"
    return f"one array of shape {column.shape}"


def _cause(one: _Batch | None, other: _Batch | None) -> str:
    if one is None or other is None or one.indices != other.indices:
        return "the loaders gave other samples"
    for place, (left, right) in enumerate(zip(one.layouts, other.layouts)):
        if left != right:
            return f"column {place} has another layout. PyTorch gives {left}, and MindSpore {right}. {_OWN_COLUMNS}"
    return _OTHER_VALUES
