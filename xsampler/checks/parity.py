"""Running a plan through both real frameworks."""

from __future__ import annotations

import itertools
from typing import Any, Iterable, Iterator

import numpy as np

from ..inputs.arguments import choice, flag, integer
from ..inputs.limits import MAX_CHECKED_SAMPLES, MAX_EPOCH, MAX_SAMPLES
from ..plans.base import Plan, checked_plan
from ..stream.world import checked_world
from .comparison import Comparison, Difference

ROUTES = ("batched_dataset", "sampler", "batch_sampler")
_NAMES = ("PyTorch", "MindSpore")


def check_parity(
    plan: Plan,
    world_size: int,
    *,
    epochs: int = 2,
    tail: str = "pad",
    echo: int = 1,
    merge: int = 1,
    route: str = "batched_dataset",
    max_steps: int | None = None,
    raises: bool = True,
) -> Comparison:
    """Compare what a real `DataLoader` and a real `GeneratorDataset` deliver, on every rank, in this one process.

    A difference is an AssertionError that gives its epoch, rank, step and indices; with `raises=False` it is in the
    returned report instead. `route` is MindSpore's: "batched_dataset", "sampler" or "batch_sampler". `max_steps`
    compares only that many of each rank's steps an epoch.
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
    options = {"tail": tail, "echo": echo, "merge": merge}
    agreed, difference = 0, None
    for epoch in range(epochs):
        found = []
        for rank in range(world_size):
            left, right = (
                list(itertools.islice(load(plan, rank, world_size, epoch, options, route), limit))
                for load in (_through_torch, _through_mindspore)
            )
            for step, pair in enumerate(itertools.zip_longest(left, right)):
                if not np.array_equal(*pair):
                    one, other = (None if batch is None else batch.tolist() for batch in pair)
                    found.append(Difference(epoch, rank, step, one, other, "the loaders gave other samples"))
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


class _OwnIndices:
    """A dataset whose sample `i` is `i`."""

    def __init__(self, size: int) -> None:
        self._size = size

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, index: int) -> np.ndarray:
        return np.array(index, dtype=np.int64)


def _through_torch(
    plan: Plan, rank: int, world_size: int, epoch: int, options: dict[str, Any], route: str
) -> Iterator[np.ndarray]:
    import xsampler_torch as xt

    plan.forget_epoch()
    sampler = xt.BatchSampler(plan, rank=rank, world_size=world_size, **options)
    sampler.set_epoch(epoch)
    return (batch.numpy() for batch in xt.DataLoader(_OwnIndices(plan.dataset_size), batch_sampler=sampler))


def _through_mindspore(
    plan: Plan, rank: int, world_size: int, epoch: int, options: dict[str, Any], route: str
) -> Iterable[np.ndarray]:
    import xsampler_mindspore as xm  # First, since its error has the install command.

    # isort: split
    from mindspore.dataset import GeneratorDataset

    plan.forget_epoch()
    kind = xm.Sampler if route == "sampler" else xm.BatchSampler
    sampler, source = kind(plan, num_shards=world_size, shard_id=rank, **options), _OwnIndices(plan.dataset_size)
    sampler.set_epoch(epoch)
    if not sampler.steps_per_epoch:  # MindSpore cannot run an empty epoch.
        return []
    if isinstance(sampler, xm.Sampler):
        dataset = GeneratorDataset(source, ["index"], sampler=sampler).batch(sampler.batch_size)
    elif route == "batch_sampler":
        dataset = GeneratorDataset(source, ["index"], batch_sampler=sampler)
    else:
        dataset = xm.batched_dataset(source, ["index"], sampler)
    return (row[0] for row in dataset.create_tuple_iterator(num_epochs=1, output_numpy=True))
