from __future__ import annotations

import copy
import itertools
import operator
from typing import Any, Iterable, Iterator, Mapping

from ..inputs.arguments import HasBatches, checked_batch_size, checked_epoch, choice, flag, integer
from ..inputs.limits import MAX_ECHO, MAX_EPOCH, MAX_SAMPLES
from ..plans.base import Plan, checked_plan
from ..plans.interleaved import blend_of, with_blend
from ..plans.reblending import warn_of_replay
from .bookmark import Bookmark
from .checkpoint import State, differences
from .dataset_fit import check_dataset
from .epochs import EpochLoop
from .fit import check_cuttable, check_nothing_dropped, check_options, check_ramp, check_world
from .history import Counter, Era, History
from .layout import Layout, Position, Shape
from .passes import Pass
from .resume import position_in, resumed
from .run import NO_LIMIT, after_updates, reached, run
from .share import TAILS, Share
from .step import Step
from .steps import Steps
from .updates import checked_ramp
from .world import World


@HasBatches.register
class BaseStream:
    """The base class of every sampler. It is `Stream` without `len()`, which MindSpore must not see.

    A backend subclasses it. If `world` is None, `find_world` is called each time that the rank is needed. `Stream`
    describes the other arguments.
    """

    gives_indices = False  # For backends to set: whether it gives indices one by one, for the loader to batch.
    whole_batches = "a BatchSampler"  # For backends to set: what an error suggests instead.

    def __init__(
        self,
        plan: Plan,
        world: World | None = None,
        tail: str = "pad",
        echo: int = 1,
        merge: int = 1,
        split: int = 1,
        seeded: bool = False,
        batches_per_update: int | Mapping[int, int] | None = None,
        reblend: bool = False,
    ) -> None:
        self._world, self._tail, self._seeded = world, choice("tail", tail, TAILS), flag("seeded", seeded)
        self._echo, self._merge = integer("echo", echo, 1, MAX_ECHO), checked_batch_size(merge, "merge")
        self._split = checked_batch_size(split, "split")
        self._ramp, self._reblend = checked_ramp(batches_per_update), flag("reblend", reblend)
        self._plan = self._suited(plan)
        self._history: History = (Era(Shape.of(plan)),)
        self._bookmark, self._loop = Bookmark(), EpochLoop()
        self._recent: Share | None = None
        self._checked_world_size = 0
        if world:
            self.share()

    @property
    def plan(self) -> Plan:
        """The plan in use. `set_plan` changes it."""
        return self._plan

    @property
    def tail(self) -> str:
        """What happens if the epoch's last step is incomplete."""
        return self._tail

    @property
    def echo(self) -> int:
        """For how many steps in a row each batch is given."""
        return self._echo

    @property
    def merge(self) -> int:
        """How many of the plan's batches are joined into one."""
        return self._merge

    @property
    def split(self) -> int:
        """Into how many parts each of the plan's batches is cut."""
        return self._split

    @property
    def seeded(self) -> bool:
        """Whether each index is a `Draw`, which carries a seed. That is always so if the plan has fields."""
        return self._seeded or bool(self.plan.traits.fields)

    @property
    def batches_per_update(self) -> int | dict[int, int] | None:
        """How many of the plan's batches make an update, on all ranks together. A ramp is a dict."""
        return dict(self._ramp) if len(self._ramp) > 1 else self._ramp[0][1] if self._ramp else None

    @property
    def rank(self) -> int:
        """This process's number among the ranks, from 0."""
        return self.share().rank

    @property
    def world_size(self) -> int:
        """The number of ranks that share the data."""
        return self.share().layout.world_size

    @property
    def epoch(self) -> int:
        """The current epoch, from 0. Iterating does not change it."""
        return self._bookmark.position.epoch

    @property
    def start_step(self) -> int:
        """The index of the step that comes first in this epoch. It is 0, unless the epoch was resumed."""
        return self.share().start

    @property
    def steps_per_epoch(self) -> int:
        """The number of this rank's steps in a whole epoch, even after a restore."""
        return self.share().length

    def set_epoch(self, epoch: int) -> None:
        """Move to the start of an epoch. If it is the current epoch, a restored position inside it is kept."""
        epoch = checked_epoch(epoch)
        if epoch != self.epoch:
            self._settle()
        self._bookmark.go_to_epoch(epoch)

    def epochs(self, n: int) -> Iterator[int]:
        """Yield each epoch below `n` that is still to run, and move the sampler to it.

        After a `break`, the next loop goes on with the first epoch that was not read to its end.
        """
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
        """Yield `(step, batch)` for one epoch. Call it again for each epoch.

        The batches come from `loader`, or without one from the stream itself. It is an error if the loader gives too
        many or too few.
        """
        return Steps(self, loader)

    def run(
        self,
        loader: Iterable[Any] | None = None,
        *,
        epochs: int | None = None,
        steps: int | None = None,
        updates: int | None = None,
    ) -> Iterator[tuple[Step, Any]]:
        """Yield `(step, batch)` from the current position on, across epochs.

        It stops when the whole run has had this many `epochs`, `steps` or `updates`. Those before a resume count too.
        """
        if epochs is None and steps is None and updates is None:
            raise ValueError("run() needs a limit. Pass epochs, steps or updates.")
        epochs = MAX_EPOCH if epochs is None else integer("epochs", epochs, 0, MAX_EPOCH)
        steps = NO_LIMIT if steps is None else integer("steps", steps, 0, MAX_SAMPLES)
        updates = NO_LIMIT if updates is None else integer("updates", updates, 0, MAX_SAMPLES)
        return run(self, loader, epochs, steps, updates)

    def skip(self, n: int) -> None:
        """Move `n` updates on without loading them, as after a loss spike. Call it on every rank.

        Inside `run`, it counts from the current step, and the loop goes on after them. If that step does not end its
        update, the rest of that update is the first of the `n`. The skipped updates keep their numbers.
        """
        if integer("n", n, 0, MAX_SAMPLES):
            start = reached(self, "skip")
            self._settle()
            position = after_updates(self.share(start), n)
            checked_epoch(position.epoch)
            self._bookmark.skip_to(position)

    def checkpoint(self) -> State:
        """The state at the position, as after a restore, a skip or a `run`. Inside a loop, it is the current step's."""
        share = self.share(reached(self, "checkpoint"))
        return share.state_before(share.start)

    def set_plan(self, plan: Plan) -> None:
        """Use another plan from this epoch's start. In the middle of a restored epoch, it must equal the old plan."""
        share, bookmark = self.share(), self._bookmark
        same = self._suited(plan).fingerprint == self.plan.fingerprint
        plan = with_blend(plan, blend_of(self.plan) if same else None)
        twin = Share(plan, share.rank, share.layout, self.tail, share.position.epoch_start())
        check_world(twin)
        inside = share.position != twin.position
        if not same or (inside and twin.opened.digest != share.opened.digest):
            # Outside a loop, a whole pass probably only measured the new weights, so it does not count as training.
            read = bookmark.passes.ran_through(self.epoch)
            over = bool(bookmark.finished or share.used_up or ((inside or self._loop.is_running) and read))
            if inside and not over:
                fault = differences(
                    self.plan.traits.fingerprint_parts, plan.traits.fingerprint_parts, ("now", "in the new plan")
                )
                raise ValueError(
                    f"The sampler is inside the restored epoch {self.epoch}, and the new plan differs: "
                    f"{fault or 'its function gives something else'}. Build the plan as it was when the checkpoint was "
                    "saved, and change it at the next epoch."
                )
            warn_of_replay(self.plan.traits.fingerprint_parts, plan, self.epoch + bool(over or read))
            self._settle()
            # If the new plan runs this epoch after all, `_settle` corrects the history.
            counter = Counter(self._history, share.layout, self.tail)
            if over or read or self._history[-1].epoch == self.epoch + 1:
                self._history = counter.from_next_epoch(Position(self.epoch, len(self.plan)), Shape.of(plan))
            else:
                self._history = counter.from_epoch_start(self.epoch, Shape.of(plan))
            bookmark.change_plan(Position(self.epoch + share.used_up), finished=over and not share.used_up)
        self._plan, self._recent = plan, None

    def restore(self, state: Mapping[str, Any], strict: bool = True, reblend: bool | None = None) -> None:
        """Go on from a `step.checkpoint()`, on any world size. A state that is refused changes nothing.

        Args:
            state: The checkpoint.
            strict: With False, the state may come from another plan. If it was saved in the middle of an epoch, this
                plan goes on at the start of the next epoch.
            reblend: With True, the state may come from an `Interleaved` with other proportions, children or
                `num_batches`. Each child goes on with its own next batch. The default is the sampler's `reblend`.
        """
        reblend = self._reblend if reblend is None else flag("reblend", reblend)
        share = resumed(self.share(), state, flag("strict", strict), reblend)
        self._bookmark.restore(share.position)
        self._plan, self._history, self._recent = share.plan, share.history, share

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

    def _suited(self, plan: Plan) -> Plan:
        check_options(checked_plan(plan), self.tail, self.echo, self.merge, self.split)
        check_ramp(self._ramp, plan, self.tail)
        if self.gives_indices:
            check_cuttable(plan, self.tail, self.echo, self.merge, self.split, self.whole_batches)
        return plan

    def _settle(self) -> None:
        """If the run has gone back and trained this epoch again, forget what followed it the first time."""
        era, blend = self._history[-1], blend_of(self.plan)
        earlier = self.epoch < max(era.epoch, blend.epoch if blend else 0)
        if earlier and self._bookmark.passes.ran_through(self.epoch, self.plan.fingerprint) is not None:
            self._history, self._recent = self.share().counter.history, None
            if blend and self.epoch < blend.epoch:
                self._plan = with_blend(self.plan, None)

    # What a backend calls.

    @property
    def bookmark(self) -> Bookmark:
        """For backends: the position, and the ways to move it."""
        return self._bookmark

    def history_so_far(self) -> History:
        """For backends: what the earlier epochs had. A `Share` takes it."""
        return self._history

    def share(self, position: Position | None = None) -> Share:
        """For backends: this rank's steps from a position, by default the current one."""
        # The rank is looked up on every use, because a process group may have been created in the meantime.
        rank, world_size = self._world or self.find_world()
        layout = Layout(world_size, self.merge, self.echo, self.split, self._ramp)
        share, position = self._recent, position or self._bookmark.position
        if share is None or (share.rank, share.layout, share.position) != (rank, layout, position):
            share = Share(self.plan, rank, layout, self.tail, position, self._history)
            if world_size != self._checked_world_size:
                check_world(share)
            self._recent, self._checked_world_size = share, world_size
        return share

    def next_position(self) -> Position:
        """For backends: where training goes on. That is here, or the next epoch if this one is over."""
        over = self._bookmark.finished or self.share().used_up
        return Position(self.epoch + 1) if over else self._bookmark.position

    def steps_before(self, position: Position) -> int:
        """For backends: how many steps of the whole run come before a position."""
        share = self.share().at(position)
        return share.earlier_steps + share.start

    def updates_before(self, position: Position) -> int:
        """For backends: how many updates of the whole run are complete at a position."""
        return self.share().at(position).counter.updates_before(position) if self._ramp else self.steps_before(position)

    def step_size(self) -> int:
        """For backends: the size of a full batch on this rank, if the plan has one batch size."""
        assert self.plan.batch_size
        return -(-self.plan.batch_size // self.split) * self.merge

    def check_batching(self, size: int, drops_short: bool) -> None:
        """For backends: raise unless a loader with these options cuts the indices back into this stream's batches."""
        if size != self.step_size():
            raise ValueError(
                f"A batch size of {size} would cut batches of {self.step_size()} wrongly. Pass sampler.batch_size."
            )
        if drops_short:
            check_nothing_dropped(self.share())

    def position_in(self, state: Mapping[str, Any]) -> Position:
        """For backends: the position in a state, which is checked as `restore` checks it."""
        return position_in(self.plan, state)

    def adopt(self, state: Mapping[str, Any]) -> Position:
        """For backends: take a state's counts and blend, and return its position without moving there."""
        share = resumed(self.share(), state, True, self._reblend, warns=False)
        self._plan, self._history, self._recent = share.plan, share.history, None
        return share.position

    def check_dataset(self, dataset: object) -> None:
        """For backends: raise if the dataset is too small for the plan, and warn if it is larger."""
        check_dataset(self.plan, dataset)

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

    def check_delivered(self) -> None:
        """For backends to write: raise if a loader has lost or replaced a sample. `steps` calls it for each batch."""

    def open_loader(self, loader: Iterable[Any]) -> Iterator[Any]:
        """For backends to write: what `steps` iterates. Opening a stateful loader may restore the position."""
        return iter(loader)
