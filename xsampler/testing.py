"""For authors of plans: the checks that every built-in plan passes."""

from __future__ import annotations

import contextlib
import copy
import itertools
import json
import pickle
import warnings
from typing import Iterable

from .algorithms.permutation import TOO_MANY_FOR_CHANCE, Permutation
from .arguments import integer, shown
from .plans._parent import ParentPlan
from .plans.base import Plan, checked_plan, faults_of
from .plans.batches import Batches
from .ragged import arange
from .stream.share import TAILS
from .stream.standalone import Stream

__all__ = ["check_plan"]

_MOST_SAMPLES = 10**6


def check_plan(plan: Plan, *, world_sizes: Iterable[int] = (1, 2, 3, 8), epochs: int = 3) -> None:
    """Raise an AssertionError that names the first guarantee that this plan breaks. Use a small plan.

    Args:
        plan: The plan to check. An epoch may have at most a million samples.
        world_sizes: The numbers of ranks to try, each with every `tail`.
        epochs: The number of epochs to read, at least 2.

    >>> from xsampler import Shuffled
    >>> check_plan(Shuffled(50, batch_size=4))
    """
    if len(checked_plan(plan)) * (plan.batch_size or 1) > _MOST_SAMPLES:
        raise ValueError(f"plan has over {_MOST_SAMPLES:,} samples in an epoch, too many to check. Pass a smaller one.")
    for fault in faults_of(plan, 1):
        raise AssertionError(f"The plan cannot start a run. {fault}")
    every = [_checked_epoch(plan, epoch) for epoch in range(integer("epochs", epochs, 2, 1000))]
    contents = [_contents(plan.open_epoch(epoch).take(arange(len(plan)))) for epoch in range(epochs)]
    changes = any(one != contents[0] for one in contents)
    _demand(plan.traits.shuffles or not changes, "its epochs differ, but it passes shuffles=False")
    few = len(set(_flat(every[0]))) < TOO_MANY_FOR_CHANCE or len(plan) < 3
    way_out = "Make the order depend on the epoch. If it should not, pass shuffles=False or give FromSampler a list"
    _demand(changes or few or not plan.traits.shuffles, f"every epoch is the same. {way_out}")
    children = plan.traits.children
    wraps = len(children) == 1 and len(children[0]) == len(plan) and not isinstance(plan, ParentPlan)
    lost = "it loses the choice of which rank gets which batch. Subclass WrappingPlan, or return an Epoch with a deal"
    loses_deal = plan.traits.deals and not plan.open_epoch(0).deal
    _demand(not loses_deal or (children and not wraps), lost)
    twin = _copied(plan)
    _demand(twin.fingerprint == plan.fingerprint, "a copy has another fingerprint")
    for epoch in reversed(range(epochs)):
        twin.forget_epoch()
        _demand(list(twin.batches(epoch)) == every[epoch], f"a copy gives other batches in epoch {epoch}")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The state was saved|tail=|A plan inside|A step takes|After this resume")
        for world_size, tail in itertools.product(world_sizes, TAILS):
            refused = faults_of(plan, world_size) or (world_size > 1 and loses_deal)
            if (tail != "pad_full" or plan.batch_size) and not refused:
                _check_streams(plan, every[1], world_size, tail)


def _demand(holds: object, fault: str) -> None:
    if not holds:
        raise AssertionError(f"The plan breaks its contract: {fault}.")


def _flat(batches: Iterable[list[int]]) -> list[int]:
    return list(itertools.chain.from_iterable(batches))


def _copied(plan: Plan) -> Plan:
    with contextlib.suppress(pickle.PicklingError, AttributeError):  # a lambda among its arguments, or a local class
        twin: Plan = pickle.loads(pickle.dumps(plan))
        return twin
    return copy.deepcopy(plan)


def _checked_epoch(plan: Plan, epoch: int) -> list[list[int]]:
    plan.forget_epoch()
    whole = plan.open_epoch(epoch).take(arange(len(plan)))
    _demand(len(whole.sizes) == len(plan), f"asked for {len(plan)} batches, it gave {len(whole.sizes)}")
    _demand(whole.sizes.min() > 0, f"epoch {epoch} has an empty batch")
    _demand(whole.indices.shape == (whole.sizes.sum(),), "its indices are not one flat array of sum(sizes) entries")
    _demand(whole.indices.dtype.kind in "iu", f"its indices are {whole.indices.dtype}, not integers")
    batches = list(whole.lists())
    samples = _flat(batches)
    _demand(min(samples) >= 0 and max(samples) < plan.dataset_size, f"an index is outside range({plan.dataset_size})")
    _demand(plan.traits.repeats or len(set(samples)) == len(samples), "it repeats a sample, so pass repeats=True")
    if plan.batch_size:
        sizes = [plan.batch_size] * (len(plan) - 1) + [plan.traits.last_batch_size]
        _demand(whole.sizes.tolist() == sizes, f"its batch sizes are {shown(whole.sizes.tolist())}, not {shown(sizes)}")

    pure = "Draw with Permutation, keyed by the seed and the epoch, and keep no state"
    numbers = Permutation(2 * len(plan), "check_plan", epoch)(arange(2 * len(plan))) // 2
    for asked in (numbers, numbers[:1], arange(1)):
        given = plan.open_epoch(epoch).take(asked.copy())
        _demand(
            _contents(given) == _contents(whole.select(asked)), f"a batch depends on which others are asked for. {pure}"
        )
    plan.forget_epoch()
    again = plan.open_epoch(epoch).take(arange(len(plan)))
    _demand(_contents(again) == _contents(whole), f"epoch {epoch} came out differently the second time. {pure}")
    return batches


def _contents(batches: Batches) -> tuple[object, ...]:
    fields = sorted((name, list(map(repr, values))) for name, values in batches.fields.items())
    return batches.indices.tolist(), batches.sizes.tolist(), fields


def _check_streams(plan: Plan, batches: list[list[int]], world_size: int, tail: str) -> None:
    where = f"on {world_size} ranks with tail={tail!r}"
    if tail == "drop":
        full = len(batches) - bool(plan.batch_size and len(batches[-1]) < plan.batch_size)
        batches = batches[: full - full % world_size]
        if not batches:
            return
    streams = [Stream(plan, rank=rank, world_size=world_size, tail=tail) for rank in range(world_size)]
    for stream in streams:
        stream.set_epoch(1)
    runs = [list(stream.steps()) for stream in streams]
    _demand([len(run) for run in runs] == [len(stream) for stream in streams], f"len() is wrong {where}")
    _demand(tail == "uneven" or len(set(map(len, runs))) == 1, f"step counts differ {where}")
    if tail in ("pad_full", "drop") and plan.batch_size:
        _demand({len(batch) for run in runs for _, batch in run} == {plan.batch_size}, f"a batch is short {where}")
    for index in range(len(runs[0])):
        real = [batch[: step.num_real] for run in runs for step, batch in run[index : index + 1] if step.num_real]
        expected = batches[index * world_size : (index + 1) * world_size]
        may_cut = tail == "even" and index + 1 == len(runs[0])
        _demand(_same(real, expected, may_cut), f"step {index} does not hold the plan's batches {where}")

    done = (len(runs[0]) + 1) // 2
    state = json.loads(json.dumps(runs[0][done - 1][0].checkpoint()))
    for stream, run in zip(streams, runs):
        stream.restore(state)
        _demand(list(stream) == [batch for _, batch in run[done:]], f"a resumed epoch differs {where}")
    if tail != "drop":
        others = [Stream(plan, rank=rank, world_size=world_size + 1, tail=tail) for rank in range(world_size + 1)]
        for stream in others:
            stream.restore(state)
        rest = [batch[: step.num_real] for stream in others for step, batch in stream.steps() if step.num_real]
        left = batches[done * world_size :]
        _demand(_same(rest, left, tail == "even"), f"a resume on one more rank differs {where}")


def _same(found: list[list[int]], expected: list[list[int]], may_cut: bool) -> bool:
    """Whether these are the same batches. If batches may be cut, only their samples must be the same."""
    if may_cut:
        return sorted(itertools.chain(*found)) == sorted(itertools.chain(*expected))
    return sorted(found) == sorted(expected)
