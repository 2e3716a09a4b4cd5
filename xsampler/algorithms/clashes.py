"""Exchanging draws until no aligned block has a key twice, for `Distinct`. Such a second draw is a *clash*.

First all clashes go to random places at once, round after round. That soon ends if keys are rare. With common keys it
makes as many clashes as it removes, so `Search` finds a place for each one that is left.
"""

from __future__ import annotations

import itertools
from typing import Dict, Iterator, List

import numpy as np

from ..ragged import arange, starts_of
from .constants import BLOCKS_TRIED, QUARTERS_LEFT
from .hashing import derive_key, hashes
from .permutation import Permutation

_PATIENCE = 1 << 21  # The search gives up after this many looks with no gain. That decides no batch.
_Holders = Dict[int, List[int]]  # for each key in a block, the places that have it


class NoPlace(Exception):
    """Its argument is a key for which the search found no place."""


def without_clashes(draws: np.ndarray, keys: np.ndarray, count: int, size: int, key: int) -> np.ndarray:
    """An order for `count` draws in blocks of `size`. The draw `draws[i]` has the key `keys[i]`, and `draws` rises."""
    order, place_of = arange(count), arange(count)
    changed, before, stride = np.ones(-(-count // size), dtype=bool), None, int(keys.max(initial=0)) + 1
    for number in itertools.count():
        places = place_of.take(draws)
        pairs = np.flatnonzero(changed.take(places // size))
        tags = places[pairs] // size * stride + keys[pairs]
        ranked = np.argsort(tags, kind="stable")
        clashes = pairs[ranked[1:][np.diff(tags[ranked]) == 0]]
        if not len(clashes):
            break
        if before and 4 * len(clashes) > QUARTERS_LEFT * before:
            left = list(zip((places[clashes] // size).tolist(), keys[clashes].tolist()))
            Search(draws, keys, order, size, derive_key(key, "search")).remove(left)
            break
        sources, before = np.unique(places[clashes]), len(clashes)
        changed[:] = False
        changed[sources // size] = True
        targets = Permutation(count, key, number)(sources)
        free = ~np.isin(targets, sources)
        here, there = np.append(sources[free], targets[free]), np.append(targets[free], sources[free])
        order[here] = order[there]
        place_of[order[here]], changed[here // size] = here, True
    return order


class Search:
    """Exchanges one clash at a time, with a draw of a block that lacks its key. It changes `order` in place.

    It takes the first exchange that makes no new clash. If it sees none, it takes one that makes the fewest.
    """

    def __init__(self, draws: np.ndarray, keys: np.ndarray, order: np.ndarray, size: int, key: int) -> None:
        self._keys, self._order, self._size, self._random = keys, order, size, _numbers(key)
        self._edges = starts_of(np.bincount(draws, minlength=len(order) + 1))
        num_blocks = -(-len(order) // size)
        self._tour = Permutation(num_blocks, key)(arange(num_blocks)).tolist()
        self._next_in_tour: dict[int, int] = {}  # for each key, so that it does not look at the same blocks again
        self._blocks: dict[int, _Holders] = {}
        self._keys_at: dict[int, list[int]] = {}
        self._looks = 0

    def remove(self, clashes: list[tuple[int, int]]) -> None:
        """`clashes` has a block and a key for each."""
        fewest, patience = len(clashes), min(_PATIENCE, 2000 * len(self._order))
        while clashes:
            last = next(self._random) % len(clashes)
            clashes[last], clashes[-1] = clashes[-1], clashes[last]
            block, key = clashes.pop()
            places = self._holders(block).get(key, [])
            if len(places) > 1:
                if self._looks > patience:
                    raise NoPlace(key)
                place = places[next(self._random) % len(places)]
                clashes += self._exchange(place, self._partner(place, key))
            if len(clashes) < fewest:
                fewest, self._looks = len(clashes), 0

    def _partner(self, place: int, key: int) -> int:
        keys_at, home, best = self._keys_at, self._holders(place // self._size), []
        for block in itertools.islice(self._blocks_without(key), BLOCKS_TRIED):
            away, first = self._holders(block), block * self._size
            blockers = [away[own] for own in keys_at[place] if own in away]
            count, offset = min(self._size, len(self._order) - first), next(self._random)
            for step in range(count):
                other = first + (offset + step) % count
                harm = sum(held != [other] for held in blockers) if blockers else 0
                for own in keys_at[other]:
                    harm += own in home and home[own] != [place]
                if not harm:
                    return other
                best.append((harm, other))
            self._looks += count
        least = min(best)[0] + (next(self._random) % BLOCKS_TRIED == 0)  # A worse exchange leads out of a dead end.
        choices = [other for harm, other in best if harm <= least]
        return choices[next(self._random) % len(choices)]

    def _blocks_without(self, key: int) -> Iterator[int]:
        start = self._next_in_tour.get(key) or next(self._random)
        for step in range(start, start + len(self._tour)):
            block = self._tour[step % len(self._tour)]
            if key not in self._holders(block):
                self._next_in_tour[key] = step + 1
                yield block

    def _exchange(self, one: int, other: int) -> list[tuple[int, int]]:
        """Return the new clashes."""
        keys_at, clashes = self._keys_at, []
        for place in (one, other):
            holders = self._holders(place // self._size)
            for key in keys_at[place]:
                holders[key].remove(place)
                if not holders[key]:
                    del holders[key]
        keys_at[one], keys_at[other] = keys_at[other], keys_at[one]
        self._order[one], self._order[other] = self._order[other], self._order[one]
        for place in (one, other):
            holders = self._holders(place // self._size)
            for key in keys_at[place]:
                clashes += [(place // self._size, key)] * (key in holders)
                holders.setdefault(key, []).append(place)
        return clashes

    def _holders(self, block: int) -> _Holders:
        if block not in self._blocks:
            holders: _Holders = {}
            draws = self._order[block * self._size : (block + 1) * self._size]
            edges = zip(self._edges[draws].tolist(), self._edges[draws + 1].tolist())
            for place, (start, stop) in enumerate(edges, block * self._size):
                self._keys_at[place] = self._keys[start:stop].tolist()
                for key in self._keys_at[place]:
                    holders.setdefault(key, []).append(place)
            self._blocks[block] = holders
        return self._blocks[block]


def _numbers(key: int) -> Iterator[int]:
    for start in itertools.count(0, 1024):
        yield from hashes(key, start + arange(1024)).tolist()


def with_clean_start(order: np.ndarray, touched: np.ndarray, size: int) -> int:
    """Bring the whole block with the fewest touched draws to the front, with those draws at its end.

    Return how many untouched draws the order then begins with.
    """
    blocks = order[: len(order) // size * size].reshape(-1, size)
    counts = touched[blocks].sum(axis=1)
    best = int(np.argmin(counts))
    blocks[[0, best]] = blocks[[best, 0]]
    blocks[0] = blocks[0][np.argsort(touched[blocks[0]], kind="stable")]
    return size - int(counts[best])
