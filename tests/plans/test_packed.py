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


LONG = [3, 12, 8, 5, 30, 2, 9, 4]
TEXTS = [list(range(100 * number, 100 * number + length)) for number, length in enumerate(LONG)]


def test_a_truncated_sample_comes_once_as_its_first_tokens():
    plan, dataset = xs.Packed(LONG, 8, rows=2, too_long="truncate"), xs.Sliced(TEXTS)
    assert not plan.traits.repeats
    packs = [xs.pack([dataset[draw] for draw in batch], 8, rows=2) for batch in plan.batches(1)]
    tokens = flat(one["tokens"][one["segments"] > 0].tolist() for one in packs)
    assert sorted(tokens) == flat(text[:8] for text in TEXTS)
    with pytest.raises(ValueError, match="wrap the dataset in Sliced"):
        [xs.pack([TEXTS[draw] for draw in batch], 8, rows=2) for batch in plan.batches(1)]


def test_dropped_samples_never_come_and_the_others_need_no_span():
    plan = xs.Packed(LONG, 8, too_long="drop")
    assert plan.dataset_size == len(LONG) and not plan.traits.fields
    assert sorted(flat(plan.batches(1))) == [0, 2, 3, 5, 7]
    assert all(sum(LONG[index] for index in batch) <= 8 for batch in plan.batches(1))
    with pytest.raises(ValueError, match=r'leaves none.*too_long="truncate"'):
        xs.Packed([9, 12], 8, too_long="drop")


@pytest.mark.parametrize("too_long", ["truncate", "drop"])
@pytest.mark.parametrize("added", [[40], LONG * 2])
def test_with_more_samples_the_rest_of_the_epoch_is_what_was_not_trained(too_long, added):
    old, new = (xs.Stream(xs.Packed(lengths, 8, too_long=too_long)) for lengths in (LONG * 3, LONG * 3 + added))
    trained = flat(batch for _, batch in old.run(steps=4))
    new.restore(old.checkpoint(), adapt=True)
    assert sorted(trained + flat(new)) == sorted(flat(new.plan.batches(1)))
