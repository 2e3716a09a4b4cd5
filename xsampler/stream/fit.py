"""Whether a stream's options suit its plan."""

from __future__ import annotations

import functools
import math
from typing import Mapping

import numpy as np

from ..arguments import MAX_BATCH_SIZE, MAX_ECHO, MAX_SAMPLES, MAX_WORLD_SIZE, integer
from ..environment import warn
from ..plans._parent import ParentPlan
from ..plans.base import Plan, faults_of, full_size, short_batches
from ..plans.contract import fingerprint_of
from ..plans.promises import broken_by_a_cut, check_change
from ..plans.reblending import children_parts
from ..plans.wrapping import WrappingPlan
from ..ragged import arange
from .counting import Layout, Ramp, Shape
from .share import Share, ends_short

_SIZES_LISTED = 24
_WORTH_ALIGNING = 1.25  # times as fast
_FEWEST_STEPS = 16  # A shorter epoch is a trial, whose speed does not matter.
_LOST_DEAL = (
    "A plan inside {} chooses which rank gets which batch, and that choice is lost here. So its promise for each rank "
    "does not hold."
)


def check_options(plan: Plan, tail: str, echo: int, merge: int, split: int) -> None:
    size = full_size(plan)
    integer("echo", echo, 1, min(MAX_ECHO, MAX_SAMPLES // len(plan) // split))
    integer("merge", merge, 1, MAX_BATCH_SIZE // (size or 1))
    integer("split", split, 1, size or MAX_BATCH_SIZE)
    if tail == "pad_full" and size is None:
        raise ValueError('tail="pad_full" needs a plan with one batch size, and this one varies. Pass tail="even".')
    if tail == "pad_full" and size and size % split:
        raise ValueError(
            f'tail="pad_full" needs equal parts, and split={split} does not divide {size}. Pass one that does.'
        )
    if plan.batch_size is None and min(merge, split) > 1:
        raise ValueError(
            "The plan's batches vary in size, so it takes merge or split, not both. Pass only one of them."
        )
    changes = {"merge": (f"merge={merge}", merge), "split": (f"split={split}", split), tail: (f'tail="{tail}"', 0)}
    check_change(plan.traits.objections, changes)


def check_ramp(ramp: Ramp, plan: Plan, tail: str) -> None:
    for _, size in ramp:
        integer("batches_per_update", size, 1, MAX_BATCH_SIZE // (plan.batch_size or 1))
    if tail == "drop" and len(ramp) > 1:
        raise ValueError(
            'With a ramp, tail="drop" would give each epoch another length. Pass tail="even", and leave any fillers '
            "out of the loss with step.num_real."
        )
    if tail == "drop" and ramp and Shape.of(plan).full_batches < ramp[0][1]:
        raise ValueError(
            f'tail="drop" leaves no update: the plan has {Shape.of(plan).full_batches} full batches, and '
            f'batches_per_update is {ramp[0][1]}. Pass a smaller one, or tail="even".'
        )


def _check_whole_steps(layout: Layout) -> None:
    """Raise unless every update is a whole number of steps."""
    uneven = [size for _, size in layout.ramp if size * layout.split % layout.width]
    if uneven:
        slots = functools.reduce(math.gcd, (size for _, size in layout.ramp)) * layout.split
        merge = 1 if slots % layout.merge else layout.merge
        sizes = 1 + arange(min(slots // merge, MAX_WORLD_SIZE))
        fitting = sizes[slots // merge % sizes == 0].tolist()
        listed = ", ".join(map(str, fitting[:_SIZES_LISTED])) + ", …" * (len(fitting) > _SIZES_LISTED)
        raise ValueError(
            f"With {layout.in_words()}, a step takes {layout.width / layout.split:g} batches, which does not divide "
            f"batches_per_update={uneven[0]}. With merge={merge} and split={layout.split}, these world sizes do: "
            f"{listed}. For others, world_size * merge / split must divide it."
        )


def check_cuttable(plan: Plan, tail: str, echo: int, merge: int, split: int, whole_batches: str) -> None:
    """For a stream that gives indices one by one: raise unless cutting them by one size gives its batches back."""
    size = full_size(plan)
    if size is None or size % split:
        raise ValueError(f"The batches vary in size, so the loader would cut them wrongly. Use {whole_batches}.")
    short = ends_short(plan, tail)
    if (short and max(echo, split) > 1) or (echo > 1 and tail != "drop" and len(plan) * split % merge):
        way_out = "pad_full" if short_batches(plan) and short else "drop"
        raise ValueError(
            f"With echo={echo} and split={split}, a short batch comes before a rank's last step, so the loader would "
            f'join it to the next batch. Pass tail="{way_out}", or use {whole_batches}.'
        )


def check_world(share: Share) -> None:
    """Run the checks that need the world size."""
    plan, world_size, merge = share.plan, share.layout.world_size, share.layout.merge
    slots, split = world_size * merge, share.layout.split
    _check_whole_steps(share.layout)
    samples = (len(plan) - 1) * (plan.batch_size or 0) + (plan.traits.last_batch_size or 0)
    way_out = f"batch_size={samples // slots}" if samples >= slots else "smaller batches, or fewer ranks"
    ranks = f"{world_size} ranks" + (f" with merge={merge}" if merge > 1 else "")
    if share.tail == "drop" and not share.length:
        raise ValueError(
            f'tail="drop" leaves no step: the plan has too few full batches for {ranks} ({len(plan)} in all). '
            f'Use {way_out}, or tail="even".'
        )
    check_aligned(share)
    check_readers(share)
    if plan.traits.deals and slots % split:
        raise ValueError(
            f"split={split} would give a rank two parts of one batch in a row, and this plan promises each rank "
            f"another kind of batch in every step. Pass a split that divides the world size, {world_size}."
        )
    if world_size > 1 and _combines_a_dealer(plan) and not share.opened.deal:
        warn(_LOST_DEAL.format(type(plan).__name__) + " To keep it, use that plan on its own.")


def _combines_a_dealer(plan: Plan) -> bool:
    """Whether the user has chosen to combine a plan that deals with others."""
    return plan.traits.deals and (isinstance(plan, ParentPlan) or any(map(_combines_a_dealer, plan.traits.children)))


def faults_in(share: Share) -> list[str]:
    """The messages of the errors whose cure would change the plan's fingerprint. They stop a run at its first batch."""
    plan, world_size = share.plan, share.layout.world_size
    faults = faults_of(plan, world_size)
    if world_size > 1 and plan.traits.deals and not _combines_a_dealer(plan) and not share.opened.deal:
        way_out = "Make your wrapper a subclass of xsampler.WrappingPlan."
        faults.append(f"{_LOST_DEAL.format(type(plan).__name__)} {way_out}")
    return faults


def faults_in_state(share: Share, parts: Mapping[str, str]) -> list[str]:
    """Those that the state with these parts had already. They must not stop its run, since it fits no other plan."""
    if share.plan.traits.fingerprint_parts == parts:
        return faults_in(share)
    known = set(map(fingerprint_of, children_parts(parts)))
    kept = [child for child in share.plan.traits.children if child.fingerprint in known]
    return [fault for child in kept for fault in faults_of(child, share.layout.world_size)]


def check_readers(share: Share, workers: int = 1) -> None:
    """Warn unless the batches of each reader of `BlockShuffled` stay in one process.

    `workers` is the number of processes that take this rank's steps in turn.
    """
    layout = share.layout
    width, each = layout.width * workers, f" and {workers} workers each" * (workers > 1)
    for promise in (one for one in share.plan.traits.promises if one.name == "few files"):
        loaders = min(layout.world_size * workers, width // math.gcd(promise.run * layout.split, width))
        if loaders > 1:
            warn(
                f"{promise.plan} has readers={promise.run}. With {layout.in_words()}{each}, {loaders} processes load "
                f'each file, and may need more room. That breaks the promise "few files". Make readers a multiple of '
                f"{width // math.gcd(width, layout.split)}, or keep the plan and change merge, split or the workers."
            )
        elif min(workers, layout.echo) > 1:
            warn(f"With echo, several workers load each file of {promise.plan}. Repeat the batch in your loop instead.")


def check_aligned(share: Share) -> None:
    align, layout = share.plan.traits.align, share.layout
    slots = layout.world_size * layout.merge
    if align * layout.split == layout.merge:  # It keeps each rank's merged batch alike, which may be all that is meant.
        slots = layout.merge
    if align > 1 and align * layout.split % slots:
        warn(
            f"A step takes {slots / layout.split:g} batches, which does not divide align={align}, so its batches will "
            "not be alike. Give the plan an align that is a multiple of that."
        )
    elif align > 1 and not share.used_up and share.position.batches * layout.split % slots:
        broken = broken_by_a_cut(share.plan.traits.promises)
        harm = f'its steps break the promise "{broken}"' if broken else "it may run more slowly"
        warn(
            f"After this resume, the rest of epoch {share.position.epoch} is not aligned, so {harm}. To go on with "
            f"more ranks, save after a multiple of {align} batches, or at an epoch's end."
        )


def advise_aligning(share: Share) -> None:
    """Say so on the first rank, if the ranks wait for each other and `align` would end that."""
    plan, layout = share.plan, share.layout
    count = layout.world_size // layout.split
    # Over several batches, a rank's work evens out.
    sums_batches = layout.merge > 1 or any(size > count for _, size in layout.ramp)
    if share.rank or count < 2 or sums_batches or plan.traits.align > 1 or len(plan) < _FEWEST_STEPS * count:
        return
    while isinstance(plan, WrappingPlan):
        plan = plan.plan
    costs = plan._batch_costs()
    if costs is None:
        return
    costs = np.sort(costs)
    # The mean cost of a step, which is that of its slowest batch: by chance, and in aligned blocks.
    now, aligned = costs @ np.diff(np.linspace(0, 1, len(costs) + 1) ** count), costs[::-count].mean()
    if now > _WORTH_ALIGNING * aligned:
        name = type(plan).__name__
        warn(
            f"A step takes {count} batches of {name}, which differ in length, so the ranks wait for each other and are "
            f"busy about {costs.mean() / now:.0%} of the time. In a new run, give {name} align={count}, for about "
            f"{costs.mean() / aligned:.0%}."
        )


def check_nothing_dropped(share: Share) -> None:
    """For a loader that drops a short batch: raise if any rank has one."""
    if share.has_short_batch and short_batches(share.plan):
        raise ValueError(
            "The loader would drop the plan's short last batches. Let it keep them, or build the sampler with "
            'tail="pad_full" to fill them.'
        )
    if share.has_short_batch:
        raise ValueError(
            "The loader would drop the short last batch, and only on the rank that has it. Build the sampler with "
            'tail="drop", so that every rank drops that step; or with tail="pad_full", to fill it.'
        )


def check_even_start(share: Share) -> None:
    """For a stream that gives indices one by one: raise if a short batch comes before the rank's last step."""
    short = short_batches(share.plan)
    has_short = short and share.tail != "pad_full" and share.start < share.stop - 1
    if has_short and share.consumed_before(share.stop - 1) > len(share.plan) - short:
        raise ValueError(
            f"The plan ends with {short} short batches. With {share.layout.in_words()}, one comes before the "
            'last step, and the loader would cut it wrongly. Use a BatchSampler, or pass tail="pad_full".'
        )
    if share.starts_short:
        raise ValueError(
            "The state was saved inside a batch, with another split, so the first batch is short and the loader would "
            'cut it wrongly. Use a BatchSampler, or pass tail="pad_full".'
        )
