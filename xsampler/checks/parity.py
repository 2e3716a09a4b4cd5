"""Running a plan through both real frameworks."""

from __future__ import annotations

import contextlib
import itertools
import multiprocessing
from collections.abc import Mapping
from typing import Any, Callable, Iterable, Iterator, NamedTuple

import numpy as np

from ..data.seeded import seeds_global_generators, takes_draws
from ..data.values import digest_of
from ..inputs.arguments import choice, flag, integer, unwrapped
from ..inputs.draw import Draw
from ..inputs.limits import MAX_CHECKED_SAMPLES, MAX_EPOCH, MAX_SAMPLES
from ..plans.base import Plan, checked_plan
from ..stream.world import checked_world
from ..system import generators
from .comparison import Comparison, Difference

ROUTES = ("batched_dataset", "sampler", "batch_sampler")
_NAMES = ("PyTorch", "MindSpore")
_OTHER_VALUES = "the indices are the same but the loaded values are not. If the dataset is random, wrap it in Seeded"
_OWN_COLUMNS = "Return each part as a column of its own, or stack the parts in the dataset"


def check_parity(
    plan: Plan,
    world_size: int,
    *,
    epochs: int = 2,
    tail: str = "pad",
    echo: int = 1,
    merge: int = 1,
    split: int = 1,
    route: str = "batched_dataset",
    max_steps: int | None = None,
    raises: bool = True,
    dataset: Any = None,
    collate_fn: Callable[..., Any] | None = None,
) -> Comparison:
    """Compare what a real `DataLoader` and a real `GeneratorDataset` deliver, on every rank, in this one process.

    Args:
        plan: The plan to run through both frameworks.
        world_size: The number of ranks to try.
        epochs: The number of epochs to compare.
        tail: As in `Stream`.
        echo: As in `Stream`.
        merge: As in `Stream`.
        split: As in `Stream`.
        route: How MindSpore loads the data: "batched_dataset", "sampler" or "batch_sampler".
        max_steps: Compare only this many steps of each rank in each epoch.
        raises: Whether a difference raises an AssertionError that gives its epoch, rank, step and indices. Otherwise it
            is in the returned report.
        dataset: With a dataset, the loaded values are compared too. A `Seeded` or `Augmented` dataset gets its seeds.
        collate_fn: For samples that cannot be stacked. It gets one list for each column, and returns the batch's
            columns. It needs the route "batched_dataset".
    """
    plan, world_size = checked_plan(plan), checked_world(0, world_size).size
    epochs, route, raises = (
        integer("epochs", epochs, 1, MAX_EPOCH),
        choice("route", route, ROUTES),
        flag("raises", raises),
    )
    limit = None if max_steps is None else integer("max_steps", max_steps, 1, MAX_SAMPLES)
    if min(len(plan), (limit or len(plan)) * world_size) * (plan.batch_size or 1) > MAX_CHECKED_SAMPLES:
        raise ValueError(f"An epoch is past the {MAX_CHECKED_SAMPLES:,} samples that a check reads. Pass max_steps.")
    if collate_fn and route != "batched_dataset":
        raise ValueError(f'route={route!r} takes no collate_fn here. Pass route="batched_dataset".')
    options = {"tail": tail, "echo": echo, "merge": merge, "split": split, "seeded": takes_draws(dataset)}
    agreed = 0
    found: list[Difference] = []
    with _leaving_no_trace():
        source = _Numbered(plan, dataset, collate_fn)
        for epoch, rank in ((epoch, rank) for epoch in range(epochs) for rank in range(world_size)):
            if found and not rank:
                break
            left, right = (
                list(map(_summary, itertools.islice(load(source, rank, world_size, epoch, options, route), limit)))
                for load in (_through_torch, _through_mindspore)
            )
            for step, pair in enumerate(itertools.zip_longest(left, right)):
                cause = _cause(*pair)
                if cause:
                    one, other = (batch and batch.indices for batch in pair)
                    found.append(Difference(epoch, rank, step, one, other, cause))
                    break
                agreed += 1
    difference = min(found, key=lambda where: (where.step, where.rank), default=None)
    notes = (f"Only the first {limit} steps of each rank's epochs were compared.",) * bool(limit) + source.notes
    comparison = Comparison(_NAMES, agreed, difference, notes)
    if raises and not comparison:
        raise AssertionError(str(comparison))
    return comparison


@contextlib.contextmanager
def _leaving_no_trace() -> Iterator[None]:
    """torch's loader draws from torch's generator, and MindSpore's workers set the start method to "fork"."""
    method = multiprocessing.get_start_method(allow_none=True)
    states = [(generator, generator.get_state()) for generator in generators.with_states().values()]
    try:
        yield
    finally:
        for generator, state in states:
            generator.set_state(state)
        multiprocessing.set_start_method(method, force=True)


class _Numbered:
    """A dataset whose sample `i` is `i`, followed by the columns of the user's sample."""

    def __init__(self, plan: Plan, dataset: Any, collate_fn: Callable[..., Any] | None) -> None:
        self.plan, self._dataset, self._collate_fn = plan, dataset, collate_fn
        self.seeds_global_generators = seeds_global_generators(dataset)
        sample = () if dataset is None else dataset[Draw(0, 0)]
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
        if self._collate_fn:
            return (number, *map(_array, _columns(sample)))
        columns = sample if isinstance(sample, list) else _columns(sample)
        return (number, *(_stackable(place, value) for place, value in enumerate(columns)))

    def collate(self, indices: list[Any], *columns: list[Any]) -> tuple[Any, ...]:
        assert self._collate_fn
        return (np.array(indices), *map(_array, _columns(self._collate_fn(*columns))))

    @property
    def collates(self) -> bool:
        return self._collate_fn is not None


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


def _summary(row: Any) -> _Batch:
    indices, *columns = map(unwrapped, row)
    return _Batch(indices.tolist(), list(map(_layout, columns)), list(map(digest_of, columns)))


def _layout(column: Any) -> str:
    if isinstance(column, list):
        return f"a list of {len(column)} batches"
    return f"one array of shape {column.shape}"


def _cause(one: _Batch | None, other: _Batch | None) -> str | None:
    if one is None or other is None or one.indices != other.indices:
        return "the loaders gave other samples"
    for place, (left, right) in enumerate(zip(one.layouts, other.layouts)):
        if left != right:
            return f"column {place} has another layout. PyTorch gives {left}, and MindSpore {right}. {_OWN_COLUMNS}"
    return None if one == other else _OTHER_VALUES


def _through_torch(
    source: _Numbered, rank: int, world_size: int, epoch: int, options: dict[str, Any], route: str
) -> Iterable[Any]:
    import xsampler_torch as xt

    # isort: split
    from torch.utils.data import default_collate

    source.plan.forget_epoch()
    sampler = xt.BatchSampler(source.plan, rank=rank, world_size=world_size, **options)
    sampler.set_epoch(epoch)

    def stacked(column: tuple[Any, ...]) -> Any:
        is_text = np.asarray(column[0]).dtype.kind in "US"  # torch takes no array of text, and leaves text as it is.
        if is_text:
            return list(map(stacked, zip(*column))) if isinstance(column[0], list) else np.array(column)
        return default_collate(list(column))

    def collate(rows: list[tuple[Any, ...]]) -> Any:
        if source.collates:
            return source.collate(*map(list, zip(*rows)))
        return [stacked(column) for column in zip(*rows)]

    return xt.DataLoader(source, batch_sampler=sampler, collate_fn=collate)


def _through_mindspore(
    source: _Numbered, rank: int, world_size: int, epoch: int, options: dict[str, Any], route: str
) -> Iterable[Any]:
    import xsampler_mindspore as xm  # Import it first, because its ImportError says what to install.

    # isort: split
    from mindspore.dataset import GeneratorDataset

    source.plan.forget_epoch()
    kind = xm.Sampler if route == "sampler" else xm.BatchSampler
    sampler = kind(source.plan, num_shards=world_size, shard_id=rank, **options)
    sampler.set_epoch(epoch)
    if not sampler.steps_per_epoch:  # MindSpore cannot run an empty epoch.
        return []
    if isinstance(sampler, xm.Sampler):
        dataset = GeneratorDataset(source, source.names, sampler=sampler).batch(sampler.batch_size)
    elif route == "batch_sampler":
        dataset = GeneratorDataset(source, source.names, batch_sampler=sampler)
    else:
        dataset = xm.batched_dataset(
            source, source.names, sampler, collate_fn=source.collate if source.collates else None
        )
    rows: Iterable[Any] = dataset.create_tuple_iterator(num_epochs=1, output_numpy=True)
    return rows
