from __future__ import annotations

import warnings
from typing import Any, Iterable, Iterator, Mapping, Sized

from ..inputs.arguments import checked_epoch, choice, integer
from ..inputs.limits import MAX_BATCH_SIZE, MAX_ECHO, MAX_EPOCH, MAX_SAMPLES
from ..plans.base import Plan, checked_plan
from .checkpoint import Layout, Position, decode
from .replay import ReplayWatch
from .share import TAILS, Share
from .step import Step
from .world import World, checked_world


class BaseStream:
    """All of Stream but `len()`, which MindSpore must not see. A backend overrides `_find_world`."""

    def __init__(self, plan: Plan, world: World | None, tail: str, echo: int, merge: int) -> None:
        self._plan, self._world, self._tail = checked_plan(plan), world, choice("tail", tail, TAILS)
        self._echo = integer("echo", echo, 1, min(MAX_ECHO, MAX_SAMPLES // len(plan)))
        self._merge = integer("merge", merge, 1, MAX_BATCH_SIZE // (plan.batch_size or 1))
        if self._merge > 1 and not plan._merges:
            raise ValueError(
                f"merge={merge} would put several classes in a batch of SingleClass. "
                "Pass merge=1, and accumulate gradients over steps instead."
            )
        if tail == "pad_full" and plan.batch_size is None:
            raise ValueError('tail="pad_full" needs a plan with one batch size, and this one varies. Pass tail="pad".')
        if tail == "drop" and plan._same_short_batch:
            warnings.warn(
                'With tail="drop" the longest samples are never drawn: Bucketed keeps them in the short last batch, '
                'to save padding. Pass tail="pad" or "pad_full", or truncate the outliers.',
                stacklevel=3,
            )
        self._position = Position()
        self._finished = False  # whether `epochs` has run the current epoch to its end
        self._restores, self._unread_restore = 0, False  # whether no pass has begun since the last restore
        self._replays = ReplayWatch(plan._shuffles)
        self._recent: Share | None = None
        self._checked_world_size = 0
        if world:
            self._share()

    @property
    def plan(self) -> Plan:
        return self._plan

    @property
    def tail(self) -> str:
        return self._tail

    @property
    def echo(self) -> int:
        return self._echo

    @property
    def merge(self) -> int:
        return self._merge

    @property
    def rank(self) -> int:
        return self._share().rank

    @property
    def world_size(self) -> int:
        return self._share().layout.world_size

    @property
    def epoch(self) -> int:
        return self._position.epoch

    @property
    def start_step(self) -> int:
        """0, or the step at which a restore left off."""
        return self._share().start

    @property
    def steps_per_epoch(self) -> int:
        """A full epoch's steps on this rank, even after a restore."""
        return self._share().length

    def set_epoch(self, epoch: int) -> None:
        """Move to the start of an epoch. Naming the current epoch keeps a restored position in it."""
        epoch = checked_epoch(epoch)
        if self._unread_restore and epoch < self.epoch:
            warnings.warn(
                f"set_epoch({epoch}) discards the position just restored in epoch {self.epoch}. "
                "Loop over sampler.epochs(n), or over range(sampler.epoch, n).",
                stacklevel=2,
            )
        self._unread_restore &= epoch == self.epoch
        self._move(self._position if epoch == self.epoch else Position(epoch))

    def epochs(self, n: int) -> Iterator[int]:
        """The epochs below `n` that are still to run, moving to each in turn."""
        n = integer("n", n, 0, MAX_EPOCH)

        def run() -> Iterator[int]:
            epoch, rolled_back_to = self._next_position().epoch, None
            while epoch < n:
                self.set_epoch(epoch)
                restores = self._restores
                yield epoch
                if self._restores == restores:
                    self._finished, epoch = self.epoch >= epoch, max(epoch, self.epoch) + 1
                else:  # The body rolled back, or a stateful loader restored its state when it was opened.
                    if self._position == rolled_back_to:
                        warnings.warn(
                            f"The loop went back to the same position in epoch {self.epoch} again, and may never end. "
                            "To go back to earlier weights only, do not restore the sampler.",
                            stacklevel=2,
                        )
                    self._finished, rolled_back_to = not self._unread_restore, self._position
                    epoch = self._next_position().epoch

        return run()

    def step(self, index: int) -> Step:
        """The step with this index in the current epoch."""
        share = self._share()
        index = integer("index", index, 0, max(share.length, share.stop) - 1)
        if index < share.start:
            share = share.rewound() or share
        if not share.start <= index < share.stop:
            raise ValueError(
                f"This rank has no step {index} in the restored epoch. Pass one in range({share.start}, {share.stop})."
            )
        return Step(share, index)

    def steps(self, loader: Iterable[Any] | None = None) -> Iterator[tuple[Step, Any]]:
        """`(step, batch)` for each batch of the loader, or of the stream itself; a wrong count is an error."""
        self._replays.told_by_steps = True
        batches = self._share().lists() if loader is None else self._opened(loader)
        share, move = self._begin_pass(), self._replays.moves
        index, expected = share.start, share.stop - share.start
        for batch in batches:
            if index == share.start and self._position != share.position:
                raise RuntimeError(
                    f"The loader moved the sampler from epoch {share.position.epoch} to epoch {self.epoch}, as those "
                    "of Accelerate and Fabric do. Tell the loader too: call loader.set_epoch(epoch) before each epoch."
                )
            if index == share.stop:
                raise _miscount(f"more than the {expected} batches")
            yield Step(share, index), batch
            index += 1
        if index < share.stop:
            raise _miscount(f"only {index - share.start} of the {expected} batches")
        self._replays.ran_through(move, share)

    def restore(self, state: Mapping[str, Any]) -> None:
        """Go on from a `step.checkpoint()`, on any world size. A state that is refused changes nothing."""
        position, before = decode(self.plan, state)
        now = self._share().layout
        if before.world_size * before.merge != now.world_size * now.merge:
            warnings.warn(
                f"The state was saved with world_size={before.world_size} and merge={before.merge}, and is restored "
                f"with world_size={now.world_size} and merge={now.merge}. No sample is lost or repeated, but the "
                "global batch size changes. To keep it, keep world_size * merge the same.",
                stacklevel=2,
            )
        self._move(position if before == now else position._replace(echoes=0))
        self._restores, self._unread_restore = self._restores + 1, True

    def __iter__(self) -> Iterator[Any]:
        """This rank's batches of the current epoch. Iterating never moves the position."""
        return self._begin_pass().lists()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.plan!r}, tail={self.tail!r}, epoch={self.epoch}>"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_recent": None}

    def _find_world(self) -> World:
        raise NotImplementedError

    def _opened(self, loader: Iterable[Any]) -> Iterator[Any]:
        """What `steps` iterates. Opening a stateful loader may restore the position."""
        return iter(loader)

    def _begin_pass(self) -> Share:
        self._unread_restore = False
        return self._share()

    def _next_position(self) -> Position:
        """Where training goes on: here, or at the next epoch if this one is over."""
        return Position(self.epoch + 1) if self._finished or self._share().used_up else self._position

    def _check_dataset(self, dataset: object) -> None:
        size = self.plan.dataset_size
        held = len(dataset) if isinstance(dataset, Sized) else size
        if held < size:
            raise ValueError(
                f"The plan is over {size} samples, but the dataset has only {held}. Build the plan from this dataset."
            )
        if held > size and self.plan._size_is_known:
            warnings.warn(
                f"The plan is over {size} samples, so of the dataset's {held} only the first {size} are drawn. "
                "Build the plan from this dataset, or say which part is meant with Remapped.",
                stacklevel=3,
            )

    def _move(self, position: Position) -> None:
        self._position, self._finished = position, False
        self._replays.moves += 1

    def _share(self, position: Position | None = None) -> Share:
        """The rank is looked up on every use, because a process group may have come into being since the last."""
        rank, world_size = self._world or self._find_world()
        wanted = rank, Layout(world_size, self.merge, self.echo), position or self._position
        share = self._recent
        if share is None or (share.rank, share.layout, share.position) != wanted:
            share = Share(self.plan, rank, wanted[1], self.tail, wanted[2])
            if world_size != self._checked_world_size:
                self._check_fit(share)
            self._recent, self._checked_world_size = share, world_size
        return share

    def _check_fit(self, share: Share) -> None:
        world_size, plan = share.layout.world_size, self.plan
        seats = world_size * self.merge
        samples = (len(plan) - 1) * (plan.batch_size or 0) + (plan._last_batch_size or 0)
        way_out = f"batch_size={samples // seats}" if samples >= seats else "smaller batches, or fewer ranks"
        ranks = f"{world_size} ranks" + (f" with merge={self.merge}" if self.merge > 1 else "")
        if self.tail == "drop" and not share.length:
            raise ValueError(
                f'tail="drop" leaves no step: the plan has too few full batches for {ranks} ({len(plan)} in all). '
                f'Use {way_out}, or tail="pad".'
            )
        if self.tail.startswith("pad") and world_size > 1 and len(plan) < seats:
            warnings.warn(
                f"The plan has only {len(plan)} batches for {ranks}, so some ranks get nothing but fillers. "
                f"Use {way_out}.",
                stacklevel=5,
            )


class Stream(BaseStream):
    """One rank's batches of a plan. Step `s` on `W` ranks takes the plan's batches `s*W` to `s*W + W - 1`, one each.

    `tail` says what becomes of an incomplete last step: "pad" gives a filler batch to each rank without one,
    "pad_full" also tops up a short batch, "drop" drops the step, and "uneven" leaves it as it is. `echo` gives each
    batch that many steps in a row. `merge` joins that many consecutive batches into one.

    >>> from xsampler import Sequential
    >>> stream = Stream(Sequential(6, batch_size=2), rank=1, world_size=2)
    >>> [(batch, step.num_real) for step, batch in stream.steps()]
    [([2, 3], 2), ([0, 1], 0)]
    """

    def __init__(
        self, plan: Plan, *, rank: int = 0, world_size: int = 1, tail: str = "pad", echo: int = 1, merge: int = 1
    ) -> None:
        super().__init__(plan, checked_world(rank, world_size), tail, echo, merge)

    def __len__(self) -> int:
        return self.steps_per_epoch


def _miscount(delivered: str) -> RuntimeError:
    return RuntimeError(
        f"The loader gave {delivered} that the sampler has for this epoch. Check that it uses this sampler, that it "
        "batches with the sampler's batch size and drops nothing, and that nothing shards it a second time."
    )
