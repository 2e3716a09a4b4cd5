"""The runs of `Regrouped`. Each key's draws wait in a queue, which is cut into runs and topped up from its start."""

from __future__ import annotations

import numpy as np

from ..ragged import arange, ranges, starts_of


def most_runs(draws: int, keys: int, size: int) -> int:
    """The runs that are enough for any division of the draws. At worst, each key's last run has a single draw."""
    keys = min(keys, draws)
    return keys + (draws - keys) // size


def places_in_runs(queues: np.ndarray, counts: np.ndarray, size: int, num_runs: int) -> np.ndarray:
    """The places of the draws, run after run. `queues` has the places of each key's `counts` draws, in rising order.

    Runs that this epoch does not need go to the keys with no top-up, and then to the largest, which they change least.
    """
    runs = -(-counts // size)
    each, more = divmod(num_runs - int(runs.sum()), len(counts))
    runs += each
    runs[np.lexsort((-counts, counts % size > 0))[:more]] += 1
    keys, firsts = np.repeat(arange(len(counts)), runs), ranges(np.zeros_like(runs), runs) * size
    starts, counts = starts_of(counts)[keys], counts[keys]
    # A run stands where its middle draw stood, so the inner plan's order is roughly kept.
    middles = np.minimum((firsts + np.minimum(firsts + size, counts)) // 2, counts - 1)
    order = np.argsort(queues[starts + middles], kind="stable")
    table = firsts[order, None] + arange(size)
    table %= counts[order, None]
    table += starts[order, None]
    places: np.ndarray = queues.take(table.reshape(-1))
    return places
