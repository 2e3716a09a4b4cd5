"""Plain iterables that shard themselves.

They do not subclass `ds.Sampler`, because MindSpore refuses that together with `num_shards`. They have no `__len__`,
because MindSpore would give every epoch that length, and a resumed epoch is shorter.
"""

from __future__ import annotations

import copy
import itertools
from typing import Any, Iterable, Iterator, Mapping

import mindspore as ms
import mindspore.dataset as ds

from xsampler import Plan
from xsampler.backend import BaseStream, Feed, Position, Requests, Share, World, flag, given_world, needs_draws, shown

from . import frames, internals, ranks
from .cursor import Cursor
from .pipeline import check_pipeline

_WHOLE_BATCHES = "xsampler_mindspore.batched_dataset(source, column_names, xsampler_mindspore.BatchSampler(plan))"


class _BatchFeed(Feed):
    whole_batches = _WHOLE_BATCHES
    reports_passes = True

    def is_loader(self, thing: object) -> bool:
        return internals.is_loader(thing)

    def check_loader(self, loader: Any) -> None:
        if not internals.is_data_loader(loader):
            check_pipeline(loader, self.stream, self.step_size() if self.gives_indices else None)
        elif loader.index_sampler is not self.stream or self.gives_indices:
            raise ValueError(
                "The DataLoader does not have this sampler as its batch sampler. "
                "Write DataLoader(dataset, batch_sampler=xsampler_mindspore.BatchSampler(plan))."
            )
        else:
            self.check_in_order(getattr(loader, "in_order", True))

    def open_loader(self, loader: Iterable[Any]) -> Iterator[Any]:
        share = self.stream.share(self.position if self.is_believed else self.next_position())
        return iter(loader if share.start < share.stop else ())  # MindSpore cannot run an empty epoch.


class _IndexFeed(_BatchFeed):
    gives_indices = True


class SelfSharding(BaseStream):
    _feed = _BatchFeed
    _keyword: str  # the dataset's argument that takes this kind of sampler
    _length_is_fixed = False
    _moves_itself = False  # Whether its cursors move it, so that `Model.train` must add no callback for it.
    _began: Position | None = None  # where its latest pipeline began
    _uncounted = 0  # the steps before a `Model.train` that counts from 0 although the sampler was further on
    _plan_ends: list[tuple[int, str]] | None = None  # While a callback follows: epochs past the plan's end, and why.

    def __init__(
        self,
        plan: Plan,
        *,
        num_shards: int | None = None,
        shard_id: int | None = None,
        group: str | None = None,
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
        self._group, self._given = group, num_shards is not None
        if not ranks.is_scheduler():  # MindSpore runs no real pipeline in the scheduler's process.
            frames.check_frames()
        world = given_world(shard_id, num_shards, ("shard_id", "num_shards"))
        options = tail, echo, merge, split, seeded, batches_per_update, reblend
        super().__init__(plan, world, *options, self._feed, banned=banned, adapt=adapt)

    @property
    def num_shards(self) -> int:
        """MindSpore's name for `world_size`."""
        return self.world_size

    @property
    def shard_id(self) -> int:
        """MindSpore's name for `rank`."""
        return self.rank

    @property
    def group(self) -> str | None:
        """The name of the data-parallel communication group, or None for the world group."""
        return self._group

    def check_ranks(self, *, all_processes: bool = False) -> None:
        """Raise unless all shards hold the same plan and position, and none is missing. Every worker must call it.

        Several cards may share a shard if you passed `num_shards` and `shard_id`, except in data-parallel mode. With
        `all_processes=True`, it compares every card of the job, and not only those of `group`. That finds cards which
        share a model but have different seeds.
        """
        group = None if flag("all_processes", all_processes) else self._group
        ranks.compare(self, group, copies=all_processes or (self._given and ranks.may_share_data()))

    def restore(self, state: Mapping[str, Any], *arguments: Any, **options: Any) -> None:
        """As `Stream.restore`. It also takes what `load_checkpoint` gives for a file of `ModelCheckpoint`."""
        if isinstance(state, dict) and internals.STATE in state:
            state = internals.from_tensor(state[internals.STATE])
        elif isinstance(state, dict) and state and all(isinstance(value, ms.Tensor) for value in state.values()):
            raise ValueError(
                "This checkpoint holds no sampler's position. ModelCheckpoint saves none after .take or .concat, or "
                "unless the dataset has exactly one of our samplers. Call sampler.set_epoch(epochs_trained) instead."
            )
        super().restore(state, *arguments, **options)

    def set_plan(self, plan: Plan) -> None:
        """Use another plan from this epoch's start. Only iterators that are made afterwards follow it."""
        if self._length_is_fixed and isinstance(plan, Plan) and _sizes(plan) != _sizes(self.plan):
            raise ValueError(
                "This MindSpore has fixed the length of the sampler's epochs, so the new plan must have the same "
                f"number and sizes of batches. For another plan, use {_WHOLE_BATCHES}."
            )
        super().set_plan(plan)

    def __iter__(self) -> Iterator[Any]:
        arguments = frames.constructor_arguments(self)
        if arguments:
            self._check_constructor(arguments)
        loader = frames.opening_loader()
        if loader is not None:
            self.feed.check_loader(loader)
            self.feed.check_dataset(loader.dataset)
            read_ahead = getattr(loader, "num_workers", 0) * (getattr(loader, "prefetch_factor", None) or 0)
            return Requests(self.feed, read_ahead, draws=needs_draws(loader.dataset))
        return self._lazy_pass(probe=bool(arguments))

    def __deepcopy__(self, memo: dict[int, Any]) -> Cursor | SelfSharding:
        if not frames.is_copying_a_pipeline(memo):
            twin, arguments = copy.copy(self), frames.constructor_arguments(self)
            if arguments:  # MindSpore 2.5 counts this copy, and gives every epoch that length.
                self._check_constructor(arguments)
                twin.feed.go_to(self.feed.position.epoch_start())
            return twin
        return Cursor(self, self._for_pipeline)

    def _lazy_pass(self, probe: bool) -> Iterator[Any]:
        """A generator, because a dataset calls `iter` when it is built, and the rank may not be known by then."""
        batches = self.share().lists() if probe else super().__iter__()
        yield from self._entries(batches)

    def _entries(self, batches: Iterator[list[int]]) -> Iterator[Any]:
        return batches

    def _for_pipeline(self, share: Share) -> Iterator[Any]:
        self.refuse_seeds()  # `set_plan` may have brought fields.
        _refuse_frozen_resume(share)
        self.feed.check_first_batch(share)
        if share.start == share.stop:  # MindSpore's own error for this says nothing of the cause.
            raise ValueError(
                f"Shard {share.rank} has no batch in epoch {share.position.epoch}, and MindSpore cannot run an empty "
                "epoch. Loop over sampler.epochs(n) and sampler.steps(loader), which skip it."
            )
        return self._entries(share.lists())

    def _init_step_for(self, asked: int, reading: Cursor) -> int:
        """What `set_init_step(asked)` means for this new pipeline. A sampler that moves itself does so here."""
        return asked

    def find_world(self) -> World:
        return ranks.find_world(self._group)

    def _check_constructor(self, arguments: dict[str, Any]) -> None:
        # These are ValueErrors, because MindSpore takes a TypeError to mean "not iterable".
        dataset, kind = type(arguments["self"]).__name__, type(self).__name__
        right_call = (
            f"Write: sampler = xsampler_mindspore.{kind}(plan, num_shards=..., shard_id=...); "
            f"{dataset}(..., {self._keyword}=sampler)"
        )
        if arguments.get(self._keyword) is not self:
            raise ValueError(f"A {kind} was passed as the wrong argument of {dataset}. {right_call}.")
        for name in ("num_shards", "shard_id", "shuffle", "num_samples"):
            value = arguments.get(name)
            if value is not None and value is not False and value is not getattr(ds.Shuffle, "FALSE", None):
                effect = "cut every epoch short" if name == "num_samples" else "be silently ignored"
                raise ValueError(
                    f"{dataset}({name}={value}) would {effect} beside a custom sampler. The plan decides the order, "
                    f"and the sampler shards itself. {right_call}, with no {name} there."
                )
        self.refuse_seeds()
        self._length_is_fixed = internals.freezes_length()
        self.feed.check_dataset(arguments.get("source"))

    def refuse_seeds(self) -> None:
        """Raise if the indices are `Draw`s. Routes that keep only the indices call this."""
        if self.seeded:
            fields = self.plan.traits.fields
            lost, option = (f"the plan's fields {fields}", "") if fields else ("seeded=True", ", seeded=True")
            raise ValueError(
                f"MindSpore's own datasets keep only the indices of a sampler, so {lost} would be lost on this "
                "route. Use xsampler_mindspore.batched_dataset(source, column_names, "
                f"xsampler_mindspore.BatchSampler(plan{option}))."
            )


class BatchSampler(SelfSharding):
    """This shard's batches of a plan, for `batched_dataset` and `GeneratorDataset(batch_sampler=...)`.

    `xsampler.Stream` describes the methods, and the options that are not listed here. This sampler has no `len()`, so
    use `steps_per_epoch`.

    Args:
        num_shards: The number of shards, which is Stream's `world_size`. Pass it with `shard_id`, or leave both out.
            They are then looked up at each use: in `group`, else in the world group, else in the launcher's environment
            variables.
        shard_id: This process's shard, from 0, which is Stream's `rank`.
        group: The name of the data-parallel communication group, if that is not the world group.
    """

    _keyword = "batch_sampler"

    def _check_constructor(self, arguments: dict[str, Any]) -> None:
        if not internals.has_batch_sampler():
            raise ValueError(f"This MindSpore's GeneratorDataset takes no batch sampler. Use {_WHOLE_BATCHES}.")
        super()._check_constructor(arguments)


class Sampler(SelfSharding):
    """This shard's indices one by one, for `dataset(sampler=...).map(...).batch(sampler.batch_size)`.

    It works with MindSpore's built-in readers too. The plan must have one batch size. The arguments are those of
    `BatchSampler`.
    """

    _feed = _IndexFeed
    _keyword = "sampler"

    @property
    def batch_size(self) -> int:
        """What to pass to `.batch`."""
        return self.feed.step_size()

    def _entries(self, batches: Iterator[list[int]]) -> Iterator[Any]:
        return itertools.chain.from_iterable(batches)

    def _check_constructor(self, arguments: dict[str, Any]) -> None:
        super()._check_constructor(arguments)
        if not internals.freezes_length():
            return
        _refuse_frozen_resume(self.share())
        drawn = sum(len(chunk.indices) for chunk in self.share().chunks())
        if "source" not in arguments and drawn > self.plan.dataset_size:
            raise ValueError(
                f"This MindSpore's built-in readers would cut the epoch's {drawn} samples to the dataset's "
                f"{self.plan.dataset_size}. Use {_WHOLE_BATCHES}."
            )


def check_sampler(sampler: Any) -> None:
    if not isinstance(sampler, SelfSharding):
        raise TypeError(
            f"sampler must be an xsampler_mindspore sampler, got {shown(sampler)}. Pass the dataset's sampler, such "
            "as xsampler_mindspore.BatchSampler(plan)."
        )


def _sizes(plan: Plan) -> tuple[int | None, ...]:
    return len(plan), plan.batch_size, plan.traits.last_batch_size


def _refuse_frozen_resume(share: Share) -> None:
    if share.position != share.position.epoch_start() and internals.freezes_length():
        raise ValueError(
            "This MindSpore fixes the length of a sampler's epochs, so this route cannot resume inside one. Use "
            f"{_WHOLE_BATCHES}. If the state was saved after an epoch's last step, you can also call set_epoch with "
            "the next epoch."
        )
