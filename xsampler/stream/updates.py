"""Which of the plan's batches make each update of the optimiser. That does not depend on the ranks."""

from __future__ import annotations

import bisect
from collections.abc import Mapping
from typing import Any, Tuple

from ..arguments import checked_batch_size, integer, shown
from ..limits import MAX_SAMPLES, MAX_STAGES

Ramp = Tuple[Tuple[int, int], ...]  # for each stage, its first update and the batches in an update


def checked_ramp(batches_per_update: Any) -> Ramp:
    if batches_per_update is None:
        return ()
    if not isinstance(batches_per_update, Mapping):
        return ((0, checked_batch_size(batches_per_update, "batches_per_update")),)
    if len(batches_per_update) > MAX_STAGES:
        raise ValueError(f"batches_per_update has more than the limit of {MAX_STAGES:,} stages. Use fewer.")
    stages = {}
    for key, size in batches_per_update.items():
        first = int(key) if isinstance(key, str) and key.isdecimal() else key  # JSON has only text for keys.
        first = integer("A key of batches_per_update", first, 0, MAX_SAMPLES)
        stages[first] = checked_batch_size(size, f"batches_per_update[{first}]")
    if 0 not in stages or len(stages) < len(batches_per_update):
        raise ValueError(
            f"batches_per_update is {shown(batches_per_update)}. Each key is the first update of one stage, and one "
            "key must be 0, as in {0: 16, 1000: 64}."
        )
    ramp = sorted(stages.items())
    return tuple(stage for stage, before in zip(ramp, [(0, 0), *ramp]) if stage[1] != before[1])


def size_of(ramp: Ramp, update: int) -> int:
    """How many batches this update has, unless an epoch's end cuts it."""
    return ramp[bisect.bisect(ramp, (update + 1,)) - 1][1]


class Updates:
    """The updates from one on. An epoch's last update ends with the epoch, and the next epoch begins a new one.

    Args:
        ramp: The sizes of the updates.
        num_batches: The batches in an epoch that can be in an update.
        drops: Whether an epoch's short last update is left out.
        first: The epoch and the batch at which an update begins, and its number.

    >>> updates = Updates(((0, 2), (3, 4)), num_batches=5, drops=False, first=(0, 0, 0))
    >>> [updates.start(number) for number in range(6)]
    [(0, 0), (0, 2), (0, 4), (1, 0), (1, 4), (2, 0)]
    """

    def __init__(self, ramp: Ramp, num_batches: int, drops: bool, first: tuple[int, int, int]) -> None:
        self._num_batches, self._drops = num_batches, drops
        self._places, self._numbers, self._sizes = [first[:2]], [first[2]], [size_of(ramp, first[2])]
        for number, size in ramp:
            if number > first[2]:
                self._places.append(self.start(number))
                self._numbers.append(number)
                self._sizes.append(size)

    def start(self, number: int) -> tuple[int, int]:
        """The epoch and the batch at which an update begins."""
        stage = max(0, bisect.bisect(self._numbers, number) - 1)
        (epoch, batch), size, later = self._places[stage], self._sizes[stage], number - self._numbers[stage]
        if later < self._count(batch, size):
            return epoch, batch + later * size
        epochs, later = divmod(later - self._count(batch, size), max(1, self._count(0, size)))
        return epoch + 1 + epochs, later * size

    def at(self, epoch: int, batch: int) -> tuple[int, range]:
        """The update that holds this batch, and all its batches. Past an epoch's last update, it is the next one."""
        stage = max(0, bisect.bisect(self._places, (epoch, batch)) - 1)
        (since, origin), size, number = self._places[stage], self._sizes[stage], self._numbers[stage]
        if epoch > since:
            number, origin = number + self._count(origin, size) + (epoch - since - 1) * self._count(0, size), 0
        earlier, count = (batch - origin) // size, self._count(origin, size)
        if earlier >= count or batch >= self._num_batches:
            return number + count, range(batch, batch)
        start = origin + earlier * size
        return number + earlier, range(max(0, start), min(start + size, self._num_batches))

    def _count(self, batch: int, size: int) -> int:
        """The updates from this batch to the epoch's end."""
        left = max(0, self._num_batches - batch)
        return left // size if self._drops else -(-left // size)
