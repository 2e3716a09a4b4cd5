from __future__ import annotations

from typing import Any, Iterable, Iterator, Mapping

import torch.utils.data

from xsampler import Plan
from xsampler.backend import BaseStream, World, agreement, flag, given_world

from . import internals, ranks, trainer_internals
from .feed import BatchFeed, IndexFeed, Indices
from .mmengine_runner import following_runner


class _InTorch(BaseStream):
    _feed = BatchFeed
    _last_count = -1, 0  # what a trainer's loader last gave as its count of passes, and the count of moves then

    def __init__(
        self,
        plan: Plan,
        *,
        rank: int | None = None,
        world_size: int | None = None,
        group: Any = None,
        tail: str = "even",
        echo: int = 1,
        merge: int = 1,
        split: int = 1,
        seeded: bool = False,
        batches_per_update: int | Mapping[int, int] | None = None,
        reblend: bool = False,
        adapt: bool = False,
        banned: Iterable[int] = (),
    ) -> None:
        self._group = ranks.group_of(group)
        internals.check_frames()
        world = given_world(rank, world_size, ("rank", "world_size"))
        options = tail, echo, merge, split, seeded, batches_per_update, reblend
        BaseStream.__init__(self, plan, world, *options, feed=self._feed, banned=banned, adapt=adapt)

    @property
    def group(self) -> Any:
        """The data-parallel process group, or None for the default group."""
        return self._group

    def check_ranks(self, *, all_processes: bool = False) -> None:
        """Raise unless the group's processes have the same plan and position, and different ranks. All must call it.

        With `all_processes=True`, it compares every process of the job, and several may have the same rank. That finds
        processes which share a model but have different seeds.
        """
        group = None if flag("all_processes", all_processes) else self._group
        gather = (lambda summary: ranks.gather(summary, group)) if ranks.has_process_group() else None
        agreement.check_agreement(self, gather, "torch.distributed.init_process_group()", copies=all_processes)

    def set_epoch(self, epoch: int) -> None:
        """Move to the start of an epoch. Every pass then reads it. In the current epoch, the place is kept."""
        if trainer_internals.wrapper_sets_epoch():
            count, moves = self._last_count
            if moves == self.feed.moves and epoch != count:
                self.feed.count_pass(at_least=epoch if epoch > count + 1 else 0)
            self._last_count = epoch, self.feed.moves
            return
        with following_runner(self, epoch):
            super().set_epoch(epoch)
        trainer_internals.refuse_skipped_epoch(self)

    def find_world(self) -> World:
        return ranks.find_world(self._group)


# torch's `__init__` is skipped on purpose. With a `batch_size` or `drop_last` attribute, Lightning would rebuild this
# object with a sampler of its own, and Accelerate's `gather_for_metrics` would drop samples.
class BatchSampler(_InTorch, torch.utils.data.BatchSampler):
    """This rank's batches of a plan, for `DataLoader(dataset, batch_sampler=...)`.

    `xsampler.Stream` describes the methods, and the options that are not listed here.

    Args:
        rank: This process's number, from 0. Pass it with `world_size`, or leave both out. They are then looked up at
            each use: in `group`, else in the default process group, else in the launcher's environment variables.
        world_size: The number of ranks that share the data.
        group: The data-parallel process group, if that is not the default group. A `DeviceMesh` of one
            dimension works too, such as `mesh["dp"]`.
    """

    @property
    def sampler(self) -> BatchSampler:  # type: ignore[override]
        """This object itself, because Lightning and Accelerate call `set_epoch` only on `batch_sampler.sampler`."""
        return self

    def __len__(self) -> int:
        return self.steps_per_epoch

    def __iter__(self) -> Iterator[list[int]]:
        # The dataset would get whole lists, and an array would accept them silently.
        if internals.batching(self) is not None:
            raise ValueError("A BatchSampler was passed as sampler. Write DataLoader(dataset, batch_sampler=sampler).")
        return BatchFeed(self).iterate()


class Sampler(_InTorch, torch.utils.data.Sampler):  # type: ignore[type-arg]
    """This rank's indices one by one, for `DataLoader(dataset, sampler=..., batch_size=sampler.batch_size)`.

    It takes the place of `DistributedSampler`, so `len()` counts samples. The plan must have one batch size. The
    arguments are those of `BatchSampler`.
    """

    _feed = IndexFeed

    @property
    def batch_size(self) -> int:
        """What to pass to the DataLoader."""
        return self.feed.step_size()

    def __len__(self) -> int:
        whole = self.share().at(self.feed.position.epoch_start())
        return whole.length and (whole.length - 1) * self.batch_size + len(whole.indices(whole.length - 1))

    def __iter__(self) -> Iterator[int]:
        feed, batching = IndexFeed(self), internals.batching(self)
        if hasattr(batching, "batch_size"):
            feed.check_batching(batching.batch_size, batching.drop_last)
        return Indices(feed.iterate())
