"""One loop over the steps of many epochs, and jumps inside it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Iterable, Iterator

from ..inputs.limits import MAX_EPOCH, MAX_SAMPLES
from .layout import Position
from .share import Share
from .step import Step

if TYPE_CHECKING:
    from .stream import BaseStream

NO_LIMIT = MAX_EPOCH * MAX_SAMPLES


def run(
    stream: BaseStream, loader: Iterable[Any] | None, epochs: int, steps: int, updates: int
) -> Iterator[tuple[Step, Any]]:
    bookmark, start = stream.bookmark, stream.next_position()
    if stream.steps_before(start) >= steps or stream.updates_before(start) >= updates or not stream.steps_per_epoch:
        return
    for _ in stream.epochs(epochs):
        for step, batch in stream.steps(loader):
            update = step.update if updates < NO_LIMIT else 0
            if step.global_index >= steps or update >= updates:  # A stateful loader or a skip has moved the stream.
                bookmark.go_to(bookmark.position)  # This step was read, but not trained.
                return
            restores = bookmark.restores
            yield step, batch
            if bookmark.restores != restores:
                bookmark.unread = True  # Whatever has been read since was not the training.
                break
            if step.global_index + 1 == steps or (update + 1 == updates and step.ends_update):
                _stop_after(stream, step)
                return


def _stop_after(stream: BaseStream, step: Step) -> None:
    """Move to just after this step, so that another `run` with a higher limit goes on from there."""
    share = stream.share()
    if step.index + 1 < share.stop and not stream.bookmark.finished:
        stream.bookmark.go_to(share.position_before(step.index + 1))
    else:
        stream.bookmark.finish_epoch()


def reached(stream: BaseStream, call: str) -> Position:
    """How far the training has come: to the end of the step that a loop is in, or else to the stream's position."""
    bookmark, share = stream.bookmark, stream.share()
    if bookmark.finished:
        ended = stream.history_so_far()[-1].epoch > stream.epoch  # The plan has changed since.
        return Position(stream.epoch, len(stream.plan)) if ended else share.position_after(share.stop - 1)
    if bookmark.step and bookmark.step.epoch == stream.epoch:
        return share.position_after(bookmark.step.index)
    passes = bookmark.passes
    if passes.ran_through(stream.epoch, stream.plan.fingerprint) is not None or passes.gave_a_step(stream.epoch):
        raise RuntimeError(
            f"Batches of epoch {stream.epoch} have been read, and {call} cannot tell how many were trained on. Call it "
            "inside a loop over sampler.run(), or first call restore with the last step's checkpoint."
        )
    return bookmark.position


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
