"""Where a stream goes on from a saved state: with the same plan, another plan, a new blend or adapted sources."""

from __future__ import annotations

from typing import Any, Mapping

from ..environment import warn
from ..plans.base import Plan
from ..plans.contract import Change, differences
from ..plans.reblending import check_replay
from ..ragged import arange
from .checkpoint import Saved, decode
from .counting import Counter, History, Layout, Position, Shape, size_of
from .fit import check_aligned
from .past import Past
from .share import Share

_AT_AN_END = (
    "Save checkpoints only where step.ends_update is True. To use this one, restore it with the plan and the layout "
    "that saved it, finish the update, and save again."
)
_IN_A_TRAINER = "If a trainer restores the state for you,"
_WAYS_OUT = {
    "": "To go on with this plan from the next epoch, call restore(state, strict=False). "
    f"{_IN_A_TRAINER} start a new run from the checkpoint's weights.",
    "reblend": "To go on with each child's next batch in this new blend, call restore(state, reblend=True). "
    f"{_IN_A_TRAINER} build the sampler with reblend=True.",
    "adapt": "If the sources are the same ones, with samples appended or cut another way, call restore(state, "
    f"adapt=True). {_IN_A_TRAINER} build the sampler with adapt=True. For other data, give the source another seed, or "
    "go on from the next epoch with strict=False.",
}


def resumed(now: Share, state: Mapping[str, Any], strict: bool, call: str, warns: bool = True) -> Share:
    """The share that goes on from a state. `now` is any share of the stream, which gives its plan and its options.

    `call` is "reblend" or "adapt" if the user allows that change, and otherwise "".
    """
    saved, shape = decode(state), Shape.of(now.plan)
    position = saved.position
    plan = now.plan.take_over(saved.parts, saved.handed)
    fault = _fault(saved, plan)
    history = saved.history if fault else (*saved.history[:-1], saved.history[-1]._replace(shape=shape))
    # Without a ramp, updates are steps. Those are counted for the new layout, unless updates are to have a size now.
    then = Counter(
        history, saved.layout if saved.layout.ramp or now.layout.ramp else now.layout, saved.tail or now.tail
    )
    call = call if strict or plan._takes(saved.parts, call) else ""
    if fault and strict and not call:
        raise _another_plan(fault, saved, plan)
    inside, count = then.is_inside_update(position), then.updates_before(position)
    if inside:
        _check_same_update(saved, then, now, fault)
    memo = None
    if fault and call:
        plan, position, history = _with_change(now.plan, saved, then, call)
        memo = plan._memo(saved.parts, saved.handed)
    elif fault:
        plan = plan._rewound(-1)  # It starts anew, without the state's blend.
        position, history = _at_next_epoch(saved, then, shape)
        check_replay(saved.parts, plan, position.epoch, on_purpose=True)
    if saved.layout != now.layout and not inside:
        position = position._replace(echoes=0)
    if now.layout.ramp and not inside:
        history = _with_same_count(history, position, count, now)
    past = _past_of(saved)
    counter = Counter(saved.history if fault else then.history, saved.layout, saved.tail or now.tail)
    if fault and memo is None:
        past = past.forgotten(position)
    elif fault or (counter.layout, counter.tail) != (now.layout, now.tail):
        past = past.ended(saved.position, position, counter, memo)
    past = past.of_plan(plan, follows=bool(call) or not fault)
    # The sampler keeps its own bans, whatever state it goes back to.
    own = past.not_banned(now.past.banned.indices) if now.past.banned else arange(0)
    if len(own):
        past = past.ended(position, position, Counter(history, now.layout, now.tail)).with_ban(own, plan)
    share = Share(plan, now.rank, now.layout, now.tail, position, history, past, now.keeps_size)
    if warns and (call or not fault):
        _warn_of_global_batch(saved.layout, now.layout, count)
        if saved.layout.of_steps() != now.layout.of_steps():
            check_aligned(share)
    return share


def _past_of(saved: Saved) -> Past:
    """An older release kept no past, so what came before its state is not known."""
    is_older = "old_defaults" in saved.handed and saved.past == Past()
    return saved.past.forgotten(saved.position) if is_older else saved.past


def _fault(saved: Saved, plan: Plan) -> str:
    """How the plan differs from the one that saved the state. It is "" if they are equal."""
    if saved.fingerprint != plan.fingerprint:
        return differences(saved.parts, plan.traits.fingerprint_parts)
    if saved.epoch_digest != "-" and saved.epoch_digest != plan.open_epoch(saved.position.epoch).digest:
        return f"your function or sampler now gives something else for epoch {saved.position.epoch}"
    return ""


def _another_plan(fault: str, saved: Saved, plan: Plan) -> ValueError:
    resized = saved.parts["batch_size"] != plan.traits.fingerprint_parts["batch_size"]
    way_out = _WAYS_OUT[plan._advice(saved.parts)]
    return ValueError(
        f"The state is from another plan: {fault}. To go on exactly, build the plan as it was"
        f"{', and change the size of its batches with split= or merge=' * resized}. {way_out}"
    )


def _check_same_update(saved: Saved, then: Counter, now: Share, fault: str) -> None:
    """A half-done update is in each rank's gradients, so only the same ranks and the same batches can finish it."""
    place, here = saved.position[:2], Counter(then.history, now.layout, now.tail).updates
    assert then.updates
    if fault:
        change = "another plan"
    elif saved.layout.of_steps() != now.layout.of_steps():
        change = f"{now.layout.in_words()}, where it had {saved.layout.in_words()}"
    elif not here or here.at(*place) != then.updates.at(*place):
        change = "another batches_per_update or tail"
    else:
        return
    number = then.updates.at(*place)[0]
    raise ValueError(f"The state was saved inside update {number}, so it cannot go on with {change}. {_AT_AN_END}")


def _at_next_epoch(saved: Saved, then: Counter, shape: Shape) -> tuple[Position, History]:
    position = saved.position
    if position == position.epoch_start():
        return position, then.from_epoch_start(position.epoch, shape)
    left = saved.history[-1].shape.num_batches - position.batches
    if left:
        warn(
            f"The state is from another plan, so the last {left:,} batches of epoch {position.epoch} are left out. "
            f"This plan goes on from epoch {position.epoch + 1}."
        )
    return Position(position.epoch + 1), then.from_next_epoch(position, shape)


def _with_change(plan: Plan, saved: Saved, then: Counter, call: str) -> tuple[Plan, Position, History]:
    """The new plan goes on in the same epoch, so trainers that count epochs stay right."""
    position, shape, old = saved.position._replace(echoes=0), Shape.of(plan), saved.history[-1].shape
    if position.parts:
        raise ValueError(
            f"The state was saved inside a batch that split has cut, so {call} would repeat or lose a part of it. Save "
            "after the batch's last part. With batches_per_update, that is where step.ends_update is True."
        )
    origin = saved.history[-1].batch if saved.history[-1].epoch == position.epoch else 0
    steps_left = saved.layout.rows_from(position.batches * saved.layout.split, old, then.tail, 0, origin)
    is_over = not steps_left and not plan._takes(saved.parts, "reblend")  # A blend goes on with a dropped tail.
    plan = plan.take_over(saved.parts, saved.handed, Change(position.epoch, old[0] if is_over else position[1], call))
    epoch, batch = plan._goes_on_at()
    if epoch > position.epoch or batch == len(plan):
        return plan, Position(position.epoch, len(plan)), then.from_next_epoch(position, shape)
    if batch != position.batches or (old != shape and not plan._takes(saved.parts, "reblend")):
        return plan, Position(epoch, batch), then.from_batch(position, shape, batch)
    return plan, position, then.history if old == shape else then.from_here(position, shape)


def _with_same_count(history: History, position: Position, count: int, now: Share) -> History:
    """The history with which the update `count` comes next, whatever size the earlier ones had."""
    counter = Counter(history, now.layout, now.tail)
    if not counter.is_inside_update(position) and counter.updates_before(position) == count:
        return history
    if position.epoch < history[-1].epoch:  # The last segment has not begun.
        return (*history[:-1], history[-1]._replace(update=count))
    if position.parts:
        raise ValueError(
            "The state was saved inside a batch that split has cut, and an update cannot begin there. Restore it "
            "without batches_per_update, and save again after the batch's last part."
        )
    *earlier, segment = counter.from_here(position, history[-1].shape)
    return (*earlier, segment._replace(update=count))


def _warn_of_global_batch(before: Layout, now: Layout, update: int) -> None:
    sizes = [size_of(one.ramp, update) if one.ramp else one.width / one.split for one in (before, now)]
    if sizes[0] == sizes[1]:
        return
    if not before.ramp and not now.ramp:
        warn(
            f"The state was saved with {before.in_words()}, and is restored with {now.in_words()}. No sample is "
            "lost or repeated, but the global batch size changes. To keep it, keep world_size * merge / split the "
            "same. If you accumulate gradients, say so with batches_per_update."
        )
        return
    advice = f"To keep it, pass batches_per_update={sizes[0]:g}."
    if not before.ramp:
        advice = "The state has no batches_per_update, so each of its steps counts as an update."
    warn(
        f"An update had {sizes[0]:g} batches when the state was saved, and now has {sizes[1]:g}. No sample is lost or "
        f"repeated, but the global batch size changes. {advice}"
    )
