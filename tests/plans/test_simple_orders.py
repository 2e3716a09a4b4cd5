"""Sequential, Shuffled, Interval, RepeatedAugment, Tiled and Remapped."""

import numpy as np
import pytest

import xsampler as xs
from tests.catalog import flat, streams
from tests.statistics import assert_fits


def test_sequential_takes_anything_with_a_length():
    assert flat(xs.Sequential([None] * 7, 3).batches(5)) == list(range(7))


@pytest.mark.parametrize(("n", "batch_size"), [(1, 4), (100, 7), (5000, 1), (100_003, 256)])
def test_shuffled_gives_each_sample_once(n, batch_size):
    assert sorted(flat(xs.Shuffled(n, batch_size).batches(0))) == list(range(n))


def test_the_order_does_not_depend_on_the_batch_size():
    assert flat(xs.Shuffled(9000, 7).batches(1)) == flat(xs.Shuffled(9000, 64).batches(1))


@pytest.mark.parametrize(("n", "interval"), [(20, 2), (30, 2), (15, 3), (25, 5), (7, 1)])
def test_auto_is_the_first_of_2_3_5_that_divides(n, interval):
    assert flat(xs.Interval(n).batches(0)) == list(range(0, n, interval))


def test_a_shuffled_interval_keeps_its_samples():
    plan = xs.Interval(100, 4, interval=3, offset=5, shuffle=True)
    one, two = flat(plan.batches(0)), flat(plan.batches(1))
    assert one != two and sorted(one) == sorted(two) == list(range(5, 100, 3))


def test_repeated_augment_repeats_side_by_side_and_favours_no_sample():
    plan, leaders = xs.RepeatedAugment(20, 6, repeats=3), []
    for epoch in range(1000):
        order = flat(plan.batches(epoch))
        assert order == np.repeat(order[::3], 3)[:20].tolist() and len(set(order)) == 7
        leaders.append(order[9])
    assert_fits(np.bincount(leaders), 50)


def test_tiled_and_remapped_rewrite_each_batch():
    plan, indices = xs.Shuffled(10, 4), [90, 3, 5, 70, 1, 8, 20, 21, 22, 6]
    assert list(xs.Tiled(plan, 3).batches(2)) == [batch * 3 for batch in plan.batches(2)]
    assert list(xs.Remapped(plan, indices).batches(2)) == [[indices[i] for i in batch] for batch in plan.batches(2)]
    assert (xs.Tiled(plan, 3).batch_size, xs.Remapped(plan, indices).dataset_size) == (12, 91)


@pytest.mark.parametrize("n", [96, 101, 109])
def test_spread_deals_the_copies_to_the_ranks_in_turn(n):
    plan = xs.RepeatedAugment(n, 4, spread=8)
    shuffle = xs.Permutation(n, "repeated_augment", 0, 0)(np.arange(n)).tolist()
    copies = [index for index in shuffle for _ in range(3)][:n]
    ranks = [flat(rank) for rank in streams(plan, 8, tail="uneven")]
    assert [rank[:12] for rank in ranks] == [copies[rank:96:8] for rank in range(8)]
    assert sorted(flat(ranks)) == sorted(copies)
