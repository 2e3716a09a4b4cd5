"""Keeping neighbouring batches apart in class: along the plan, and on every rank."""

from __future__ import annotations

import numpy as np

from ..ragged import arange
from .hashing import derive_key
from .lanes import Lanes, Turns


def alternating(totals: np.ndarray, *key: int | str) -> Turns:
    """Order all turns so that neighbours are of different groups.

    No group may have more than half of the turns, rounded up.
    """
    count, totals = int(totals.sum()), totals.copy()
    first_groups, first_numbers = [], []
    if count % 2:  # One turn comes before the pairs. It is random, unless one group has too many turns to pair up.
        crowded = 2 * totals.max() > count
        picked = np.searchsorted(np.cumsum(totals), derive_key(*key, "first") % count, side="right")
        first = int(np.argmax(totals) if crowded else picked)
        totals[first] -= 1
        first_groups, first_numbers = [first], [int(totals[first])]
    pairs = Lanes(totals, 2, *key).take(arange(count // 2)) if count > 1 else Turns(*np.empty((2, 0, 2), np.int64))

    last, flipped = first_groups[0] if first_groups else -1, []
    for left, right in zip(*pairs.groups.T.tolist()):
        flipped.append(left == last)
        last = left if left == last else right
    flip = np.array(flipped, dtype=bool)[:, None]
    groups, numbers = (np.where(flip, side[:, ::-1], side).reshape(-1) for side in pairs)
    return Turns(np.insert(groups, 0, first_groups), np.insert(numbers, 0, first_numbers))


def deal_apart(groups: np.ndarray, first: int, world_size: int) -> np.ndarray:
    """The batch for each slot from `first` to the end of the last step, so that no rank has one group twice in a row.

    The fillers alternate too, so no group fills more than half of two neighbouring steps. A rank that would repeat a
    group can therefore always swap with another rank. The steps are settled from the last to the first. So the last
    step keeps its real batches on the low ranks, and a resumed epoch is dealt like an unbroken one.
    """
    count = len(groups)
    skip = int(count > 1 and groups[0] == groups[-1])
    fillers = skip + arange(-(count - first) % world_size) % (count - skip)
    dealt = np.append(arange(count)[first:], fillers)
    batches, held = dealt.tolist(), groups[dealt].tolist()
    for step in range(len(batches) - 2 * world_size, -1, -world_size):
        for slot in range(step, step + world_size):
            group, other = held[slot], slot
            if group != held[slot + world_size]:
                continue
            while group in (held[other], held[other + world_size]):
                other = step + (other + 1 - step) % world_size
            batches[slot], batches[other] = batches[other], batches[slot]
            held[slot], held[other] = held[other], group
    return np.array(batches, dtype=np.int64)
