"""A stream as its backend sees it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable, Iterable, Iterator, Mapping

from ..plans.base import full_size
from .bookmark import Pass
from .checkpoint import State
from .counting import Position
from .dataset_fit import check_dataset, unused_samples
from .fit import check_even_start, check_nothing_dropped, check_readers, faults_in
from .resume import resumed
from .share import Share

if TYPE_CHECKING:
    from .stream import BaseStream


class Feed:
    """Connects a stream to a framework's loaders. It keeps nothing but the stream.

    A backend asks it where a pass begins, and reports what was delivered. A backend may also subclass it, and write
    the last three methods.
    """

    gives_indices = False  # Whether the sampler gives indices one by one, for the loader to batch.
    whole_batches = "a BatchSampler"  # What an error suggests in place of such a sampler.
    reports_passes = False  # Whether all of the framework's loaders do. Then `steps` refuses batches from elsewhere.

    def __init__(self, stream: BaseStream) -> None:
        self.stream = stream
        self._mark = stream._bookmark

    @property
    def position(self) -> Position:
        """Where the current pass has begun, or the next one will."""
        return self._mark.position

    @property
    def moves(self) -> int:
        """How many times the position was set."""
        return self._mark.moves

    @property
    def jumps(self) -> int:
        """How many times a restore, a skip or a ban has moved the position."""
        return self._mark.jumps

    @property
    def landed(self) -> str:
        """Which of "restore", "skip" and "ban" has just set the position, or ""."""
        return self._mark.landed

    @property
    def just_skipped(self) -> bool:
        """Whether `skip` has set the position, and no pass has begun since."""
        return self._mark.just_skipped

    @property
    def is_restored(self) -> bool:
        """Whether this run goes on from a state."""
        return self._mark.restored

    @property
    def is_believed(self) -> bool:
        """Whether `set_epoch` or a loop has set the epoch."""
        return self._mark.believed

    @property
    def runs(self) -> int:
        """How many times `run` has begun."""
        return self._mark.runs

    @property
    def is_in_run(self) -> bool:
        """Whether a loop over `run` is in a step."""
        return self._mark.trained is not None

    @property
    def is_after_run(self) -> bool:
        """Whether `run` was the last to set the position."""
        return self._mark.after_run

    @property
    def knows_dataset(self) -> bool:
        """Whether `check_dataset` has seen a dataset's size."""
        return self.stream._dataset_size is not None

    def next_position(self) -> Position:
        """Where training goes on. That is here, or the next epoch if this one is over."""
        over = self._mark.finished or self.stream.share().used_up
        return Position(self.stream.epoch + 1) if over else self.position

    def position_of_pass(self) -> Position:
        """Where a loader's pass would begin now."""
        if self._mark.believed:
            return self.position
        position, unread = self.next_position(), self._mark.first_unread()
        if unread <= position.epoch or (not self.stream.plan.traits.shuffles and position == position.epoch_start()):
            return position
        return Position(unread)

    def check_pass(self, can_advance: bool = True) -> None:
        """Raise if a loader's pass that began now would need the epoch to be set."""
        if self._mark.believed or self.position_of_pass() == self.next_position():
            return
        if not can_advance or (self.stream.plan.traits.shuffles and self.stream.world_size > 1):
            raise RuntimeError(
                f"Epoch {self.next_position().epoch} has been read, and nothing has set the epoch, so this pass would "
                "give the same batches again. Loop over sampler.run(loader, epochs=n), or call "
                "sampler.set_epoch(epoch) before each pass. For an evaluation, use a plan that does not shuffle, "
                "such as Sequential."
            )

    def begin_pass(
        self, share: Share | None = None, *, runs_on: bool = False, by_loader: bool = True
    ) -> tuple[Share, Pass]:
        """Say that a reader begins. It gets its steps, and the report in which it counts what it delivers.

        A reader that the framework has told where to begin passes its own `share`.
        """
        self.check_faults(by_loader)
        if by_loader and not share:
            self.check_pass()
            self.stream._advance(self.position_of_pass())
            self.stream._train_epoch_after_all()
        share = share or self.stream.share()
        report = Pass(share, runs_on=runs_on, by_loader=by_loader)
        self._mark.note(report)
        return share, report

    def go_to(self, position: Position, finished: bool = False) -> None:
        """Say where a trainer is that keeps its own count. With `finished`, it has trained that epoch to its end."""
        self._mark.move(position, finished)
        self._mark.is_set = True
        self._mark.landed = ""

    def forget_passes(self) -> None:
        """Say that a training begins. Like `run`, it takes no notice of earlier passes, as for the data's mean."""
        if not self._mark.believed:
            self.stream._go_home()

    def release_epoch(self) -> None:
        """Say that a trainer has stopped setting the epochs, so that later passes go on by themselves."""
        self._mark.is_set = False

    def count_pass(self, at_least: int = 0) -> None:
        """Say that every rank has made a pass, as a loader's own count shows. Rule 3 may then move on, on all ranks."""
        if not self._mark.loops:
            self.release_epoch()
            epoch = max(at_least, self._mark.first_unread())
            if epoch > self.position.epoch:
                self.stream._advance(Position(epoch))

    def adopt(self, state: Mapping[str, Any]) -> Position:
        """Take a state's counts and its plan's progress. Return its position, without moving there."""
        stream = self.stream
        share = resumed(stream.share(), state, True, stream._change(None, None), warns=False)
        stream._take(share, state)
        self._mark.restored = True
        return share.position

    def state(self) -> State:
        """The checkpoint at the position, whatever has been read from there."""
        share = self.stream.share(self.stream._settled_position())
        return share.state_before(share.start)

    def steps_before(self, position: Position) -> int:
        """How many steps of the whole run come before a position."""
        share = self.stream.share().at(position)
        return share.earlier_steps + share.start

    def updates_before(self, position: Position) -> int:
        """How many updates of the whole run are complete at a position."""
        share = self.stream.share().at(position)
        return share.counter.updates_before(position) if share.layout.ramp else share.earlier_steps + share.start

    def step_size(self) -> int:
        """The size of a full batch on this rank, if the plan has one batch size."""
        stream = self.stream
        size = full_size(stream.plan)
        assert size
        return -(-size // stream.split) * stream.merge

    def check_batch_size(self, size: int) -> None:
        """Raise unless a loader with this batch size cuts the indices back into the stream's batches."""
        if size != self.step_size():
            raise ValueError(
                f"A batch size of {size} would cut batches of {self.step_size()} wrongly. Pass sampler.batch_size."
            )

    def keep_batches_whole(self) -> None:
        """With `tail="even"`, give the last step whole filler batches from now on."""
        self.stream._whole_fillers = True

    def allow_dropping(self) -> None:
        """Say that the loader drops a short batch. The last step then gets whole fillers, or else this raises."""
        self.keep_batches_whole()
        check_nothing_dropped(self.stream.share())

    def check_in_order(self, in_order: bool) -> None:
        """Raise if a loader may deliver the batches in another order than it asked for them."""
        if not in_order:
            raise ValueError("in_order=False would make checkpoints skip and repeat batches. Leave it at True.")

    def check_workers(self, workers: int) -> None:
        """Warn if several of a loader's workers would load the same files."""
        if workers > 1:
            check_readers(self.stream.share(), workers)

    def check_first_batch(self, share: Share) -> None:
        """For a sampler that gives indices: raise if a resume has left its first batch short."""
        if self.gives_indices:
            check_even_start(share)

    def check_dataset(self, dataset: object) -> None:
        """Raise unless the plan was built for this dataset. A dataset that is too large raises at the first batch."""
        self.stream._dataset_size = check_dataset(self.stream.plan, dataset)

    def check_faults(self, by_loader: bool = True) -> None:
        """Raise the errors whose cure changes the plan, except those that a restored state had already."""
        stream = self.stream
        faults = [fault for fault in faults_in(stream.share()) if fault not in stream._restored_faults]
        if by_loader and stream.plan.traits.fingerprint_parts["dataset_size"] != stream._restored_size:
            faults += unused_samples(stream.plan, stream._dataset_size)
        if faults:
            raise ValueError(faults[0])

    def requests(self) -> Iterator[list[int]]:
        """The batches of a pass that has no loader but counts as one."""
        return Requests(self, 0)

    def is_loader(self, thing: object) -> bool:
        """Whether this is one of the framework's loaders, or an iterator over one."""
        return False

    def check_loader(self, loader: Any) -> None:
        """Raise if such a loader would not deliver this stream's batches as they are."""

    def open_loader(self, loader: Iterable[Any]) -> Iterator[Any]:
        """What `steps` iterates. Opening a stateful loader may restore the position."""
        return iter(loader)


class Requests:
    """A pass for a loader like torch's, which asks for `read_ahead` batches before it delivers the first.

    The position is read at the first `next`, because a loader may make the iterator before the epoch is set.

    Args:
        feed: The stream's feed.
        read_ahead: How many batches the loader asks for in advance.
        draws: Whether the dataset needs `Draw`s.
        by_loader: As in `Pass`.
        check: As in `Pass`.
    """

    def __init__(
        self,
        feed: Feed,
        read_ahead: int,
        *,
        draws: bool = False,
        by_loader: bool = True,
        check: Callable[[], None] | None = None,
    ) -> None:
        self.feed = feed
        self.by_loader = by_loader
        self._read_ahead = read_ahead
        self._draws = draws
        self._check = check
        self.share: Share | None = None
        self.report: Pass | None = None
        self.next_look: int | None = None  # When this many batches have been delivered, `look` is called.

    @property
    def asked(self) -> int:
        """How many requests there have been."""
        return self.report.count + self._read_ahead if self.report else 0

    def __iter__(self) -> Requests:
        return self

    def __next__(self) -> list[int]:
        report = self.report or self.begin()
        # Once its workers have read ahead, a loader asks once more for each batch that it delivers.
        report.count += 1
        if report.count == self.next_look:
            self.look(report)
        if report.fault and 0 < report.count <= report.steps_left:
            raise RuntimeError(report.fault)
        return next(self._batches)

    def begin(self) -> Pass:
        """Read the position."""
        self.share, report = self.feed.begin_pass(by_loader=self.by_loader)
        self._batches = self.share.lists(self._draws or self.feed.stream.seeded)
        self.report = report
        report.count = -self._read_ahead
        report.check = self._check
        return report

    def look(self, report: Pass) -> None:
        """For a backend to write. It sets `next_look` to be called again."""
