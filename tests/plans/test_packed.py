"""Packed's guarantees, on rows that are tight and on rows that hold many samples."""

import numpy as np
import pytest

import xsampler as xs
from tests.catalog import flat
from xsampler.algorithms.packing import packing, swap_alike


def random_case(seed):
    rng = np.random.RandomState(seed)
    capacity = int(rng.choice([7, 30, 100, 512]))
    return rng.randint(1, max(2, capacity // rng.choice([1, 2, 6, 12])) + 1, rng.randint(1, 400)), capacity


def rows_by_best_fit(lengths, capacity):
    rooms = []
    for length in sorted(lengths, reverse=True):
        fitting = [room for room in rooms if room >= length]
        if fitting:
            rooms.remove(min(fitting))
        rooms.append(min(fitting, default=capacity) - length)
    return len(rooms)


@pytest.mark.parametrize("seed", range(60))
def test_every_row_fits_and_there_are_hardly_more_than_best_fit_needs(seed):
    lengths, capacity = random_case(seed)
    plan, fewest = xs.Packed(lengths, capacity, seed=seed), rows_by_best_fit(lengths.tolist(), capacity)
    assert len(plan) <= fewest + 1 + fewest // 250
    for epoch in (0, 1):
        rows = list(plan.batches(epoch))
        assert sorted(flat(rows)) == list(range(len(lengths))) and max(lengths[row].sum() for row in rows) <= capacity


@pytest.mark.parametrize("seed", range(20))
def test_swaps_never_overfill_a_row_and_keep_each_sample_with_its_length(seed):
    lengths, capacity = random_case(seed)
    distinct, counts = np.unique(-lengths, return_counts=True)
    row_of_each = packing(-distinct, counts, capacity)
    samples, sizes = np.argsort(row_of_each, kind="stable"), np.bincount(row_of_each)
    by_sample = np.repeat(-distinct, counts)
    placed = by_sample[samples]
    swap_alike(samples, placed, sizes, np.arange(len(samples)), capacity, seed)
    assert (by_sample[samples] == placed).all() and np.add.reduceat(placed, np.cumsum(sizes) - sizes).max() <= capacity


def test_a_batch_has_its_rows_and_only_one_has_fewer():
    plan = xs.Packed([5] * 14, 10, rows=3)
    assert plan.tokens_per_batch == 30 and sorted(map(len, plan.batches(0))) == [2, 6, 6]
