from __future__ import annotations

from typing import Any, Iterator, Mapping

import torch.utils.data

from xsampler.backend import (
    BaseStream,
    Plan,
    Requests,
    State,
    World,
    check_agreement,
    check_even_start,
    check_in_order,
    check_readers,
    flag,
    given_world,
    warn,
)

from . import internals, ranks, trainer_internals
from .regrouping import check_keeps_batches


class _InTorch(BaseStream):
    _moves_by_wrapper = 0  # the bookmark's count of moves when a trainer's loader last set the epoch

    def __init__(
        self,
        plan: Plan,
        *,
        rank: int | None = None,
        world_size: int | None = None,
        group: Any = None,
        tail: str = "pad",
        echo: int = 1,
        merge: int = 1,
        split: int = 1,
        seeded: bool = False,
        batches_per_update: int | Mapping[int, int] | None = None,
        reblend: bool = False,
    ) -> None:
        self._group = ranks.group_of(group)
        internals.check_frames()
        world = given_world(rank, world_size, ("rank", "world_size"))
        BaseStream.__init__(self, plan, world, tail, echo, merge, split, seeded, batches_per_update, reblend)

    def check_ranks(self, *, all_processes: bool = False) -> None:
        """Raise unless the group's processes have the same plan and position, and different ranks. All must call it.

        With `all_processes=True`, it compares every process of the job, and several may have the same rank. That finds
        processes which share a model but have different seeds.
        """
        group = None if flag("all_processes", all_processes) else self._group
        gather = (lambda summary: ranks.gather(summary, group)) if ranks.has_process_group() else None
        check_agreement(self, gather, "torch.distributed.init_process_group()", copies=all_processes)

    def set_epoch(self, epoch: int) -> None:
        """Move to the start of an epoch. If it is the current epoch, a restored position inside it is kept."""
        by_wrapper = trainer_internals.wrapper_sets_epoch()
        if by_wrapper and epoch != self.epoch and self.bookmark.moves != self._moves_by_wrapper:
            warn(
                f"The sampler was at epoch {self.epoch}, but the loader moves it to its own count, epoch {epoch}. With "
                "Accelerate, call set_epoch on what prepare_data_loader returned. With Fabric, do not pass this "
                "loader to setup_dataloaders, and move each batch with fabric.to_device."
            )
        super().set_epoch(epoch)
        if by_wrapper:
            self._moves_by_wrapper = self.bookmark.moves

    def find_world(self) -> World:
        return ranks.find_world(self._group)

    def is_loader(self, thing: object) -> bool:
        return internals.is_loader(thing)

    def feeds(self, loader: Any) -> bool:
        return internals.is_built_on(internals.parts_of(loader).batch_sampler, self)

    def check_loader(self, loader: Any) -> None:
        dataset, own, in_order, *_ = internals.parts_of(loader)
        another = isinstance(own, _InTorch) or internals.is_stock_batch_sampler(own)
        if another and not self.feeds(loader) and not isinstance(dataset, torch.utils.data.IterableDataset):
            how = "batch_sampler=sampler" if isinstance(self, BatchSampler) else "sampler.batch_size, sampler=sampler"
            raise ValueError(f"The loader does not use this sampler. Write DataLoader(data, {how}).")
        check_in_order(in_order)
        reader = internals.reader_of(own, self) if self.gives_indices else None
        if reader is not None and not internals.is_stock_batch_sampler(reader):
            check_keeps_batches(reader, self, dataset)

    def _read_ahead(self) -> int:
        """Check whoever is starting a pass, and return how many batches it will ask for in advance."""
        if self.world_size > 1:
            trainer_internals.refuse_second_sharding(self)
            trainer_internals.warn_of_trimmed_metrics(self)
        loader = internals.opening_loader(self)
        if loader is None:
            return 0
        self.check_dataset(loader.dataset)
        if loader.workers > 1:
            check_readers(self.share(), loader.workers)
        return loader.read_ahead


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
        return _Iterator(self, self._read_ahead())


class Sampler(_InTorch, torch.utils.data.Sampler):  # type: ignore[type-arg]
    """This rank's indices one by one, for `DataLoader(dataset, sampler=..., batch_size=sampler.batch_size)`.

    It takes the place of `DistributedSampler`, so `len()` counts samples. The plan must have one batch size. The
    arguments are those of `BatchSampler`.
    """

    gives_indices = True

    @property
    def batch_size(self) -> int:
        """What to pass to the DataLoader."""
        return self.step_size()

    def __len__(self) -> int:
        whole = self.share().at(self.bookmark.position.epoch_start())
        return whole.length and (whole.length - 1) * self.batch_size + len(whole.indices(whole.length - 1))

    def __iter__(self) -> Iterator[int]:
        batching = internals.batching(self)
        if hasattr(batching, "batch_size"):
            self.check_batching(batching.batch_size, batching.drop_last)
        return _Indices(_Iterator(self, self._read_ahead()))


class _Iterator(Requests):
    """An iterator with the state that torchdata's StatefulDataLoader saves.

    If the sampler held that state, the loader would replay an old epoch.
    """

    def state_dict(self) -> State:
        if self.stream.bookmark.just_skipped:
            return self.stream.checkpoint()
        share = self.share or self.stream.share()
        return share.state_before(min(share.start + self.asked, share.stop))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if self.stream.bookmark.just_skipped:
            raise RuntimeError(
                "StatefulDataLoader restores its state only now, which would undo the skip. Call skip inside the loop "
                "over sampler.run(). Or save step.checkpoint(), and call sampler.restore in place of load_state_dict."
            )
        position = self.stream.adopt(state)
        if position.epoch >= self.stream.epoch or not self.stream.share(position).used_up:
            self.stream.restore(state)
        self.restart()


class _Indices:
    """An `_Iterator` that gives one index at a time."""

    def __init__(self, batches: _Iterator) -> None:
        self._batches, self.state_dict = batches, batches.state_dict
        self._indices = self._one_by_one()

    def __iter__(self) -> _Indices:
        return self

    def __next__(self) -> int:
        return next(self._indices)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._batches.load_state_dict(state)
        self._indices = self._one_by_one()

    def _one_by_one(self) -> Iterator[int]:
        stream = self._batches.stream
        check_even_start(stream.share())
        for batch in self._batches:
            yield from batch
        self._batches.ran_out(internals.delivery_counter(stream.steps_per_epoch))
