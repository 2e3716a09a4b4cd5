"""One loop over the steps of many epochs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Iterable, Iterator

from .step import Step

if TYPE_CHECKING:
    from .stream import BaseStream


def run(stream: BaseStream, loader: Iterable[Any] | None, epochs: int, steps: int) -> Iterator[tuple[Step, Any]]:
    bookmark = stream.bookmark
    if stream.steps_before(stream.next_position()) >= steps or not stream.steps_per_epoch:
        return
    for _ in stream.epochs(epochs):
        for step, batch in stream.steps(loader):
            if step.global_index >= steps:  # A stateful loader has restored its state, or the plan has grown.
                return
            restores = bookmark.restores
            yield step, batch
            if bookmark.restores != restores:
                bookmark.unread = True  # Whatever has been read since was not the training.
                break
            if step.global_index + 1 == steps:
                _stop_after(stream, step)
                return


def _stop_after(stream: BaseStream, step: Step) -> None:
    """Move to just after this step, so that another `run` with a higher limit goes on from there."""
    share = stream.share()
    if step.index + 1 < share.stop and not stream.bookmark.finished:
        stream.bookmark.go_to(share.position_before(step.index + 1))
    else:
        stream.bookmark.finish_epoch()
