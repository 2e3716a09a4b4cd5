"""What has been read from a stream since it last moved.

A *pass* is one reading of a stream: a training epoch, a peek, or a pass for the data's mean. Passes never move the
position. They are counted to warn of a forgotten `set_epoch`, to tell whether an epoch was finished, and to
tell how far a loader has come.
"""

from __future__ import annotations

import itertools
import operator
import weakref
from typing import Any, Callable

from ..system.stack import warn
from .layout import Position
from .share import Share

_MOST_REMEMBERED = 32
_MOST_PEEKS = 10
_LONGEST_PEEK = 5  # batches
_SERIALS = itertools.count()


class Pass:
    """One reading of a stream. Its reader calls `start`, and then adds 1 to `count` for each request for a batch.

    Args:
        counter: A function that gives the count, for a reader that cannot keep `count` itself.
        runs_on: Whether the reader goes on to later epochs by itself.
        quiet: Whether it may read a whole epoch again without a warning.
    """

    def __init__(self, counter: Callable[[], int] | None = None, *, runs_on: bool = False, quiet: bool = False) -> None:
        self.count, self.counter, self.runs_on, self.quiet = 0, counter, runs_on, quiet
        self.serial, self.noted = next(_SERIALS), 0
        self.ignored = False  # It ran inside another pass, or `steps` counts its batches.
        self.by_steps = False
        self.open: bool | None = None  # whether it may deliver more; None for a reader that cannot tell
        self.left_unfinished = False  # by `steps`
        self.read_to_end = False  # for a reader whose count stops early
        self.outdated_at: int | None = None  # its count when the stream got another plan
        self.position: Position | None = None
        self.fingerprint, self.first_step, self.steps_left, self.steps_per_epoch = "", 0, 0, 0
        self.shuffles = False

    def start(self, share: Share) -> None:
        """Note where the reading begins. The share is not kept, since it may hold a whole epoch's arrays."""
        self.first_step, self.steps_left, self.steps_per_epoch = share.start, share.stop - share.start, share.length
        self.fingerprint, self.shuffles = share.plan.fingerprint, share.plan.traits.shuffles
        self.position = share.position

    def delivered(self) -> int:
        """How many batches the reader has delivered so far."""
        return max(0, self.counter() if self.counter else self.count)

    def progress(self, epoch: int) -> tuple[int, int]:
        """How many steps of an epoch have been delivered, and how many there are."""
        later = epoch - self.position.epoch if self.position else -1
        if later == 0:
            return self.delivered(), self.steps_left
        if later > 0 and self.runs_on:
            before = self.steps_left + (later - 1) * self.steps_per_epoch
            return max(0, self.delivered() - before), self.steps_per_epoch
        return 0, 0

    def place_after(self, count: int) -> tuple[int, int]:
        """The epoch and the step that come after this many steps."""
        assert self.position
        if count < self.steps_left or not self.runs_on:
            return self.position.epoch, self.first_step + count
        epochs, index = divmod(count - self.steps_left, max(1, self.steps_per_epoch))
        return self.position.epoch + 1 + epochs, index


class PassLog:
    """The passes of a stream, or of one loader, since the last move.

    One that ran inside another, as a callback's peek does, is left out.
    """

    def __init__(self) -> None:
        self.begun, self.moves = 0, 0
        self._alive: list[weakref.ref[Pass]] = []  # Lists are replaced and never changed, since any thread may read.
        self._counted: list[Pass] = []
        self._warned = False

    def __getstate__(self) -> dict[str, Any]:
        """A copy keeps what a loader has delivered, which is a part of its state."""
        return {**vars(PassLog()), "moves": self.moves, "_counted": [p for p in self._counted if p.open is not None]}

    def alive(self) -> list[Pass]:
        """All passes whose reader still exists, including those that began before the last move."""
        return [one for one in (reference() for reference in self._alive) if one]

    def add(self, new: Pass, epoch: int) -> None:
        """Say that a pass has begun."""
        self._progress(epoch)
        self._alive = [weakref.ref(one) for one in (*self.alive(), new)]
        older, recent = self._counted[:-_MOST_REMEMBERED], self._counted[-_MOST_REMEMBERED:]
        self._counted = [*{(one.delivered(), one.open): one for one in older}.values(), *recent, new]
        self.begun += 1

    def end(self, one: Pass, epoch: int) -> None:
        """Say that an open pass will deliver no more."""
        self._progress(epoch)
        one.open = False

    def any_open(self, epoch: int) -> bool:
        """Whether a pass that counts can still deliver batches."""
        return any(one.open for one, _, _ in self._progress(epoch))

    def steps_trained(self, position: Position) -> int:
        """How many steps the training has had from this position. In doubt, it is the fewest, so none is skipped."""
        passes = [(one, done) for one, done, _ in self._progress(position.epoch) if one.position == position]
        running = {done for one, done in passes if one.open and done > 1}
        counts = running or {done for one, done in passes if one.open or done > 1} or {done for _, done in passes}
        if len(counts) > 1:
            warn(
                f"The loader has made passes of {sorted(counts)} batches in this epoch, and cannot tell which one "
                f"was the training. It saves {min(counts)} as the number of batches done, so that nothing is "
                "skipped. Call loader.set_epoch(epoch) before training, and use a second loader for other passes."
            )
        return min(counts, default=0)

    def follow(self, moves: int) -> PassLog:
        """Forget the passes if the stream has moved. Those that go on will count again."""
        if moves == self.moves:
            return self
        self.moves = moves
        for one in self.alive():
            one.ignored, one.noted = False, one.delivered()
        self._counted = []
        return self

    def ran_through(self, epoch: int, fingerprint: str | None = None) -> bool | None:
        """Whether every pass read the epoch to its end. With a fingerprint, only the passes of that plan count.

        Peeks do not count. A peek is a pass of one batch, or a short pass that comes before a whole one. The result is
        None if there were only peeks.
        """
        passes = (entry for entry in self._training(epoch) if fingerprint in (None, entry[0].fingerprint))
        counts = [(done, total) for _, done, total in passes if done > 1 or done >= total]
        whole = [done >= total for done, total in counts]
        short = [done <= max(2, min(_LONGEST_PEEK, total // 2)) for done, total in counts]
        return whole[-1] and all(map(operator.or_, whole, short)) if counts else None

    def gave_a_step(self, epoch: int) -> bool:
        """Whether a loop over `steps` has had a step of the epoch, even just one."""
        return any(one.by_steps for one, _, _ in self._progress(epoch))

    def check_plans(self) -> None:
        """Warn if a pass that began before `set_plan` has gone on with the old plan."""
        for one in self.alive():
            if one.outdated_at is not None and one.runs_on and one.delivered() > one.outdated_at:
                one.outdated_at = None
                warn("An iterator from before set_plan went on with the old plan. Make a new one after set_plan.")

    def review(self, epoch: int) -> None:
        """Warn, once, if a shuffled or restored epoch is being read again and again."""
        self.check_plans()
        passes = [] if self._warned else self._training(epoch)
        passes = [
            (one, total if one.read_to_end and done > 1 else done, total)
            for one, done, total in passes
            if one.shuffles or one.first_step
        ]
        whole = sum(done >= max(2, total) and not one.quiet for one, done, total in passes)
        partial = [done for _, done, total in passes if done < total]
        if whole > 1 or sum(done > 1 for done in partial) > 2 or len(partial) >= _MOST_PEEKS:
            self._warned, first_step = True, passes[-1][0].first_step
            what = "was run through again" if whole > 1 else f"was begun {len(partial)} times and never finished"
            how = f"from the restored step {first_step}" if first_step else "in the same order"
            warn(
                f"Epoch {epoch} {what}, {how}. "
                "Call sampler.set_epoch(epoch) before each epoch, or loop over sampler.epochs(n)."
            )

    def _training(self, epoch: int) -> list[tuple[Pass, int, int]]:
        """The passes that count as training. If some came through `steps`, only those count."""
        passes = self._progress(epoch)
        return [entry for entry in passes if entry[0].by_steps] or passes

    def _progress(self, epoch: int) -> list[tuple[Pass, int, int]]:
        # The oldest pass that has gone on since we last looked is the outer one. Those begun after it ran inside it,
        # unless they are known to be still open.
        known = sorted({*self._counted, *self.alive()}, key=lambda one: one.serial)
        outer, counted = None, set(self._counted)
        for one in known:
            count = one.delivered()
            if one.open is not None and one not in counted:  # A loader's pass from before the move counts from now on.
                if count != one.noted and not one.ignored:
                    one.serial = next(_SERIALS)
                    counted.add(one)
            elif outer and not one.open:
                one.ignored |= count > 0
            elif count != one.noted and not one.ignored:
                outer = outer or one
                counted.add(one)
            one.noted = count
        self._counted = [one for one in known if not one.ignored and one in counted]
        progress = ((one, *one.progress(epoch)) for one in self._counted)
        return [(one, done, total) for one, done, total in progress if done and total]
