"""Children that shuffle alike, so that a parent would pair sample `i` of one with sample `i` of another."""

from __future__ import annotations

import collections
import itertools
from typing import Callable, Sequence

from .base import Plan

_SIZES = ("batch_size", "num_batches", "dataset_size", "num_samples")
_FEWEST, _COMPARED, _NEAR = 64, 256, 8


def faults_of_pairs(children: Sequence[Plan]) -> tuple[str, ...]:
    """For children that share each batch. One random stream pairs their samples, whatever their data and wrappers."""
    sources = [(number, leaf) for number, child in enumerate(children) for leaf in _leaves(child)]
    return _faults_of_twins(sources, _stream_of)


def faults_of_copies(children: Sequence[Plan]) -> tuple[str, ...]:
    """For children that take turns on one dataset. With one rule and seed, they would give the same samples."""
    return _faults_of_twins(list(enumerate(children)), _rule_of)


def _faults_of_twins(sources: list[tuple[int, Plan]], rule_of: Callable[[Plan], str]) -> tuple[str, ...]:
    """`sources` has each plan with the number of the child that it is in."""
    by_rule = collections.defaultdict(list)
    for number, plan in sources:
        if plan.traits.shuffles and plan.dataset_size > 1:
            by_rule[rule_of(plan)].append((number, plan))
    return tuple(
        f"plans[{one}] and plans[{other}] have the same rule and seed, and the same or a similar size. So they would "
        "shuffle in the same way. Give each its own seed. In a config, a child without one has its parent's."
        for alike in (sorted(found, key=lambda source: source[1].dataset_size) for found in by_rule.values())
        for (one, smaller), (other, larger) in zip(alike, alike[1:])
        if one != other and _keep_in_step(smaller, larger)
    )


def _leaves(plan: Plan) -> list[Plan]:
    return [leaf for child in plan.traits.children for leaf in _leaves(child)] or [plan]


def _rule_of(plan: Plan) -> str:
    return repr([part for part in plan.traits.fingerprint_parts.items() if not part[0].endswith(_SIZES)])


def _stream_of(plan: Plan) -> str:
    """What keys the plan's random numbers."""
    parts = plan.traits.fingerprint_parts
    return (
        repr([text for name, text in parts.items() if name.endswith(("kind", "seed"))])
        if "seed" in parts
        else _rule_of(plan)
    )


def _keep_in_step(one: Plan, other: Plan) -> bool:
    if one.dataset_size == other.dataset_size or one.dataset_size < _FEWEST:
        return one.dataset_size == other.dataset_size
    # A draw with replacement turns one random number into the same relative place, whatever the size.
    same_count = len(one) == len(other) or one.traits.fingerprint_parts.get("replacement") == "True"
    return bool(one.batch_size and one.batch_size == other.batch_size and same_count) or _begin_alike(one, other)


def _begin_alike(one: Plan, other: Plan) -> bool:
    """Whether far more of their first samples come at nearly the same place than chance would put there."""
    if other.dataset_size > 2 * one.dataset_size:  # This spares the epochs' set-up.
        return False
    first, second = (
        list(itertools.islice(itertools.chain.from_iterable(plan.batches(0)), _COMPARED)) for plan in (one, other)
    )
    near = sum(index in second[max(0, place - _NEAR) : place + _NEAR + 1] for place, index in enumerate(first))
    return near / len(first) > 0.25 + 2 * _NEAR / one.dataset_size
