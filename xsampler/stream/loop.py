"""The loops over epochs and steps, and the checks that each batch is the one that its step describes."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any, Generator, Iterable, Iterator, NamedTuple, Tuple

from ..arguments import MAX_EPOCH, MAX_SAMPLES
from . import changes
from .bookmark import Pass
from .counting import Position
from .share import Share
from .step import Step

if TYPE_CHECKING:
    from .stream import BaseStream

NO_LIMIT = MAX_EPOCH * MAX_SAMPLES
_MOST_RETURNS = 10
_AGAIN = "Call sampler.steps(loader) again for each epoch."

Pairs = Generator[Tuple[Step, Any], None, None]


class Limit(NamedTuple):
    """Where `run` stops."""

    epochs: int
    steps: int
    updates: int

    def is_reached(self, stream: BaseStream, position: Position) -> bool:
        if position.epoch >= self.epochs:
            return True
        return stream.feed.steps_before(position) >= self.steps or stream.feed.updates_before(position) >= self.updates


def run(stream: BaseStream, loader: Iterable[Any] | None, limit: Limit) -> Pairs:
    mark, feed = stream._bookmark, stream.feed
    _begin_loop(stream)
    if mark.ran_to and limit.is_reached(stream, mark.ran_to) and limit.is_reached(stream, feed.next_position()):
        raise _empty_loop()
    _, most_steps, most_updates = limit
    step = None
    mark.loops += 1
    number = mark.runs = mark.runs + 1
    try:
        while stream.steps_per_epoch and not limit.is_reached(stream, feed.next_position()):
            stream._enter_epoch(feed.next_position().epoch)
            step = mark.step = None
            pairs = _pairs(stream, loader)
            for pair in pairs:
                if step is None and limit.is_reached(stream, mark.position):  # Opening the loader restored a state.
                    pairs.close()
                    mark.move(mark.position)
                    return
                step = mark.trained = pair[0]
                yield pair
                if mark.trained is not step:  # The body has moved the sampler.
                    if mark.runs != number:
                        raise RuntimeError(
                            "Another run has taken steps from this sampler inside this run. For a validation or a "
                            "look at the data, use a second sampler."
                        )
                    break
                ends = most_updates < NO_LIMIT and step.update + 1 >= most_updates and step.ends_update
                if ends or step.global_index + 1 >= most_steps:
                    break
            pairs.close()
            mark.finished |= step is None
            stream._leave_step()
    finally:
        mark.loops -= 1
        if step and mark.trained is step:
            stream._leave_step()
            mark.interrupted = True


def epochs(stream: BaseStream, n: int) -> Iterator[int]:
    mark, feed = stream._bookmark, stream.feed
    _begin_loop(stream)
    if mark.loops:  # An earlier loop was left, but is still held.
        _leave_epoch(stream)
    epoch = feed.next_position().epoch
    if mark.ran_to and n <= min(epoch, mark.ran_to.epoch):
        raise _empty_loop()
    returns: list[Position] = []
    while epoch < n:
        stream._enter_epoch(epoch)
        mark.step = None  # A loop over steps may be left, but still held.
        jumps = mark.jumps
        mark.loops += 1
        try:
            yield epoch
        finally:
            mark.loops -= 1
            if stream.epoch == epoch or mark.jumps != jumps:
                _leave_epoch(stream)
        if mark.jumps == jumps:
            if stream.epoch >= epoch:
                changes.pass_over(stream, stream.epoch + 1)
            mark.finished = stream.epoch >= epoch
            epoch = max(epoch, stream.epoch) + 1
            mark.ran_to = max(mark.ran_to or Position(), Position(epoch))
            continue
        # The body rolled back, or a stateful loader restored its state when it was opened.
        mark.finished = mark.was_read() is not None
        epoch = feed.next_position().epoch
        returns.append(mark.position)
        if returns[-_MOST_RETURNS:].count(mark.position) == _MOST_RETURNS:
            raise RuntimeError(
                f"The loop went back to the same position in epoch {stream.epoch} {_MOST_RETURNS} times, and may "
                "never end. To go back to earlier weights only, do not restore the sampler."
            )


def _begin_loop(stream: BaseStream) -> None:
    stream._leave_step()
    stream._go_home()
    if stream._bookmark.unsure:
        raise RuntimeError(
            f"A pass has read the rest of the restored epoch {stream.epoch}, and set_plan has followed. If that pass "
            f"was the training, call set_epoch({stream.epoch + 1}) now. If it was not, restore again, and change the "
            "plan only after run has finished the epoch."
        )


def _empty_loop() -> RuntimeError:
    return RuntimeError(
        "This sampler has already run to this limit, so the loop would be empty. To read the data once more, as for a "
        "validation, loop over sampler.steps(loader). To train on, pass a higher limit."
    )


def _leave_epoch(stream: BaseStream) -> None:
    """An epoch that was read to its end is finished, however the loop was left."""
    read = stream._bookmark.was_read()
    if read is not None:
        stream._bookmark.finished = read


class Steps(Generator[Tuple[Step, Any], None, None]):
    """A generator of one epoch's `(step, batch)`. Unlike an ordinary generator, it raises if it is used again."""

    def __init__(self, stream: BaseStream, loader: Iterable[Any] | None) -> None:
        self._stream = stream
        self._own: list[Pass] = []
        self._pairs = _pairs(stream, loader, self._own)
        self._loops = 0
        self._empty_loops = 0

    def __iter__(self) -> Pairs:
        self._check_epoch()
        if not self._has_ended():
            self._loops += 1
            return self._pairs
        self._empty_loops += 1
        if self._loops == 1 or self._empty_loops > 1:  # A loop that takes slices ends with one empty slice.
            raise RuntimeError(f"These steps are used up, so this loop would be empty. {_AGAIN}")
        return self._pairs

    def send(self, value: None) -> tuple[Step, Any]:
        if self._has_ended():
            self._check_epoch()
        return next(self._pairs)

    def throw(self, *error: Any) -> tuple[Step, Any]:
        return self._pairs.throw(*error)

    def _has_ended(self) -> bool:
        return bool(self._own) and self._pairs.gi_frame is None  # type: ignore[attr-defined]

    def _check_epoch(self) -> None:
        if self._own and self._own[0].position.epoch != self._stream.epoch:
            raise RuntimeError(
                f"These are the steps of epoch {self._own[0].position.epoch}, but the sampler has moved to "
                f"{self._stream.epoch}. {_AGAIN}"
            )


def _pairs(stream: BaseStream, loader: Iterable[Any] | None, report: list[Pass] | None = None) -> Pairs:
    """One epoch's steps with their batches. The loop's own pass is appended to `report`."""
    mark = stream._bookmark
    batches, feeder = _opened(stream, loader)
    share = stream.share()
    own = Pass(share)
    own.by_steps = True
    mark.note(own)
    if report is not None:
        report.append(own)
    outer, index, jumps = mark.step, share.start, mark.jumps
    step, readers, before = None, mark._readers, None
    try:
        for batch in batches:
            if before is not None and feeder:
                _check_not_restarted(stream, feeder, before)
            if index == share.stop:
                raise _miscount(f"more than the {own.steps_left} batches")
            own.count += 1
            step = mark.step = mark.latest = Step(share, index)
            yield step, batch
            index += 1
            if index < share.stop and (mark.jumps != jumps or stream._plan is not share.plan):
                _check_can_go_on(stream, own, jumps, index - 1)
            before = None if mark._readers is readers else _counts(stream)
            readers = mark._readers
        if index < share.stop:
            raise _miscount(f"only {own.count} of the {own.steps_left} batches")
    finally:
        if mark.step is step:
            mark.step = outer
        if feeder:
            feeder.left_inside = own.count < own.steps_left
            feeder.claimed = not feeder.runs_on
            feeder.count_at_move = feeder.delivered()


def _opened(stream: BaseStream, loader: Iterable[Any] | None) -> tuple[Iterator[Any], Pass | None]:
    """The loader's batches, and the pass that they come from.

    It takes the first batch, because a loader may begin its pass, or restore a state, only then.
    """
    mark, feed = stream._bookmark, stream.feed
    before, moves, jumps, epoch = _counts(stream), mark.moves, mark.jumps, stream.epoch
    direct = feed.is_loader(loader)
    if direct:
        feed.check_loader(loader)
    if not (mark.believed or mark.finished) and stream.share().used_up:  # The rest of this epoch is empty.
        mark.finished = True
        return iter(()), None
    batches = feed.requests() if loader is None else feed.open_loader(loader)
    first = list(itertools.islice(batches, 1))
    if mark.moves != moves and mark.jumps == jumps and stream.epoch != epoch:
        raise RuntimeError(
            f"The loader moved the sampler from epoch {epoch} to epoch {stream.epoch}. Pass the loader that is built "
            "on this sampler, without the wrapper that sets its own epochs."
        )
    # An older pass that has gone on too belongs to a thread that is reading ahead for something else.
    # If none has gone on, a wrapper may have read this batch in advance.
    feeders = _advanced(stream, before)
    if not feeders and not direct:
        feeders = [one for one in mark.passes()[-1:] if not one.by_steps and not one.is_peek()]
    feeder = feeders[-1] if feeders else None
    if feeder:
        _check_start(stream, feeder, before.get(feeder, 0), direct)
        feeder.claimed = True
        if feeder.check and not direct:
            feeder.check()
    elif first and feed.reports_passes and not isinstance(loader, (list, tuple)):
        raise ValueError(
            "The loader does not use this sampler. It was built on another sampler object or on none, or its dataset "
            "is an iterable one. Build the loader on this sampler, with a dataset that has __getitem__."
        )
    elif first:
        feed.check_faults()
        feed.check_pass(can_advance=False)
    return itertools.chain(first, batches), feeder


def _counts(stream: BaseStream) -> dict[Pass, int]:
    return {one: one.delivered() for one in stream._bookmark.readers()}


def _advanced(stream: BaseStream, before: dict[Pass, int]) -> list[Pass]:
    """The passes that the loader has drawn from, however it is wrapped."""
    return [one for one, count in _counts(stream).items() if count > before.get(one, 0)]


def _check_start(stream: BaseStream, feeder: Pass, count: int, direct: bool) -> None:
    """Raise unless a pass that has delivered `count` batches goes on at the stream's position."""
    if feeder.fingerprint != stream.plan.fingerprint:
        raise RuntimeError("This iterator began before set_plan. Make a new one, or pass the loader itself.")
    at_epoch, at_step = feeder.place_after(count)
    if (at_epoch, at_step) == (stream.epoch + 1, 0) and not stream._bookmark.believed:
        stream._advance(Position(at_epoch))
    epoch, start = stream.epoch, stream.start_step
    if count > 0 and at_step > (start if at_epoch == epoch else 0):
        if direct or feeder.left_inside or feeder.position.epoch > epoch or at_epoch != epoch:
            raise RuntimeError(
                "This iterator was left inside an epoch, and would go on from there. To end epochs early, make "
                "a new iterator for each epoch, or pass the loader itself."
            )
    elif (at_epoch, at_step) != (epoch, start):
        raise RuntimeError(
            f"This iterator will give epoch {at_epoch} from step {at_step}, but the sampler is at epoch {epoch}, step "
            f"{start}. Loop over sampler.epochs(n), or make a new iterator after set_epoch."
        )


def _check_can_go_on(stream: BaseStream, own: Pass, jumps: int, index: int) -> None:
    if stream._bookmark.jumps != jumps:
        raise RuntimeError(
            f"ban, skip or restore was called at step {index}, and this loop would go on with the skipped batches or "
            "the old ones. Leave it with break after skip or restore or ban. sampler.run() follows them by itself."
        )
    if stream.plan.fingerprint != own.fingerprint:
        raise changes.inside_epoch(index, own.position.epoch)


def _check_not_restarted(stream: BaseStream, feeder: Pass, before: dict[Pass, int]) -> None:
    """Another pass has begun inside the step. Raise if the next batch came from that one."""
    readers, advanced = list(_counts(stream)), _advanced(stream, before)
    if feeder not in advanced and any(one in advanced for one in readers[readers.index(feeder) :]):
        raise RuntimeError(
            "The loader was iterated again inside this loop, and that restarted it: with persistent_workers=True, "
            "torch's DataLoader has only one iterator. Use xsampler_torch.DataLoader, or peek at a second loader."
        )


def _miscount(delivered: str) -> RuntimeError:
    return RuntimeError(
        f"The loader gave {delivered} that the sampler has for this epoch. Check that it uses this sampler, that it "
        "batches with the sampler's batch size and drops nothing, and that nothing shards it a second time."
    )


def after_updates(share: Share, count: int) -> Position:
    """The position that is `count` updates after a share's start. A half-done update is the first of them."""
    position = share.position
    if share.counter.updates:
        return Position(*share.counter.updates.start(share.counter.updates_before(position) + count))
    # Rank 0 has every step, even with tail="uneven".
    share = Share(share.plan, 0, share.layout, share.tail, position, share.history)
    if share.start + count < share.stop:
        return share.position_before(share.start + count)
    epochs, index = divmod(share.start + count - share.stop, share.length)
    return share.at(Position(position.epoch + 1 + epochs)).position_before(index)
