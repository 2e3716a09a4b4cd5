"""Version 2's draws from groups: within one shuffle of a group, no sample comes again before all have come.

A group's *shuffle* can last for several epochs, and each epoch goes on where the last one stopped. An epoch that comes
to the end of the shuffle goes on with the samples that earlier epochs drew, in a new order. A *lap* is `size`
consecutive draws of one epoch. Every lap holds each sample once, and has its own order.
"""

from __future__ import annotations

import numpy as np

from ..ragged import arange, ranges, starts_of
from .hashing import derive_key, hashes
from .permutation import GroupPermutations, networks_of, shuffled_groups, walk


class Laps:
    """One epoch's draws from groups that lie end to end.

    Args:
        sizes: The number of samples in each group.
        members: The groups' samples. Without it they are numbered across the groups, and take no memory.
        key: It decides every shuffle.
        epoch: The epoch.
        since: For each group, the epoch in which its shuffle began.
        drawn: For each group, how many draws it has had in the epochs since then.
        draws: For each group, how many it has in this epoch.
        overhang: For each group, the most draws that a batch can have on one side of the edge between two laps.
    """

    def __init__(
        self,
        sizes: np.ndarray,
        members: np.ndarray | None,
        key: int,
        epoch: int,
        since: np.ndarray,
        drawn: np.ndarray,
        draws: np.ndarray,
        overhang: np.ndarray,
    ) -> None:
        self._sizes, self._overhang, self._starts = sizes, overhang, starts_of(sizes)
        completed, self._offsets = np.divmod(drawn, sizes)
        keys = hashes(hashes(hashes(derive_key(key, "shuffles"), arange(len(sizes))), since), completed)
        self._keys = hashes(derive_key(key, "laps", epoch), arange(len(sizes)))
        self._goes_on = bool(self._offsets.any())
        # The samples before the offset are those that earlier epochs drew.
        again = np.where(self._offsets + draws > sizes, self._offsets, 0)
        self._table = None
        if members is None:
            self._shuffles = GroupPermutations(sizes, keys)
            self._again = GroupPermutations(again, self._keys) if again.any() else None
        else:
            self._table = shuffled_groups(members, sizes, keys)
            if again.any():
                self._table = shuffled_groups(self._table, again, self._keys, self._starts)

    def __call__(self, groups: np.ndarray, firsts: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """For each entry, the samples of `counts` consecutive draws from its group, end to end."""
        sizes, places = self._sizes.take(groups), self._in_shuffle(groups, firsts)
        broken = np.flatnonzero(np.maximum(firsts, places) + counts > sizes)
        places = ranges(places + self._starts.take(groups), counts)
        if len(broken):  # These draws are not neighbours in the shuffle.
            own, numbers = np.repeat(groups[broken], counts[broken]), ranges(firsts[broken], counts[broken])
            later = np.flatnonzero(numbers >= self._sizes.take(own))
            numbers[later] = self._in_first_lap(own.take(later), numbers.take(later))
            found = self._in_shuffle(own, numbers) + self._starts.take(own)
            places[ranges(starts_of(counts)[broken], counts[broken])] = found
        if self._table is not None:
            return self._table.take(places)
        groups = np.repeat(groups, counts)
        places -= self._starts.take(groups)
        if self._again:
            again = np.flatnonzero(places < self._offsets.take(groups))
            places[again] = self._again.inside(groups.take(again), places.take(again))
        return self._shuffles(groups, places)

    def _in_shuffle(self, groups: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """Where in its group's shuffle each draw of the first lap is."""
        if not self._goes_on:
            return numbers
        places: np.ndarray = numbers + self._offsets.take(groups)
        sizes = self._sizes.take(groups)
        places -= np.multiply(sizes, places >= sizes, out=sizes)
        return places

    def _in_first_lap(self, groups: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """For draws of later laps, the draws of the first lap that have the same samples.

        A batch may hold one lap's end and the next one's start, so those must not share a sample. Every lap therefore
        starts with samples from the group's first half, and ends with samples from its second half. The draws between
        are shuffled freely. If a batch can take more than half of the group, all laps keep one order.
        """
        sizes, overhang = self._sizes.take(groups), self._overhang.take(groups)
        laps, places = np.divmod(numbers, sizes)
        keys, halves = hashes(self._keys.take(groups), laps), sizes // 2
        between = np.flatnonzero((places >= overhang) & (places < sizes - overhang))
        places[between] = _permuted(*(array.take(between) for array in (places, overhang, sizes - overhang, keys)))
        guarded = np.flatnonzero((overhang > 0) & (overhang <= halves))
        second = places >= halves
        starts, stops = halves * second, np.where(second, sizes, halves)
        places[guarded] = _permuted(*(array.take(guarded) for array in (places, starts, stops, ~keys + second)))
        return places


def _permuted(places: np.ndarray, starts: np.ndarray, stops: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Each place, moved within its own range by the shuffle that its key chooses."""
    moved: np.ndarray = starts + walk(places - starts, networks_of(stops - starts, hashes(0, keys)), arange(len(keys)))
    return moved
