"""The limit on a batch's size, where batches of varying size are joined or repeated.

If a plan has one batch size, its arguments show whether the limit is passed. Otherwise the batches must be measured.
"""

from __future__ import annotations

import numpy as np

from ..arguments import MAX_BATCH_SIZE
from .batches import Batches, in_chunks
from .contract import Take


def check_joined_size(size: int, name: str, value: int) -> None:
    if size > MAX_BATCH_SIZE:
        raise ValueError(
            f"{name}={value} would put at least {size:,} samples together, past the limit of {MAX_BATCH_SIZE:,}. "
            f"Pass a smaller value as {name}."
        )


def take_to_join(take: Take, numbers: np.ndarray, groups: np.ndarray, name: str, value: int) -> Batches:
    """`take(numbers)`, a few batches at a time. So a group that is too large is refused before it fills the memory.

    Args:
        take: A function from batch numbers to those batches.
        numbers: The batches that are wanted.
        groups: For each of them, the group that it will join. These count up from 0.
        name: The argument that asks for the joining.
        value: Its value.
    """
    totals, parts, done = np.zeros(groups[-1] + 1), [], 0
    for part in in_chunks(lambda places: take(numbers[places]), 0, len(numbers)):
        totals += np.bincount(groups[done : done + len(part.sizes)], part.sizes, len(totals))
        check_joined_size(int(totals.max()), name, value)
        parts.append(part)
        done += len(part.sizes)
    return Batches.joined(parts)
