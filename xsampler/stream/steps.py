"""The loop over one epoch's steps, and the checks that each batch is the one that its step describes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Generator, Iterable, Iterator, Tuple

from ..system.stack import warn
from .passes import Pass
from .share import Share
from .step import Step
from .wrappers import loaders_within, without_progress_bar

if TYPE_CHECKING:
    from .stream import BaseStream

_AGAIN = "Call sampler.steps(loader) again for each epoch."


class Steps(Generator[Tuple[Step, Any], None, None]):
    """A generator of one epoch's `(step, batch)`. Unlike an ordinary generator, it complains if it is used again."""

    def __init__(self, stream: BaseStream, loader: Iterable[Any] | None) -> None:
        self._stream, self._reading = stream, _Reading(stream)
        self._pairs = self._reading.pairs(loader)
        self._loops = self._loops_after_end = 0

    def __iter__(self) -> Generator[tuple[Step, Any], None, None]:
        self._check_epoch()
        if not self._reading.ended:
            self._loops += 1
        else:  # A loop that takes the steps in slices ends with one empty slice. That is not a mistake.
            self._loops_after_end += 1
            if self._loops == 1 or self._loops_after_end > 1:
                warn(f"These steps are used up, so this loop is empty. {_AGAIN}")
        return self._pairs

    def send(self, value: None) -> tuple[Step, Any]:
        if self._reading.ended:
            self._check_epoch()
        return next(self._pairs)

    def throw(self, *error: Any) -> tuple[Step, Any]:
        return self._pairs.throw(*error)

    def _check_epoch(self) -> None:
        epoch = self._reading.epoch
        if epoch is not None and epoch != self._stream.epoch:
            raise RuntimeError(
                f"These are the steps of epoch {epoch}, but the sampler has moved to {self._stream.epoch}. {_AGAIN}"
            )


class _Reading:
    def __init__(self, stream: BaseStream) -> None:
        self._stream, self._log = stream, stream.bookmark.passes
        self.epoch: int | None = None
        self.ended = False

    def pairs(self, loader: Iterable[Any] | None) -> Generator[tuple[Step, Any], None, None]:
        stream, log, bare = self._stream, self._log, without_progress_bar(loader)
        direct = stream.is_loader(bare)
        if direct:
            stream.check_loader(bare)
        before = self._counts()
        batches: Iterator[Any] = stream.share().lists(stream.seeded) if loader is None else stream.open_loader(loader)
        share, own = stream.share(), stream.bookmark.begin_pass(Pass())
        own.start(share)
        own.by_steps = True
        self.epoch, index = stream.epoch, share.start
        feeders: list[Pass] = []
        begun, watched, bookmark = log.begun, None, stream.bookmark
        for batch in batches:
            stream.check_delivered()
            if index == share.start:
                feeders = [] if loader is None else self._advanced(before)
                self._check_start(share, feeders, before, direct)
                if loader is not None and not direct:
                    self._check_wrapped([loader, batches], fed=bool(feeders))
                begun = log.begun
            if watched is not None:
                self._check_not_restarted(feeders, watched)
            if index == share.stop:
                raise _miscount(f"more than the {own.steps_left} batches")
            own.count += 1
            if own.count == 2 or own.count == own.steps_left:
                stream.bookmark.review_passes()
            for feeder in feeders:
                feeder.left_unfinished = index + 1 < share.stop
            step, outer, skips = Step(share, index), bookmark.step, bookmark.skips
            bookmark.step = step
            try:
                yield step, batch
            finally:
                if bookmark.step is step:
                    bookmark.step = outer
            if bookmark.skips != skips:
                raise RuntimeError(
                    f"skip was called at step {index}, and this loop would go on with the skipped batches. Leave it "
                    "with break after skip, or loop over sampler.run(), which follows a skip by itself."
                )
            index += 1
            if stream.plan is not share.plan and index < share.stop and stream.plan.fingerprint != own.fingerprint:
                raise RuntimeError(
                    f"set_plan was called at step {index - 1}, inside epoch {self.epoch}. Call it between epochs, "
                    "or at an epoch's last step."
                )
            watched, begun = None if log.begun == begun else self._counts(), log.begun
        if index < share.stop:
            stream.check_delivered()
            raise _miscount(f"only {own.count} of the {own.steps_left} batches")
        own.count += 1
        self.ended = True
        stream.bookmark.review_passes()

    def _counts(self) -> dict[Pass, int]:
        return {one: one.delivered() for one in self._log.alive()}

    def _advanced(self, before: dict[Pass, int]) -> list[Pass]:
        """The passes that the loader has drawn from, however it is wrapped."""
        return [one for one, count in self._counts().items() if count > before.get(one, 0)]

    def _check_start(self, share: Share, feeders: list[Pass], before: dict[Pass, int], direct: bool) -> None:
        epoch = share.position.epoch
        if self._stream.bookmark.position != share.position:
            raise RuntimeError(
                f"The loader moved the sampler from epoch {epoch} to epoch {self._stream.epoch}, as the loaders of "
                "Accelerate and Fabric do. Call loader.set_epoch(epoch) before each epoch."
            )
        for feeder in feeders:
            feeder.ignored = True
        for feeder in feeders[-1:]:  # An older one belongs to a thread that is reading ahead for something else.
            if feeder.fingerprint != share.plan.fingerprint:
                raise RuntimeError("This iterator began before set_plan. Make a new one, or pass the loader itself.")
            count = before.get(feeder, 0)
            at_epoch, at_step = feeder.place_after(count)
            inside = count > 0 and at_step > (share.start if at_epoch == epoch else 0)
            if inside and (direct or feeder.left_unfinished or at_epoch != epoch):  # A wrapper may read ahead.
                raise RuntimeError(
                    "This iterator was left inside an epoch, and would go on from there. To end epochs early, make "
                    "a new iterator for each epoch, or pass the loader itself."
                )
            if not inside and (at_epoch, at_step) != (epoch, share.start):
                steps = (f" from step {at_step}", f", step {share.start}") if at_epoch == epoch else ("", "")
                raise RuntimeError(
                    f"This iterator goes on to epoch {at_epoch}{steps[0]} by itself, but the sampler is at epoch "
                    f"{epoch}{steps[1]}. Loop over sampler.epochs(n), or make a new iterator after set_epoch."
                )

    def _check_wrapped(self, wrapper: Any, fed: bool) -> None:
        """Check the loaders inside a wrapper.

        A wrapper may also hold loaders for other data. Those are an error only if no loader drew from this stream.
        """
        found = loaders_within(wrapper, self._stream.is_loader)
        ours = [loader for loader in found if self._stream.feeds(loader)]
        for loader in ours or ([] if fed else found):
            self._stream.check_loader(loader)

    def _check_not_restarted(self, feeders: list[Pass], before: dict[Pass, int]) -> None:
        advanced = self._advanced(before)
        if feeders and feeders[-1] not in advanced and any(one.serial > feeders[-1].serial for one in advanced):
            raise RuntimeError(
                "The loader was iterated again inside this loop, and that restarted it: with persistent_workers=True, "
                "torch's DataLoader has only one iterator. Use xsampler_torch.DataLoader, or peek at a second loader."
            )


def _miscount(delivered: str) -> RuntimeError:
    return RuntimeError(
        f"The loader gave {delivered} that the sampler has for this epoch. Check that it uses this sampler, that it "
        "batches with the sampler's batch size and drops nothing, and that nothing shards it a second time."
    )
