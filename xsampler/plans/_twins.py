"""Children that shuffle alike, so that a parent would pair sample `i` of one with sample `i` of another."""

from __future__ import annotations

import collections
import itertools
from typing import Sequence

from .base import Plan

_SIZES = ("batch_size", "num_batches", "dataset_size", "num_samples")
_FEWEST, _COMPARED, _NEAR = 64, 256, 8


def faults_of_pairs(children: Sequence[Plan]) -> tuple[str, ...]:
    """For children that share each batch. One random stream pairs their samples, whatever their data and wrappers."""
    sources = list(map(_innermost, children))
    return _faults_of_twins(sources, list(map(_stream_of, sources)))


def faults_of_copies(children: Sequence[Plan]) -> tuple[str, ...]:
    """For children that take turns on one dataset. With one rule and seed, they would give the same samples."""
    return _faults_of_twins(children, list(map(_rule_of, children)))


def _faults_of_twins(plans: Sequence[Plan], rules: list[str]) -> tuple[str, ...]:
    by_rule = collections.defaultdict(list)
    for number, (plan, rule) in enumerate(zip(plans, rules)):
        if plan.traits.shuffles and plan.dataset_size > 1:
            by_rule[rule].append((plan.dataset_size, number))
    return tuple(
        f"plans[{one}] and plans[{other}] have the same rule and seed, and the same or a similar size. So they would "
        "shuffle in the same way. Give each its own seed."
        for alike in map(sorted, by_rule.values())
        for (size, one), (larger, other) in zip(alike, alike[1:])
        if size == larger or (size >= _FEWEST and _keep_in_step(plans[one], plans[other]))
    )


def _innermost(plan: Plan) -> Plan:
    while len(plan.traits.children) == 1:
        plan = plan.traits.children[0]
    return plan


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
    same_draws = one.batch_size and (len(one), one.batch_size) == (len(other), other.batch_size)
    return bool(same_draws) or _begin_alike(one, other)


def _begin_alike(one: Plan, other: Plan) -> bool:
    """Whether far more of their first samples come at nearly the same place than chance would put there."""
    if other.dataset_size > 2 * one.dataset_size:  # This spares the epochs' set-up.
        return False
    first, second = (
        list(itertools.islice(itertools.chain.from_iterable(plan.batches(0)), _COMPARED)) for plan in (one, other)
    )
    near = sum(index in second[max(0, place - _NEAR) : place + _NEAR + 1] for place, index in enumerate(first))
    return near / len(first) > 0.25 + 2 * _NEAR / one.dataset_size
