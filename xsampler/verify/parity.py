"""Running a plan through both real frameworks."""

from __future__ import annotations

import contextlib
import multiprocessing
import sys
from typing import Any, Callable, ContextManager, Iterable, Iterator, Mapping

import numpy as np

from ..arguments import MAX_CHECKED_SAMPLES, MAX_EPOCH, MAX_SAMPLES, choice, flag, integer
from ..datasets import generators
from ..datasets.seeded import needs_draws
from ..plans.base import Plan, checked_plan
from ..stream.ranks import checked_world
from .comparison import Comparison, Difference
from .loaded import Numbered, first_difference, summaries

ROUTES = ("batched_dataset", "sampler", "batch_sampler")
_NAMES = ("PyTorch", "MindSpore")


def check_parity(
    plan: Plan,
    world_size: int,
    *,
    epochs: int = 2,
    tail: str = "even",
    echo: int = 1,
    merge: int = 1,
    split: int = 1,
    batches_per_update: int | Mapping[int, int] | None = None,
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
        batches_per_update: As in `Stream`.
        route: How MindSpore loads the data: "batched_dataset", "sampler" or "batch_sampler".
        max_steps: Compare only this many steps of each rank in each epoch.
        raises: Whether a difference raises an AssertionError that gives its epoch, rank, step and indices. Otherwise it
            is in the returned report.
        dataset: With a dataset, the loaded values are compared too. A `Seeded` or `Augmented` dataset gets its seeds.
        collate_fn: For samples that cannot be stacked. It gets one list for each column, and returns the batch's
            columns. It needs the route "batched_dataset".
    """
    plan, world_size = checked_plan(plan), checked_world(0, world_size).size
    epochs = integer("epochs", epochs, 1, MAX_EPOCH)
    route, raises = choice("route", route, ROUTES), flag("raises", raises)
    limit = None if max_steps is None else integer("max_steps", max_steps, 1, MAX_SAMPLES)
    if min(len(plan), (limit or len(plan)) * world_size) * (plan.batch_size or 1) > MAX_CHECKED_SAMPLES:
        raise ValueError(f"An epoch is past the {MAX_CHECKED_SAMPLES:,} samples that a check reads. Pass max_steps.")
    if collate_fn and route != "batched_dataset":
        raise ValueError(f'route={route!r} takes no collate_fn here. Pass route="batched_dataset".')
    options = {"tail": tail, "echo": echo, "merge": merge, "split": split, "seeded": needs_draws(dataset)}
    options["batches_per_update"] = batches_per_update
    agreed = 0
    found: list[Difference] = []
    with _leaving_no_trace():
        source = Numbered(plan, dataset, collate_fn)
        with _mindspore_backend() as hooked:
            for epoch in range(epochs):
                for rank in range(world_size):
                    place = source, rank, world_size, epoch, options
                    left = summaries(_through_torch(*place), limit)
                    with hooked():
                        right = summaries(_through_mindspore(*place, route), limit)
                    where = first_difference(left, right, epoch, rank)
                    agreed += where.step if where else len(left)
                    found += [where] if where else []
                if found:
                    break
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
    restore = generators.saved(generators.with_states().values())
    try:
        yield
    finally:
        restore()
        multiprocessing.set_start_method(method, force=True)


@contextlib.contextmanager
def _mindspore_backend() -> Iterator[Callable[[], ContextManager[None]]]:
    """Gives a context in which the backend's hooks are in place.

    They change how MindSpore's ops draw inside `Seeded`. So a program that has not imported the backend must not have
    them on the PyTorch side, or afterwards.
    """
    if sys.modules.get("xsampler_mindspore"):
        yield contextlib.nullcontext
        return
    from xsampler_mindspore import hooks

    @contextlib.contextmanager
    def hooked() -> Iterator[None]:
        hooks.install()
        yield
        hooks.uninstall()

    try:
        hooks.uninstall()
        yield hooked
    finally:
        hooks.uninstall()
        for name in [name for name in sys.modules if name.partition(".")[0] == "xsampler_mindspore"]:
            del sys.modules[name]  # The program's own import must install the hooks again.


def _through_torch(source: Numbered, rank: int, world_size: int, epoch: int, options: dict[str, Any]) -> Iterable[Any]:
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
        if source.collate_fn:
            return source.collate(*map(list, zip(*rows)))
        return [stacked(column) for column in zip(*rows)]

    return xt.DataLoader(source, batch_sampler=sampler, collate_fn=collate)


def _through_mindspore(
    source: Numbered, rank: int, world_size: int, epoch: int, options: dict[str, Any], route: str
) -> Iterable[Any]:
    from mindspore.dataset import GeneratorDataset

    import xsampler_mindspore as xm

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
        collate = source.collate if source.collate_fn else None
        dataset = xm.batched_dataset(source, source.names, sampler, collate_fn=collate, python_multiprocessing=False)
    rows: Iterable[Any] = dataset.create_tuple_iterator(num_epochs=1, output_numpy=True)
    return rows
