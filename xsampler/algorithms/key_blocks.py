"""The aligned blocks of `Regrouped`. Each key's draws wait in a queue, which is cut and topped up from its start."""

from __future__ import annotations

import numpy as np

from ..ragged import arange, ranges, starts_of


def most_blocks(draws: int, keys: int, size: int) -> int:
    """The blocks that are enough for any division of the draws. At worst, each key's last block has a single draw."""
    keys = min(keys, draws)
    return keys + (draws - keys) // size


def places_in_blocks(queues: np.ndarray, counts: np.ndarray, size: int, num_blocks: int) -> np.ndarray:
    """The places of the draws, block by block. `queues` has the places of each key's `counts` draws, in rising order.

    Spare blocks go to the keys with no top-up, and then to the largest, which they change least.
    """
    blocks = -(-counts // size)
    each, more = divmod(num_blocks - int(blocks.sum()), len(counts))
    blocks += each
    blocks[np.lexsort((-counts, counts % size > 0))[:more]] += 1
    keys, firsts = np.repeat(arange(len(counts)), blocks), ranges(np.zeros_like(blocks), blocks) * size
    starts, counts = starts_of(counts)[keys], counts[keys]
    # A block stands where its middle draw stood, so the inner plan's order is roughly kept.
    middles = np.minimum((firsts + np.minimum(firsts + size, counts)) // 2, counts - 1)
    order = np.argsort(queues[starts + middles], kind="stable")
    table = firsts[order, None] + arange(size)
    table %= counts[order, None]
    table += starts[order, None]
    places: np.ndarray = queues.take(table.reshape(-1))
    return places
