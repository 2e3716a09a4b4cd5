"""Running a plan through both real frameworks."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any, Callable, Iterable

import numpy as np

from ..data.seeded import seeds_global_generators, takes_draws
from ..data.values import digest_of
from ..inputs.arguments import choice, flag, integer, unwrapped
from ..inputs.draw import Draw
from ..inputs.limits import MAX_CHECKED_SAMPLES, MAX_EPOCH, MAX_SAMPLES
from ..plans.base import Plan, checked_plan
from ..stream.world import checked_world
from .comparison import Comparison, Difference

ROUTES = ("batched_dataset", "sampler", "batch_sampler")
_NAMES = ("PyTorch", "MindSpore")
_OTHER_VALUES = "the indices are the same but the loaded values are not. If the dataset is random, wrap it in Seeded"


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
    source = _Numbered(plan, dataset, collate_fn)
    if collate_fn and route != "batched_dataset":
        raise ValueError(f'route={route!r} takes no collate_fn here. Pass route="batched_dataset".')
    options = {"tail": tail, "echo": echo, "merge": merge, "split": split, "seeded": takes_draws(dataset)}
    agreed, difference = 0, None
    for epoch in range(epochs):
        found = []
        for rank in range(world_size):
            left, right = (
                [
                    _summary(row)
                    for row in itertools.islice(load(source, rank, world_size, epoch, options, route), limit)
                ]
                for load in (_through_torch, _through_mindspore)
            )
            for step, pair in enumerate(itertools.zip_longest(left, right)):
                if pair[0] != pair[1]:
                    one, other = (batch and batch[0] for batch in pair)
                    cause = _OTHER_VALUES if one == other else "the loaders gave other samples"
                    found.append(Difference(epoch, rank, step, one, other, cause))
                    break
                agreed += 1
        if found:
            difference = min(found, key=lambda where: (where.step, where.rank))
            break
    notes = (f"Only the first {limit} steps of each rank's epochs were compared.",) if limit else ()
    comparison = Comparison(_NAMES, agreed, difference, notes)
    if raises and not comparison:
        raise AssertionError(str(comparison))
    return comparison


class _Numbered:
    """A dataset whose sample `i` is `i`, followed by the columns of the user's sample."""

    def __init__(self, plan: Plan, dataset: Any, collate_fn: Callable[..., Any] | None) -> None:
        self.plan, self._dataset, self._collate_fn = plan, dataset, collate_fn
        self.seeds_global_generators = seeds_global_generators(dataset)
        first = self[Draw(0, 0)]
        columns = self.collate(*([value] for value in first)) if collate_fn else first
        self.names = [f"column_{number}" for number in range(len(columns))]

    def __len__(self) -> int:
        return len(self._dataset) if hasattr(self._dataset, "__len__") else self.plan.dataset_size

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        return (np.array(index, dtype=np.int64), *(() if self._dataset is None else _columns(self._dataset[index])))

    def collate(self, indices: list[Any], *columns: list[Any]) -> tuple[Any, ...]:
        assert self._collate_fn
        return (np.array(indices), *_columns(self._collate_fn(*columns)))

    @property
    def collates(self) -> bool:
        return self._collate_fn is not None


def _columns(sample: Any) -> list[Any]:
    values = sample.values() if isinstance(sample, Mapping) else sample if isinstance(sample, tuple) else [sample]
    return [np.array(unwrapped(value)) for value in values]


def _summary(row: Any) -> tuple[list[int], list[str]]:
    indices, *columns = (np.asarray(unwrapped(column)) for column in row)
    return indices.tolist(), list(map(digest_of, columns))


def _through_torch(
    source: _Numbered, rank: int, world_size: int, epoch: int, options: dict[str, Any], route: str
) -> Iterable[Any]:
    import xsampler_torch as xt

    # isort: split
    from torch.utils.data import default_collate

    source.plan.forget_epoch()
    sampler = xt.BatchSampler(source.plan, rank=rank, world_size=world_size, **options)
    sampler.set_epoch(epoch)

    def collate(rows: list[tuple[np.ndarray, ...]]) -> Any:
        if source.collates:
            return source.collate(*map(list, zip(*rows)))
        return default_collate(
            [[value.tolist() if value.dtype.kind in "US" else value for value in row] for row in rows]
        )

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
