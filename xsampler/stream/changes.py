"""Changes to a sampler that is running: `set_plan`, `ban`, and an epoch that is left early."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..plans.base import Plan
from ..plans.contract import Change, differences
from ..plans.reblending import check_child_alone, check_replay
from .counting import Counter, Position, Shape
from .fit import check_world
from .past import Past
from .share import Share

if TYPE_CHECKING:
    from .stream import BaseStream


def set_plan(stream: BaseStream, plan: Plan) -> None:
    share, mark, old, epoch = stream.share(), stream._bookmark, stream.plan, stream.epoch
    twin = Share(plan, share.rank, share.layout, share.tail, share.position.epoch_start())
    check_world(twin)
    inside = share.position != twin.position
    if plan.fingerprint != old.fingerprint or (inside and twin.opened.digest != share.opened.digest):
        # Outside a loop, a whole pass may only have measured the new weights, so it does not count as training.
        read = bool(mark.was_read())
        over = mark.finished or share.used_up or (read and (inside or mark.loops > 0 or mark.step is not None))
        if mark.trained and not over:
            raise inside_epoch(mark.trained.index, epoch)
        if inside and not over:
            fault = differences(old.traits.fingerprint_parts, plan.traits.fingerprint_parts, ("now", "in the new plan"))
            raise ValueError(
                f"The sampler is inside the restored epoch {epoch}, and the new plan differs: "
                f"{fault or 'its function gives something else'}. Build the plan as it was when the checkpoint was "
                "saved, and change it at the next epoch."
            )
        stream._settle()
        # If the new plan runs this epoch after all, `_settle` corrects the history, and `_instead` the rest.
        later = over or read or stream._past.since[:2] == (epoch, len(old))
        instead = (epoch, *_taking_over(stream, plan, False)) if later and not over and read else None
        plan, stream._past = _taking_over(stream, plan, later)
        stream._instead = instead
        counter = Counter(stream._history, share.layout, share.tail)
        if later or stream._history[-1].epoch == epoch + 1:
            stream._history = counter.from_next_epoch(Position(epoch, len(old)), Shape.of(plan))
        else:
            stream._history = counter.from_epoch_start(epoch, Shape.of(plan))
        unsure = mark.unsure or (inside and not (mark.finished or share.used_up or mark.believed or mark.step))
        mark.change_plan(Position(epoch + share.used_up), finished=over and not share.used_up)
        mark.unsure = unsure
    stream._plan = plan
    stream._recent = None


def inside_epoch(index: int, epoch: int) -> RuntimeError:
    return RuntimeError(
        f"set_plan was called at step {index}, inside epoch {epoch}. Call it between epochs, or where "
        "step.ends_epoch is True."
    )


def _taking_over(stream: BaseStream, plan: Plan, later: bool) -> tuple[Plan, Past]:
    """The plan and the past, if this plan begins with this epoch or with the next."""
    old, epoch, past = stream.plan, stream.epoch, stream._past
    parts = old.traits.fingerprint_parts
    stop, since = (Position(epoch, len(one) * later) for one in (old, plan))
    follows = plan._takes(parts, "set_plan")
    if follows and stop != Position():
        handed = old.hand_over(old.open_epoch(epoch), stop[:2])
        plan = plan.take_over(parts, handed, Change(*stop[:2], "set_plan"))
        memo = plan._memo(parts, handed)
    else:
        check_replay(parts, plan, epoch + later, on_purpose=False)
        check_child_alone(old, stop[:2], plan, epoch + later)
        memo = None
    past = past.forgotten(since) if memo is None else past.ended(stop, since, stream.share(stop).counter, memo)
    return plan, past.of_plan(plan, follows)


def ban(stream: BaseStream, indices: np.ndarray) -> None:
    indices, mark = stream._past.not_banned(indices), stream._bookmark
    if not len(indices):
        return
    reached = reached_or_read(stream)
    stream._settle()
    stream._past = stream._past.ended(reached, reached, stream.share(reached).counter).with_ban(indices, stream.plan)
    stream._instead = stream._instead and (*stream._instead[:2], stream._instead[2].with_ban(indices, stream.plan))
    stream._recent = None
    step = mark.latest  # The program may yet save this step's checkpoint.
    if step and isinstance(step._share, Share) and step._share.plan._sources() == stream.plan._sources():
        step._share = step._share.with_ban_after(step.index, indices)
    if mark.step:
        mark.jump(reached, "ban")
    else:  # A pass outside a loop may not have been the training, so the position stays.
        mark.stop_readers("ban was called after this iterator began. Make a new one, or loop over sampler.run().")


def pass_over(stream: BaseStream, epoch: int) -> None:
    """The run goes on with this epoch. Note in its past what was not trained before it, for `explain`."""
    past, since = stream._past, Position(epoch - 1, len(stream.plan))
    if epoch <= stream.epoch or since <= past.since:
        return
    stop, share = _where_left(stream), stream.share()
    if stop is None:
        stream._past = past.forgotten(since)
    elif epoch > stream.epoch + 1 or not share.at(stop).used_up:
        stream._past = past.ended(max(stop, past.since), since, share.counter)
    stream._recent = None


def _where_left(stream: BaseStream) -> Position | None:
    """How far this epoch was trained. It is None if no pass was seen, or if several have stopped at different steps."""
    mark, share, end = stream._bookmark, stream.share(), Position(stream.epoch, len(stream.plan))
    stops = mark.stops()
    if mark.trained:
        return stream._reached("")
    finished = stops == {None} or (mark.finished and (mark.after_run or not stops))
    if finished or share.used_up or stream._past.since >= end:
        return end
    if len(stops) == 1:
        return share.position_before(stops.pop() or 0)
    return share.position if (mark.after_run or mark.landed) and not stops else None


def reached_or_read(stream: BaseStream) -> Position:
    """How far the training has come. Outside a loop over steps, the last pass counts as training."""
    mark = stream._bookmark
    passes = [one for one in mark.passes() if one.by_steps or not one.is_peek()]
    if mark.interrupted:
        return stream._settled_position()
    if mark.finished or mark.step or mark.after_run or not passes:
        return stream._reached("")
    epoch, stop = passes[-1].place_after(passes[-1].delivered() - 1)
    return stream.share(max(passes[-1].position, Position(epoch))).position_after(stop)
