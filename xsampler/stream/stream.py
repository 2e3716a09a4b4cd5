from __future__ import annotations

import copy
import itertools
import operator
from typing import Any, Iterable, Iterator, Mapping, Sized

from ..inputs.arguments import HasBatches, checked_epoch, choice, flag, integer
from ..inputs.limits import MAX_BATCH_SIZE, MAX_ECHO, MAX_EPOCH, MAX_SAMPLES
from ..plans.base import Plan, checked_plan
from ..system.stack import warn
from .bookmark import Bookmark
from .checkpoint import Layout, Position, decode
from .epochs import EpochLoop
from .fit import check_options, check_world
from .passes import Pass
from .share import TAILS, Share
from .step import Step
from .steps import Steps
from .world import World, checked_world


@HasBatches.register
class BaseStream:
    """All of `Stream` but `len()`, which MindSpore must not see.

    A backend subclasses it. If `world` is None, `find_world` is asked at each use.
    """

    def __init__(
        self,
        plan: Plan,
        world: World | None = None,
        tail: str = "pad",
        echo: int = 1,
        merge: int = 1,
        seeded: bool = False,
    ) -> None:
        self._seeded = flag("seeded", seeded)
        self._plan, self._world, self._tail = checked_plan(plan), world, choice("tail", tail, TAILS)
        self._echo = integer("echo", echo, 1, min(MAX_ECHO, MAX_SAMPLES // len(plan)))
        self._merge = integer("merge", merge, 1, MAX_BATCH_SIZE // (plan.batch_size or 1))
        check_options(plan, self._tail, self._merge)
        self._bookmark, self._loop = Bookmark(), EpochLoop()
        self._recent: Share | None = None
        self._checked_world_size = 0
        if world:
            self.share()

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
    def seeded(self) -> bool:
        return self._seeded

    @property
    def rank(self) -> int:
        return self.share().rank

    @property
    def world_size(self) -> int:
        return self.share().layout.world_size

    @property
    def epoch(self) -> int:
        return self._bookmark.position.epoch

    @property
    def start_step(self) -> int:
        """0, or the step at which a restore left off."""
        return self.share().start

    @property
    def steps_per_epoch(self) -> int:
        """A full epoch's steps on this rank, even after a restore."""
        return self.share().length

    def set_epoch(self, epoch: int) -> None:
        """Move to the start of an epoch. Naming the current epoch keeps a restored position in it."""
        self._bookmark.go_to_epoch(checked_epoch(epoch))

    def epochs(self, n: int) -> Iterator[int]:
        """The epochs below `n` that are still to run, moving to each in turn."""
        return self._loop.run(self, integer("n", n, 0, MAX_EPOCH))

    def step(self, index: int) -> Step:
        """The step with this index in the current epoch."""
        share = self.share()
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
        return Steps(self, loader)

    def restore(self, state: Mapping[str, Any]) -> None:
        """Go on from a `step.checkpoint()`, on any world size. A state that is refused changes nothing."""
        position, before = decode(self.plan, state)
        now = self.share().layout
        if before.world_size * before.merge != now.world_size * now.merge:
            warn(
                f"The state was saved with world_size={before.world_size} and merge={before.merge}, and is restored "
                f"with world_size={now.world_size} and merge={now.merge}. No sample is lost or repeated, but the "
                "global batch size changes. To keep it, keep world_size * merge the same."
            )
        self._bookmark.restore(position if before == now else position._replace(echoes=0))

    def __iter__(self) -> Iterator[Any]:
        """This rank's batches of the current epoch. Iterating never moves the position."""
        share = self.share()
        steps = share.stop - share.start
        left = itertools.repeat(True, steps)
        self._bookmark.begin_pass(Pass(lambda: steps - operator.length_hint(left), quiet=True)).start(share)
        return itertools.compress(share.lists(self.seeded), left)  # It counts the batches with no Python call for each.

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.plan!r}, tail={self.tail!r}, epoch={self.epoch}>"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_recent": None, "_bookmark": copy.copy(self._bookmark), "_loop": EpochLoop()}

    # What a backend calls.

    @property
    def bookmark(self) -> Bookmark:
        """For backends: the position, and the ways to move it."""
        return self._bookmark

    def share(self, position: Position | None = None) -> Share:
        """For backends: this rank's steps from a position, by default the current one."""
        # The rank is looked up on every use, because a process group may have come into being since the last.
        rank, world_size = self._world or self.find_world()
        wanted = rank, Layout(world_size, self.merge, self.echo), position or self._bookmark.position
        share = self._recent
        if share is None or (share.rank, share.layout, share.position) != wanted:
            share = Share(self.plan, rank, wanted[1], self.tail, wanted[2])
            if world_size != self._checked_world_size:
                check_world(share)
            self._recent, self._checked_world_size = share, world_size
        return share

    def next_position(self) -> Position:
        """For backends: where training goes on. That is here, or the next epoch if this one is over."""
        over = self._bookmark.finished or self.share().used_up
        return Position(self.epoch + 1) if over else self._bookmark.position

    def position_in(self, state: Mapping[str, Any]) -> Position:
        """For backends: the position in a state, which is checked as `restore` checks it."""
        return decode(self.plan, state)[0]

    def check_dataset(self, dataset: object) -> None:
        """For backends: raise if the dataset is too small for the plan, and warn if it is larger."""
        size = self.plan.dataset_size
        held = len(dataset) if isinstance(dataset, Sized) else size
        if held < size:
            raise ValueError(
                f"The plan is over {size} samples, but the dataset has only {held}. Build the plan from this dataset."
            )
        if held > size and self.plan.traits.knows_size:
            warn(
                f"The plan is over {size} samples, so of the dataset's {held} only the first {size} are drawn. "
                "Build the plan from this dataset, or say which part is meant with Remapped."
            )

    # What a backend writes.

    def find_world(self) -> World:
        """For backends to write: this process's rank, and the number of ranks."""
        raise NotImplementedError

    def is_loader(self, thing: object) -> bool:
        """For backends to write: whether this is one of the framework's loaders, or an iterator over one."""
        return False

    def feeds(self, loader: Any) -> bool:
        """For backends to write: whether such a loader is built on this stream."""
        return False

    def check_loader(self, loader: Any) -> None:
        """For backends to write: raise if such a loader would not deliver this stream's batches as they are."""

    def open_loader(self, loader: Iterable[Any]) -> Iterator[Any]:
        """For backends to write: what `steps` iterates. Opening a stateful loader may restore the position."""
        return iter(loader)


class Stream(BaseStream):
    """One rank's batches of a plan. Step `s` on `W` ranks takes the plan's batches `s*W` to `s*W + W - 1`, one each.

    `tail` says what becomes of an incomplete last step: "pad" gives a filler batch to each rank without one,
    "pad_full" also tops up a short batch, "drop" drops the step, and "uneven" leaves it as it is. `echo` gives each
    batch that many steps in a row. `merge` joins that many consecutive batches into one. With `seeded`, each index
    is a `Draw`, which has a seed for its augmentation.

    >>> from xsampler import Sequential
    >>> stream = Stream(Sequential(6, batch_size=2), rank=1, world_size=2)
    >>> [(batch, step.num_real) for step, batch in stream.steps()]
    [([2, 3], 2), ([0, 1], 0)]
    """

    def __init__(
        self,
        plan: Plan,
        *,
        rank: int = 0,
        world_size: int = 1,
        tail: str = "pad",
        echo: int = 1,
        merge: int = 1,
        seeded: bool = False,
    ) -> None:
        super().__init__(plan, checked_world(rank, world_size), tail, echo, merge, seeded)

    def __len__(self) -> int:
        return self.steps_per_epoch
