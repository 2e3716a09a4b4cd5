from __future__ import annotations

import copy
from typing import Any, Iterable, Iterator, Mapping

from ..arguments import (
    MAX_ECHO,
    MAX_EPOCH,
    MAX_SAMPLES,
    HasBatches,
    checked_batch_size,
    checked_epoch,
    choice,
    flag,
    integer,
)
from ..plans.base import Plan, checked_plan
from . import changes, explain, loop
from .bans import checked_indices
from .bookmark import Bookmark, Pass
from .checkpoint import State, decode
from .counting import History, Layout, Position, Segment, Shape, checked_ramp
from .feed import Feed
from .fit import advise_aligning, check_cuttable, check_options, check_ramp, check_world, faults_in_state
from .past import Past
from .ranks import World
from .resume import resumed
from .share import TAILS, Share
from .step import Step, share_of


@HasBatches.register
class BaseStream:
    """The base class of every sampler. It is `Stream` without `len()`, which MindSpore must not see.

    A backend subclasses it. If `world` is None, `find_world` is called each time that the rank is needed. `feed` is the
    backend's subclass of `Feed`. `Stream` describes the other arguments.
    """

    def __init__(
        self,
        plan: Plan,
        world: World | None = None,
        tail: str = "even",
        echo: int = 1,
        merge: int = 1,
        split: int = 1,
        seeded: bool = False,
        batches_per_update: int | Mapping[int, int] | None = None,
        reblend: bool = False,
        feed: type[Feed] = Feed,
        *,
        banned: Iterable[int] = (),
        adapt: bool = False,
    ) -> None:
        self._world = world
        self._tail = choice("tail", tail, TAILS)
        self._echo = integer("echo", echo, 1, MAX_ECHO)
        self._merge = checked_batch_size(merge, "merge")
        self._split = checked_batch_size(split, "split")
        self._seeded = flag("seeded", seeded)
        self._ramp = checked_ramp(batches_per_update)
        self._reblend = flag("reblend", reblend)
        self._adapt = flag("adapt", adapt)
        self._feed_class = feed
        self._whole_fillers = feed.gives_indices and echo > 1  # The loader would join a short batch to its echo.
        self._plan = self._suited(plan)
        self._history: History = (Segment(Shape.of(plan)),)
        self._past = Past()
        indices = checked_indices("banned", banned, plan)
        if len(indices):
            self._past = self._past.with_ban(indices, plan)
        self._instead: tuple[int, Plan, Past] | None = None  # See `_train_epoch_after_all`.
        self._pasts = self._past, self._past  # before and after rule 3 has moved the position
        self._bookmark = Bookmark()
        self._recent: Share | None = None
        self._checked_world_size = 0
        self._dataset_size: int | None = None
        self._restored_faults: list[str] = []
        self._restored_size = ""  # the `dataset_size` among the restored state's parts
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
    def banned(self) -> list[int]:
        """The indices of the banned samples, sorted."""
        return self._past.banned.indices.tolist() if self._past.banned else []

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
        """The current epoch, from 0."""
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
        """Move to the start of an epoch. Every pass then reads it. In the current epoch, the place is kept."""
        self._enter_epoch(checked_epoch(epoch))
        self._bookmark.is_set = True

    def epochs(self, n: int) -> Iterator[int]:
        """Yield each epoch below `n` that is still to run, and move the sampler to it.

        After a `break`, the next loop goes on with the first epoch that was not read to its end.
        """
        return loop.epochs(self, integer("n", n, 0, MAX_EPOCH))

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
        return loop.Steps(self, loader)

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
        A step that it has yielded is done, so after a `break` the next `run` goes on with the next step.
        """
        if epochs is None and steps is None and updates is None:
            raise ValueError("run() needs a limit. Pass epochs, steps or updates.")
        epochs = MAX_EPOCH if epochs is None else integer("epochs", epochs, 0, MAX_EPOCH)
        steps = loop.NO_LIMIT if steps is None else integer("steps", steps, 0, MAX_SAMPLES)
        updates = loop.NO_LIMIT if updates is None else integer("updates", updates, 0, MAX_SAMPLES)
        return loop.run(self, loader, loop.Limit(epochs, steps, updates))

    def skip(self, n: int) -> None:
        """Move `n` updates on without loading them, as after a loss spike. Call it on every rank.

        Inside `run`, it counts from the current step, and the loop goes on after them. If that step does not end its
        update, the rest of that update is the first of the `n`. The skipped updates keep their numbers.
        """
        if integer("n", n, 0, MAX_SAMPLES):
            start = self._reached("skip")
            self._train_epoch_after_all()
            self._settle()
            position = loop.after_updates(self.share(start), n)
            checked_epoch(position.epoch)
            self._past = self._past.ended(start, position, self.share(start).counter)
            self._recent = None
            self._bookmark.jump(position, "skip")

    def ban(self, indices: Iterable[int]) -> None:
        """Leave these samples out from the next step on. Call it on every rank. Checkpoints keep the ban.

        Every other sample keeps its step, its rank and its seed. A batch that must keep its size, or would be empty,
        gets fillers. `run` opens the loader again, and any other pass that is open raises.
        """
        changes.ban(self, checked_indices("indices", indices, self.plan))

    def explain(self, *, update: int | None = None, sample: int | None = None) -> list[explain.Entry]:
        """What all ranks have trained in one update, or each time that they have trained one sample, in order.

        It knows of other world sizes, skips, bans and blends, through any checkpoints. A skipped update is empty. If
        the answer is not known, it raises. It needs no communication, and does not list fillers.

        Without `batches_per_update`, another world size numbers the steps anew. Two steps may then have one number,
        and it lists both. A state of format 1 or 2 does not hold its `tail`, so restore it with the one that it had.
        """
        if (update is None) == (sample is None):
            raise ValueError("explain() needs either update or sample. Pass one of them.")
        reached = changes.reached_or_read(self)
        share = self.share(reached)
        past = self._past.ended(reached, reached, share.counter)
        if sample is not None:
            return explain.of_sample(self.plan, past, integer("sample", sample, 0, self.plan.dataset_size - 1))
        return explain.of_update(share, past, integer("update", update, 0, MAX_SAMPLES))

    def checkpoint(self) -> State:
        """The state at the position, as after a restore, a skip or a `run`. Inside a loop, it is the current step's."""
        position, stream = self._reached("checkpoint"), self
        if self._instead:  # The state is at this epoch's start, so it is for a run that trains this epoch.
            stream = copy.copy(self)
            stream._train_epoch_after_all()
        share = stream.share(position)
        return share.state_before(share.start)

    def set_plan(self, plan: Plan) -> None:
        """Use another plan from this epoch's start. In the middle of a restored epoch, it must equal the old plan.

        From one `Interleaved` to another, each child goes on with its own next batch.
        """
        changes.set_plan(self, self._suited(checked_plan(plan)._after(self.plan)))

    def restore(
        self, state: Mapping[str, Any], strict: bool = True, reblend: bool | None = None, adapt: bool | None = None
    ) -> None:
        """Go on from a `step.checkpoint()`, on any world size. A state that is refused changes nothing.

        Args:
            state: The checkpoint.
            strict: With False, the state may come from another plan. If it was saved in the middle of an epoch, this
                plan goes on at the start of the next epoch.
            reblend: With True, the state may come from an `Interleaved` with other proportions, children or
                `num_batches`. Each child goes on with its own next batch. The plan goes on at the same batch of the
                epoch, or with the next epoch if it is too short for that. The default is the sampler's `reblend`.
            adapt: With True, you state that the sources are those of the state, with samples appended or cut another
                way. The rest of each one's epoch has what was not yet trained, and the new samples. With another
                `batch_size`, its first batch may be smaller, or have fillers. It includes `reblend`. The default is the
                sampler's `adapt`.
        """
        share = resumed(self.share(), state, flag("strict", strict), self._change(reblend, adapt))
        self._take(share, state)
        self._bookmark.jump(share.position, "restore")

    def __iter__(self) -> Iterator[Any]:
        """This rank's batches of the current epoch. Iterating the sampler itself never moves the position."""
        share, report = self.feed.begin_pass(by_loader=False)
        return self._delivered(share, report)

    def _delivered(self, share: Share, report: Pass) -> Iterator[Any]:
        bans = share.past.bans
        for report.count, batch in enumerate(share.lists(self.seeded), 1):
            if report.fault and self._past.bans != bans:
                raise RuntimeError(report.fault)
            yield batch

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.plan!r}, tail={self.tail!r}, epoch={self.epoch}>"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_recent": None, "_bookmark": copy.copy(self._bookmark)}

    @property
    def feed(self) -> Feed:
        """For backends: what connects this stream to the framework's loaders."""
        return self._feed_class(self)

    def share(self, position: Position | None = None) -> Share:
        """For backends: this rank's steps from a position, by default the current one."""
        # The rank is looked up on every use, because a process group may have been created in the meantime.
        rank, world_size = self._world or self.find_world()
        layout = Layout(world_size, self.merge, self.echo, self.split, self._ramp)
        wanted = rank, layout, self._dealt_tail(), position or self._bookmark.position
        share = self._recent
        if share is None or (share.rank, share.layout, share.tail, share.position) != wanted:
            share = self._recent = Share(self.plan, *wanted, self._history, self._past, self._feed_class.gives_indices)
        if world_size != self._checked_world_size:
            check_world(share)
            advise_aligning(share)
            self._checked_world_size = world_size
        return share

    def find_world(self) -> World:
        """For backends to write: this process's rank, and the number of ranks."""
        raise NotImplementedError

    def _dealt_tail(self) -> str:
        return "pad" if self._whole_fillers and self.tail == "even" else self.tail

    def _suited(self, plan: Plan) -> Plan:
        options = self._dealt_tail(), self.echo, self.merge, self.split
        check_options(checked_plan(plan), *options)
        check_ramp(self._ramp, plan, self.tail)
        if self._feed_class.gives_indices:
            check_cuttable(plan, *options, self._feed_class.whole_batches)
        return plan

    def _change(self, reblend: bool | None, adapt: bool | None) -> str:
        """Which change a restore may make. None stands for the sampler's own option."""
        reblend = self._reblend if reblend is None else flag("reblend", reblend)
        adapt = self._adapt if adapt is None else flag("adapt", adapt)
        return "adapt" if adapt else "reblend" if reblend else ""

    def _train_epoch_after_all(self) -> None:
        """A pass begins. If it reads the epoch that was read before `set_plan`, that reading was not the training."""
        mark = self._bookmark
        if self._instead and self._instead[0] == self.epoch and not (mark.step or mark.finished):
            _, self._plan, self._past = self._instead
            self._recent = None
        self._instead = None

    def _take(self, share: Share, state: Mapping[str, Any]) -> None:
        """Go on with the plan and the history that a state has given."""
        parts = decode(state).parts
        self._restored_faults = faults_in_state(share, parts)
        self._restored_size = parts["dataset_size"]
        self._plan = share.plan
        self._history = share.history
        self._past = share.past
        self._instead = None
        self._recent = share

    def _enter_epoch(self, epoch: int) -> None:
        if self._bookmark.home and epoch == self._bookmark.home[0].epoch:
            self._go_home()
        if epoch != self.epoch:
            self._settle()
            changes.pass_over(self, epoch)
        elif self._past.since.epoch == epoch and self.share().is_before_leg and not self._bookmark.finished:
            self._past = self._past.back_to(epoch)  # The pass before the ban or `set_plan` was not the training.
            self._recent = None
        self._bookmark.set_epoch(epoch)

    def _advance(self, position: Position) -> None:
        """Move on for rule 3. `_go_home` undoes it."""
        at_home, latest = self._pasts if self._bookmark.home else (self._past, self._past)
        changed = latest is not self._past
        changes.pass_over(self, position.epoch)
        self._pasts = self._past if changed else at_home, self._past
        self._bookmark.advance(position)

    def _go_home(self) -> None:
        if self._bookmark.home and self._pasts[1] is self._past:
            self._past = self._pasts[0]
            self._recent = None
        self._bookmark.go_home()

    def _leave_step(self) -> None:
        """Move past the last step that `run` has yielded."""
        mark = self._bookmark
        if mark.trained:
            share, after = share_of(mark.trained), mark.trained.index + 1
            assert isinstance(share, Share)
            self._settle()
            if after < share.stop:
                mark.move(share.position_before(after))
            else:
                mark.move(mark.position, finished=True)
            mark.step = None
            mark.after_run = True
            mark.ran_to = max(mark.ran_to or Position(), self.feed.next_position())

    def _settled_position(self) -> Position:
        """The position from which `run` would go on, or that epoch's end if it is finished."""
        position, finished = self._bookmark.home or (self._bookmark.position, self._bookmark.finished)
        if not finished:
            return position
        share = self.share(position)
        if self._history[-1].epoch > position.epoch or share.is_before_leg:  # The plan has changed since.
            return Position(position.epoch, len(self.plan))
        return share.position_after(share.stop - 1)

    def _reached(self, call: str) -> Position:
        """How far the training has come: to the end of the step that a loop is in, or else to the position."""
        mark = self._bookmark
        if mark.interrupted:
            raise RuntimeError(
                f"The run was left by break or by an exception, and {call} cannot tell how many of its steps were "
                "trained on: the last may have failed. Use step.checkpoint() of the last good step, or restore it."
            )
        if mark.finished or (mark.after_run and not mark.step):
            return self._settled_position()
        if mark.step:
            share = share_of(mark.step)
            assert isinstance(share, Share)
            return share.position_after(mark.step.index)
        if any(one.by_steps or not one.is_peek() for one in mark.passes()):
            raise RuntimeError(
                f"Batches of epoch {self.epoch} have been read, and {call} cannot tell how many were trained on. Call "
                "it inside a loop over sampler.run(), or first call restore with the last step's checkpoint."
            )
        return mark.position

    def _settle(self) -> None:
        """If the run has gone back and trained this epoch again, forget what followed it the first time."""
        read_since = any(one.past is self._past and not one.is_peek() for one in self._bookmark.passes())
        if read_since and self.share().is_before_leg:
            self._past = self._past.back_to(self.epoch)
            self._recent = None
        plan = self.plan._rewound(self.epoch)
        if (plan is not self.plan or self.epoch < self._history[-1].epoch) and self._bookmark.was_read() is not None:
            self._history = self.share().counter.history
            self._plan = plan
            self._recent = None
