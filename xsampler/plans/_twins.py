"""Children that shuffle alike, so that a parent would pair sample `i` of one with sample `i` of another."""

from __future__ import annotations

import collections
import itertools
from typing import Sequence

from ..system.stack import warn
from .base import Plan

_SIZES = ("batch_size", "num_batches", "dataset_size", "num_samples")
_FEWEST, _COMPARED, _NEAR = 64, 256, 8


def warn_of_twins(children: Sequence[Plan]) -> None:
    """Warn of children that have one rule and seed, and the same size or nearly the same order."""
    by_rule = collections.defaultdict(list)
    for number, child in enumerate(children):
        if child.traits.shuffles:
            rule = repr([part for part in child.traits.fingerprint_parts.items() if not part[0].endswith(_SIZES)])
            by_rule[rule].append((child.dataset_size, number))
    for alike in map(sorted, by_rule.values()):
        for (size, one), (larger, other) in zip(alike, alike[1:]):
            if size == larger or (size >= _FEWEST and _begin_alike(children[one], children[other])):
                warn(
                    f"plans[{one}] and plans[{other}] have the same rule and seed, and the same or a similar size. So "
                    "they shuffle in the same way. Give each its own seed."
                )


def _begin_alike(one: Plan, other: Plan) -> bool:
    """Whether far more of their first samples come at nearly the same place than chance would put there."""
    if other.dataset_size > 2 * one.dataset_size:  # This spares the epochs' set-up.
        return False
    first, second = (
        list(itertools.islice(itertools.chain.from_iterable(plan.batches(0)), _COMPARED)) for plan in (one, other)
    )
    near = sum(index in second[max(0, place - _NEAR) : place + _NEAR + 1] for place, index in enumerate(first))
    return near / len(first) > 0.25 + 2 * _NEAR / one.dataset_size
