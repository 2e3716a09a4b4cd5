"""Putting samples into rows of a fixed length.

The samples are sorted longest first, as `counts[i]` samples of the length `lengths[i]`. A packing gives each of them a
row.
"""

from __future__ import annotations

import bisect

import numpy as np

from ..ragged import arange, ranges, starts_of
from .constants import EVEN_PACKING_SAMPLES, EVEN_PACKING_SPARE, MOST_SWAP_ROUNDS
from .hashing import derive_key, hashes


def packing(lengths: np.ndarray, counts: np.ndarray, capacity: int) -> np.ndarray:
    """The row of each sample.

    Best fit needs few rows, but in long rows it keeps similar lengths together. For those we try an even spread.
    """
    rows = _best_fit(lengths, counts, capacity)
    fewest = int(rows.max()) + 1
    if len(rows) < EVEN_PACKING_SAMPLES * fewest:
        return rows
    each, count = np.repeat(lengths, counts), fewest
    while count <= fewest + 1 + fewest // EVEN_PACKING_SPARE:
        even = _emptiest_first(each, count)
        if even is None:
            break
        if even[1] <= capacity:
            return even[0]
        count += 1 + fewest // (2 * EVEN_PACKING_SPARE)
    return rows


def _best_fit(lengths: np.ndarray, counts: np.ndarray, capacity: int) -> np.ndarray:
    """Each sample goes to the fullest row that has room. Rows that are alike are handled together, as one block."""
    blocks: dict[int, list[tuple[int, int]]] = {capacity: [(0, int(counts.sum()))]}  # by room: (first row, how many)
    rooms, placed = [capacity], []

    def keep(room: int, first: int, many: int) -> None:
        if many and room:
            if room not in blocks:
                bisect.insort(rooms, room)
            blocks.setdefault(room, []).append((first, many))

    for length, left in zip(lengths.tolist(), counts.tolist()):
        while left:
            place = bisect.bisect_left(rooms, length)
            room = rooms[place]
            first, many = blocks[room].pop()
            if not blocks[room]:
                del blocks[room], rooms[place]
            each = min(room // length, left)
            used = min(many, left // each)
            placed.append((first, used, each))
            keep(room, first + used, many - used)
            keep(room - each * length, first, used)
            left -= used * each
    firsts, useds, eachs = np.array(placed, dtype=np.int64).T
    return np.repeat(ranges(firsts, useds).astype(np.int32), np.repeat(eachs, useds))


def _emptiest_first(lengths: np.ndarray, count: int) -> tuple[np.ndarray, int] | None:
    """Each sample goes to the emptiest of `count` rows.

    Return the rows and the largest load, or None if that takes too many rounds.
    """
    rows, loads, done = np.empty(len(lengths), dtype=np.int32), np.zeros(count, dtype=np.int64), 0
    for _ in range(4 * len(lengths) // count + 64):
        order = np.sort(loads * count + arange(count)) % count
        # These rows are all served before the emptiest one's turn comes again.
        many = min(len(lengths) - done, int(np.searchsorted(loads[order], loads[order[0]] + lengths[done])))
        rows[done : done + many] = order[:many]
        loads[order[:many]] += lengths[done : done + many]
        done += many
        if done == len(lengths):
            return rows, int(loads.max())
    return None


def swap_alike(
    samples: np.ndarray, lengths: np.ndarray, sizes: np.ndarray, places: np.ndarray, capacity: int, key: int
) -> None:
    """Let the samples at these places change rows with others of similar length, wherever both rows have room.

    `samples` and their `lengths` stand row by row, in rows of `sizes`. Both are changed in place.
    """
    starts = starts_of(sizes)
    rows, firsts, counts = np.unique(np.searchsorted(starts, places, "right") - 1, True, return_counts=True)
    room = capacity - np.add.reduceat(lengths, starts)[rows]
    for turn in range(min(MOST_SWAP_ROUNDS, 4 + 4 * len(places) // len(rows))):
        noise = (hashes(derive_key(key, turn), rows) >> np.uint64(2)).view(np.int64)
        offered = places[firsts + noise % counts]  # one sample from each row
        order = np.argsort(lengths[offered] << 31 | noise >> 31, kind="stable")[turn % 2 :]
        one, other = order[: len(order) // 2 * 2].reshape(-1, 2).T
        gains = lengths[offered[other]] - lengths[offered[one]]
        one, other, gains = (array[gains <= room[one]] for array in (one, other, gains))
        room[one] -= gains
        room[other] += gains
        for array in (samples, lengths):
            array[offered[one]], array[offered[other]] = array[offered[other]], array[offered[one]]
