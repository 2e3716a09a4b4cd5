import itertools
import math
from collections import Counter

import numpy as np
import pytest

import xsampler as xs
from tests.statistics import assert_fits
from xsampler.algorithms.hashing import hashes
from xsampler.algorithms.permutation import TABLE_SIZE, GroupPermutations, shuffled_groups


@pytest.mark.parametrize("n", [1, 2, 3, 100, TABLE_SIZE, TABLE_SIZE + 1, 8191, 8192, 8193, 70_001, 300_000])
def test_each_item_comes_once(n):
    assert np.array_equal(np.sort(xs.Permutation(n, 1)(np.arange(n))), np.arange(n))


@pytest.mark.parametrize("n", [50, 5000, 10**9, 2**32 + 1, 2**62])
def test_a_position_has_one_item_however_it_is_asked_for(n):
    shuffle, positions = xs.Permutation(n, "k"), np.array([0, 1, 7, n // 2, n - 1], dtype=np.int64)
    items = shuffle(positions).tolist()
    assert items == [shuffle(position[None])[0] for position in positions]
    assert len(set(items)) == 5 and min(items) >= 0 and max(items) < n


@pytest.mark.parametrize("n", [2, 3, 4, 5])
def test_every_order_of_a_few_items_is_as_likely(n):
    orders = Counter(tuple(xs.Shuffled(n, n).batch(epoch, 0)) for epoch in range(3600))
    assert_fits([orders[order] for order in itertools.permutations(range(n))], 3600 / math.factorial(n))


@pytest.mark.parametrize("n", [64, 1024, TABLE_SIZE + 16, 10**6, 10**9, 2**62])
def test_the_first_two_items_are_independent_and_even_over_keys(n):
    items = np.array([xs.Permutation(n, key)(np.arange(2)) for key in range(3200)])
    assert_fits(np.bincount(items[:, 0] // (n // 16), minlength=16), 200)
    assert_fits(np.bincount(items[:, 0] % 4 * 4 + items[:, 1] // (n // 4), minlength=16), 200)


@pytest.mark.parametrize("n", [TABLE_SIZE, TABLE_SIZE + 64, 2**16, 1_281_167, 10**9, 2**62])
@pytest.mark.parametrize("lag", [1, 2, 64, 256])
def test_neighbours_are_unrelated_within_one_shuffle(n, lag):
    count = min(n, 100_000)
    for part in (lambda items: items % 16, lambda items: items // -(-n // 16)):
        cells = part(xs.Permutation(n, "lag")(np.arange(count)))
        table = np.bincount(cells[:-lag] * 16 + cells[lag:], minlength=256).reshape(16, 16)
        assert_fits(table, np.outer(table.sum(1), table.sum(0)) / table.sum(), freedom=225)


def test_two_large_shuffles_share_as_few_places_as_chance_gives():
    shuffles = [xs.Permutation(20_000, key)(np.arange(20_000)) for key in range(30)]
    shared = [int((one == other).sum()) for one, other in itertools.combinations(shuffles, 2)]
    assert 0.8 < np.mean(shared) < 1.2 and max(shared) < 9


def test_seed_and_epoch_are_mixed_not_added():
    one, other = xs.Shuffled(1000, 1000, seed=0).batch(1, 0), xs.Shuffled(1000, 1000, seed=1).batch(0, 0)
    assert sum(a == b for a, b in zip(one, other)) < 8


def test_groups_are_shuffled_each_within_itself():
    sizes = np.array([3, TABLE_SIZE + 5, 1, 900, 20_000, 900], dtype=np.int64)
    groups, starts = np.repeat(np.arange(6), sizes), np.cumsum(sizes) - sizes
    items = GroupPermutations(sizes, hashes(1, np.arange(6)))(groups, np.arange(sizes.sum()) - starts[groups])
    assert np.array_equal(np.sort(items), np.arange(sizes.sum())) and np.array_equal(groups[items], groups)
    assert (items[groups == 3] - starts[3] == items[groups == 5] - starts[5]).sum() < 8


def test_hashes_are_splitmix64():
    def splitmix(z):
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        return z ^ z >> 31

    key, counters = 2**64 - 5, [0, 1, 2**40, 2**62]
    assert hashes(key, np.array(counters)).tolist() == [
        splitmix((key + c * 0x9E3779B97F4A7C15) % 2**64) for c in counters
    ]


@pytest.mark.parametrize("positions", [[-1], [5], [0.5]])
def test_a_position_outside_is_refused(positions):
    with pytest.raises(ValueError, match="from 0 to 4"):
        xs.Permutation(5, 0)(np.array(positions))


@pytest.mark.parametrize("sizes", [[3, TABLE_SIZE + 5, 1, 900, 70_000, 900], [1] * 70_000, [TABLE_SIZE] * 20, [9000]])
def test_shuffling_groups_whole_agrees_with_asking_for_each_item(sizes):
    sizes = np.array(sizes, dtype=np.int64)
    groups, keys = np.repeat(np.arange(len(sizes)), sizes), hashes(1, np.arange(len(sizes)))
    one_by_one = GroupPermutations(sizes, keys)(groups, np.arange(sizes.sum()) - (np.cumsum(sizes) - sizes)[groups])
    assert np.array_equal(shuffled_groups(3 * np.arange(sizes.sum()), sizes, keys), 3 * one_by_one)


@pytest.mark.parametrize("n", [65 * 64, 66 * 64])
def test_odd_permutations_come_as_often_as_even_ones(n):
    def is_odd(items):
        swaps = 0
        for place in range(n):
            while items[place] != place:
                other = items[place]
                items[place], items[other] = items[other], other
                swaps += 1
        return swaps % 2

    assert_fits(np.bincount([is_odd(xs.Permutation(n, k)(np.arange(n)).tolist()) for k in range(100)], minlength=2), 50)
