from __future__ import annotations

from typing import Any, Iterable, Iterator, Mapping

import torch.distributed as dist
import torch.utils.data

from xsampler.plans.base import Plan
from xsampler.stream.agreement import check_agreement
from xsampler.stream.checkpoint import State, decode
from xsampler.stream.share import Share
from xsampler.stream.stream import BaseStream
from xsampler.stream.world import World, given_world

from . import internals, ranks


class BatchSampler(BaseStream, torch.utils.data.BatchSampler):
    """This rank's batches of a plan, for `DataLoader(dataset, batch_sampler=...)`. It has Stream's options and methods.

    Without `rank` and `world_size`, they are looked up at each use: in `group` (the data-parallel process group), else
    in the default process group, else in the launcher's variables.
    """

    # torch's `__init__` is skipped on purpose. With a `batch_size` or `drop_last` attribute, Lightning would rebuild
    # this object round a sampler of its own, and Accelerate's `gather_for_metrics` would drop samples.
    def __init__(
        self,
        plan: Plan,
        *,
        rank: int | None = None,
        world_size: int | None = None,
        group: dist.ProcessGroup | None = None,
        tail: str = "pad",
        echo: int = 1,
        merge: int = 1,
    ) -> None:
        self._group = group
        super().__init__(plan, given_world(rank, world_size, ("rank", "world_size")), tail, echo, merge)

    @property
    def sampler(self) -> BatchSampler:  # type: ignore[override]
        """Itself: Lightning and Accelerate call `set_epoch` only on `batch_sampler.sampler`."""
        return self

    def __len__(self) -> int:
        return self.steps_per_epoch

    def __iter__(self) -> Iterator[list[int]]:
        if self.world_size > 1:
            internals.refuse_accelerate_sharding(self)
        internals.refuse_second_batching(self)
        loader = internals.opening_loader(self)
        if loader is None:
            return _Pass(self, read_ahead=0)
        self._check_dataset(loader.dataset)
        return _Pass(self, read_ahead=loader.num_workers * (loader.prefetch_factor or 0))

    def check_ranks(self) -> None:
        """Raise unless all ranks hold the same plan and position, and distinct ranks. Every rank must call it."""
        gather = (lambda card: ranks.gather(card, self._group)) if ranks.has_process_group() else None
        check_agreement(self, gather, "torch.distributed.init_process_group()")

    def _opened(self, loader: Iterable[Any]) -> Iterator[Any]:
        if isinstance(loader, torch.utils.data.DataLoader):
            own = loader.batch_sampler
            another = isinstance(own, BatchSampler) or type(own) is torch.utils.data.BatchSampler
            if another and own is not self and not isinstance(loader.dataset, torch.utils.data.IterableDataset):
                raise ValueError("The loader does not use this sampler. Write DataLoader(data, batch_sampler=sampler).")
            check_in_order(getattr(loader, "in_order", True))
        return iter(loader)

    def _find_world(self) -> World:
        return ranks.find_world(self._group)


def check_in_order(in_order: bool) -> None:
    if not in_order:
        raise ValueError("in_order=False would make checkpoints skip and repeat batches. Leave it at True.")


class _Pass:
    """One pass over a sampler, with the state that torchdata's StatefulDataLoader saves.

    The state is here because on the sampler it would replay an old epoch. The position is read at the first `next`,
    since loaders make the iterator first and load its state, or set the epoch, afterwards.
    """

    def __init__(self, sampler: BatchSampler, read_ahead: int) -> None:
        self._sampler, self._read_ahead = sampler, read_ahead
        self._share: Share | None = None
        self._batches: Iterator[list[int]] = iter(())
        self._asked = self._move = self._asked_when_through = 0

    def __iter__(self) -> _Pass:
        return self

    def __next__(self) -> list[int]:
        if self._share is None:
            self._begin()
        self._asked += 1
        # A loader asks once more for each batch that it delivers, so a peek that read to the end stops short.
        if self._asked == self._asked_when_through and self._share and not self._sampler._replays.told_by_steps:
            self._sampler._replays.ran_through(self._move, self._share)
        return next(self._batches)

    def _begin(self) -> None:
        share = self._share = self._sampler._begin_pass()
        self._batches, self._asked, self._move = share.lists(), 0, self._sampler._replays.moves
        self._asked_when_through = max(2, share.stop - share.start + self._read_ahead)

    def state_dict(self) -> State:
        share = self._share or self._sampler._share()
        return share.state_before(min(share.start + self._asked, share.stop))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        position, _ = decode(self._sampler.plan, state)
        if position.epoch >= self._sampler.epoch or not self._sampler._share(position).used_up:
            self._sampler.restore(state)
        self._share, self._asked, self._batches = None, 0, iter(())
