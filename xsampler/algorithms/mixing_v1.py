"""Version 1 of `Balanced`, `Mixture` and `PerClass`. Its batches are released, so it stays as it is."""

from __future__ import annotations

from typing import Callable

import numpy as np

from ..ragged import arange
from .draws import Draws
from .hashing import derive_key, hashes
from .lanes import Lanes
from .permutation import reshuffled_rows
from .rounding import Quotas

Rows = Callable[[np.ndarray], np.ndarray]  # from batch numbers to their samples, one row for each batch


def mixed(
    sizes: np.ndarray,
    members: np.ndarray | None,
    quotas: Quotas,
    scheduled: bool,
    shape: tuple[int, int, int],
    key: int,
    epoch: int,
) -> Rows:
    """`shape` is the number of batches, the turns in a batch, and the samples in a turn."""
    length, width, turn_size = shape
    per_epoch = None if scheduled else quotas.floors.astype(np.int64) * turn_size
    totals = quotas.draw(key, epoch)
    exact = (totals % length == 0) | (totals < length)
    draws = Draws(sizes, members, key, epoch, -(-totals // length) * turn_size, exact, per_epoch)
    lanes, mixing_key = Lanes(totals, width, key, epoch), derive_key(key, epoch, "mixing")

    def rows(numbers: np.ndarray) -> np.ndarray:
        turns = lanes.take(numbers)
        if turn_size > 1:
            indices = draws.in_turns(turns.groups, turns.numbers, turn_size)
        else:
            indices = draws(turns.groups.reshape(-1), turns.numbers.reshape(-1))
        if lanes.repeats_groups:  # Otherwise no group comes twice in a batch, and the groups are already shuffled.
            places = reshuffled_rows(hashes(mixing_key, numbers), width)
            places += arange(len(numbers))[:, None] * width
            indices = indices.take(places)
        return indices.reshape(len(numbers), -1)

    return rows


def per_class(
    sizes: np.ndarray, members: np.ndarray, quotas: Quotas, width: int, turn_size: int, key: int, epoch: int
) -> Rows:
    lanes, draws = Lanes(quotas.draw(key, epoch), width, key, epoch), Draws(sizes, members, key, epoch, turn_size)
    return lambda numbers: draws.in_turns(*lanes.take(numbers), turn_size).reshape(len(numbers), -1)
