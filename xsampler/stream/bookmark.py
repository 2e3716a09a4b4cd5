"""A stream's position, and the four rules by which it moves.

1. `run` moves it. A step that `run` has yielded is done.
2. An epoch that was set is believed: every pass reads it.
3. If nothing has set the epoch, a shuffled epoch is never read twice.
4. A pass of one batch is a peek, and ends no epoch. A peek straight after another counts as a pass.

A *pass* is one reading of a stream: a training epoch, a peek, or a pass for the data's mean.
"""

from __future__ import annotations

import weakref
from typing import Any, Callable

from .counting import Position
from .share import Share
from .step import Step


class Pass:
    """A reader's report of one pass. The reader adds 1 to `count` for each batch that it delivers.

    Attributes:
        position: Where the pass began.
        counter: A function that gives the count, for a reader that cannot keep `count` itself.
        held: How many of the counted batches a wrapper around the reader holds back.
        runs_on: Whether the reader goes on to later epochs by itself.
        by_loader: False if the sampler itself is iterated. That ends no epoch.
        check: It raises unless the reader delivers the batches as they are. A loop over steps calls it.
        fault: Why the reader must deliver no more, or "". The stream writes it, and the reader raises it.
    """

    def __init__(self, share: Share, *, runs_on: bool = False, by_loader: bool = True) -> None:
        # The share is not kept, since it may hold a whole epoch's arrays.
        self.position = share.position
        self.first_step = share.start
        self.steps_left = share.stop - share.start
        self.steps_per_epoch = share.length
        self.fingerprint = share.plan.fingerprint
        self.past = share.past
        self.runs_on = runs_on
        self.by_loader = by_loader
        self.count = 0
        self.held = 0
        self.counter: Callable[[], int] | None = None
        self.check: Callable[[], None] | None = None
        self.fault = ""
        self.is_inner = False  # It began inside a step of another pass.
        self.by_steps = False  # It is the pass of a loop over steps.
        self.claimed = False  # It feeds such a loop, which counts in its place.
        self.left_inside = False  # That loop was left before the epoch's end.
        self.count_at_move = 0  # What it had delivered when the stream last moved.

    def delivered(self) -> int:
        """How many batches the reader has delivered so far."""
        return max(0, self.counter() if self.counter else self.count)

    def is_peek(self) -> bool:
        """Whether it has delivered one batch, and has more."""
        # A counter stops at the epoch's end, so it cannot tell a held last batch from a delivered one.
        return self.delivered() == 1 + self.held and self.steps_left > 1 + (self.held if self.counter else 0)

    def place_after(self, count: int) -> tuple[int, int]:
        """The epoch and the step that come after this many batches."""
        if count < self.steps_left or not self.runs_on:
            return self.position.epoch, self.first_step + count
        epochs, index = divmod(count - self.steps_left, max(1, self.steps_per_epoch))
        return self.position.epoch + 1 + epochs, index

    def last_epoch(self) -> int:
        """The epoch of the last batch that it has delivered."""
        return self.place_after(self.delivered() - 1)[0]

    def has_finished(self, epoch: int) -> bool:
        """Whether it has delivered this epoch's last batch."""
        later = epoch - self.position.epoch
        return self.delivered() >= self.steps_left + later * self.steps_per_epoch

    def end(self) -> tuple[Position, int]:
        """Where it began, and how many batches of that epoch it has delivered."""
        return self.position, min(self.delivered(), self.steps_left)


_FIRST_KEPT = 8  # The training's pass is among the first, or among the last.
_LAST_KEPT = 24


class Bookmark:
    """Where a stream stands. Only the stream holds it.

    Attributes:
        position: Where the current pass has begun, or the next one will. Inside a loop, `step` is how far it has come.
        finished: Whether the epoch has been trained to its end, so that training goes on with the next.
        step: The step that a loop is in, or None.
        latest: The last step that any loop has yielded, or None.
        trained: The last step that `run` has yielded, until the position is moved past it.
        ran_to: The furthest position that `run` or `epochs` has reached since the last restore, or None.
        after_run: Whether `run` was the last to write the position.
        interrupted: Whether `run` was left by `break` or an exception, and nothing has moved the position since.
        is_set: Whether `set_epoch` has named this epoch.
        loops: How many loops over `epochs` or `run` are open. They too hold the epoch.
        runs: How many times `run` has begun.
        restored: Whether this run goes on from a state.
        landed: "restore", "skip" or "ban", if that call has set the position and no loop or `set_epoch` has followed.
        just_skipped: Whether `skip` has set the position, and no pass has begun since.
        home: `position` and `finished` before rule 3 moved them, or None.
        unsure: Whether `set_plan` has ended a restored epoch because of a pass that may not have trained it.
        moves: How many times the position was written.
        jumps: How many of those times were a restore, a skip or a ban.
    """

    def __init__(self) -> None:
        self.position = Position()
        self.finished = False
        self.step: Step | None = None
        self.latest: Step | None = None
        self.trained: Step | None = None
        self.ran_to: Position | None = None
        self.after_run = False
        self.interrupted = False
        self.is_set = False
        self.loops = 0
        self.runs = 0
        self.restored = False
        self.landed = ""
        self.just_skipped = False
        self.unsure = False
        self.moves = 0
        self.jumps = 0
        self.home: tuple[Position, bool] | None = None
        self._unread = 0  # no earlier epoch is left for rule 3
        # These lists are replaced and never changed, since any thread may read them.
        self._passes: list[Pass] = []
        self._readers: list[weakref.ref[Pass]] = []

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the position, but none of the loops and readers."""
        steps = dict.fromkeys(("step", "latest", "trained"))
        return {**vars(self), **steps, "loops": 0, "_passes": [], "_readers": []}

    @property
    def believed(self) -> bool:
        """Whether every pass reads the current epoch."""
        return self.is_set or self.loops > 0

    def move(self, position: Position, finished: bool = False) -> None:
        """Write the position, and forget what has been read."""
        self.position = position
        self.finished = finished
        self.after_run = self.interrupted = self.unsure = False
        self.trained = self.home = None
        self._unread = 0
        self.moves += 1
        # A loader with workers begins its pass when it is opened, which may be before `set_epoch`.
        self._passes = [one for one in self.readers() if one.runs_on or one.end() == (position, 0)]
        for one in self.readers():
            one.count_at_move = one.delivered()
            if not one.count_at_move and one.position != position and not one.fault:
                one.fault = (
                    "This iterator was made before the sampler moved, and its workers have loaded batches of epoch "
                    f"{one.position.epoch} already. Call set_epoch or restore first, and then iter(loader)."
                )

    def go_home(self) -> None:
        """Undo what rule 3 has done."""
        if self.home:
            self.position, self.finished = self.home
            self.home = None

    def set_epoch(self, epoch: int) -> None:
        """Move to the start of an epoch. If it is the current epoch, the place inside it is kept."""
        current = (self.home[0] if self.home else self.position).epoch
        if self.landed and epoch < current:
            raise RuntimeError(
                f"{self.landed} has moved the sampler to epoch {current}, and set_epoch({epoch}) would go back to "
                "trained data. Loop over sampler.run(), sampler.epochs(n) or range(sampler.epoch, n). A trainer counts "
                "its own epochs, so resume it from the same checkpoint, and skip only within the epoch."
            )
        self.go_home()
        trained = self.trained if epoch == current else None
        self.move(self.position if epoch == current else Position(epoch))
        self.step = self.step if epoch == current else None
        self.trained = trained
        self.landed = ""
        for one in self._passes:  # These run on by themselves, and may have read ahead. But none may lag behind.
            next_epoch = one.place_after(one.delivered())[0]
            if next_epoch < epoch and not one.left_inside and not one.fault:
                one.fault = (
                    f"This iterator will give epoch {next_epoch}, but the sampler is at epoch {epoch}. Make a new "
                    "iterator after set_epoch."
                )

    def jump(self, position: Position, call: str) -> None:
        """Move for "restore", "skip" or "ban". No iterator that has begun can follow."""
        self.stop_readers(
            f"{call} was called after this iterator began, and it would go on with the "
            f"{'skipped' if call == 'skip' else 'old'} batches. Make a new iterator after {call}, or loop over "
            "sampler.run(), which follows by itself."
        )
        self.is_set &= position.epoch == self.position.epoch
        self.move(position)
        self.step = None
        self.landed = call
        self.just_skipped = call == "skip"
        self.jumps += 1
        if call == "restore":
            self.restored = True
            self.ran_to = None

    def change_plan(self, position: Position, finished: bool) -> None:
        """Move to where another plan begins. No iterator that has begun can follow."""
        self.stop_readers("This iterator began before set_plan. Make a new one after set_plan.")
        home, unread, trained = self.home, self.first_unread(), self.trained
        self.move(position, finished)
        self._unread = unread
        self.trained = trained
        if home and home[0] == home[0].epoch_start() and not home[1]:
            self.home = home

    def advance(self, position: Position) -> None:
        """Move on for rule 3. `go_home` undoes it."""
        if position != self.position:
            self.home = self.home or (self.position, self.finished)
            self.position = position
            self.finished = False

    def note(self, new: Pass) -> None:
        """Note a pass that has begun. One that runs inside a step of `run` does not count."""
        self.just_skipped = False
        self._readers = [weakref.ref(one) for one in (*self.readers(), new)]
        new.is_inner = self.step is not None
        if self.trained is None:
            passes = [*self._passes, new]
            self._passes = passes[:_FIRST_KEPT] + passes[_FIRST_KEPT:][-_LAST_KEPT:]

    def readers(self) -> list[Pass]:
        """The passes that may still deliver batches, and some that cannot. The oldest is first."""
        return [one for one in (reference() for reference in self._readers) if one]

    def passes(self) -> list[Pass]:
        """The passes that have delivered a batch since the last move."""
        return [one for one in self._passes if not one.claimed and one.delivered() > one.count_at_move]

    def first_unread(self) -> int:
        """For rule 3: the epoch after all that loaders have read. It is 0 if they have only peeked."""
        unread, after_peek = self._unread, False
        for one in self.passes():
            if one.by_loader:
                if after_peek or not one.is_peek():
                    unread = max(unread, one.last_epoch() + 1)
                after_peek = one.is_peek()
        return unread

    def stops(self) -> set[int | None]:
        """For each pass but a peek, the step before which it has stopped. None stands for the end of this epoch."""
        return {
            None if one.has_finished(self.position.epoch) else one.place_after(one.delivered())[1]
            for one in self._trainings()
            if not one.is_peek()
        }

    def was_read(self) -> bool | None:
        """Whether every pass has read this epoch to its end. It is None if there were only peeks."""
        whole = [one.has_finished(self.position.epoch) for one in self._trainings() if not one.is_peek()]
        return all(whole) if whole else None

    def _trainings(self) -> list[Pass]:
        """The passes that may have trained this epoch. If there was a loop over steps, only such loops count."""
        epoch = self.position.epoch
        passes = [one for one in self.passes() if not one.is_inner and one.position.epoch <= epoch <= one.last_epoch()]
        return [one for one in passes if one.by_steps] or passes

    def stop_readers(self, fault: str) -> None:
        """Make the iterators that have begun raise this."""
        for one in self.readers():
            if not one.claimed:  # A loop over steps checks for itself, and its loader may be read by another thread.
                one.fault = fault
