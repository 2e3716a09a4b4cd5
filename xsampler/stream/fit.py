"""Whether a stream's options suit its plan."""

from __future__ import annotations

from ..plans.base import Plan
from ..system.stack import warn
from .share import Share


def check_options(plan: Plan, tail: str, merge: int) -> None:
    if tail == "pad_full" and plan.batch_size is None:
        raise ValueError('tail="pad_full" needs a plan with one batch size, and this one varies. Pass tail="pad".')
    in_use = {"merge": merge > 1 and f"merge={merge}", "drop": tail == "drop" and 'tail="drop"'}
    for objection in sorted(plan.traits.objections, key=lambda objection: not objection.fatal):
        if in_use.get(objection.option):
            message = f"{in_use[objection.option]} {objection.reason}"
            if objection.fatal:
                raise ValueError(message)
            warn(message)


def check_world(share: Share) -> None:
    """What can be known only once the world size is."""
    plan, world_size, merge = share.plan, share.layout.world_size, share.layout.merge
    seats = world_size * merge
    samples = (len(plan) - 1) * (plan.batch_size or 0) + (plan.traits.last_batch_size or 0)
    way_out = f"batch_size={samples // seats}" if samples >= seats else "smaller batches, or fewer ranks"
    ranks = f"{world_size} ranks" + (f" with merge={merge}" if merge > 1 else "")
    if share.tail == "drop" and not share.length:
        raise ValueError(
            f'tail="drop" leaves no step: the plan has too few full batches for {ranks} ({len(plan)} in all). '
            f'Use {way_out}, or tail="pad".'
        )
    if share.tail.startswith("pad") and world_size > 1 and len(plan) < seats:
        warn(
            f"The plan has only {len(plan)} batches for {ranks}, so some ranks get nothing but fillers. Use {way_out}."
        )
    if world_size > 1 and plan.traits.deals and not share.opened.deal:
        warn(
            f"A plan inside {type(plan).__name__} chooses which rank gets which batch, and that choice is lost here. "
            "What it promises for each rank does not hold. To keep it in a wrapper, subclass xsampler.WrappingPlan."
        )
