import itertools
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import xsampler as xs
from tests.catalog import flat
from tests.statistics import assert_fits
from xsampler.algorithms.weighted_draws import log


@given(st.lists(st.integers(0, 50), min_size=8, max_size=30).filter(lambda weights: np.count_nonzero(weights) > 5))
def test_draws_follow_the_weights(weights):
    weights = np.array(weights)
    counts = np.bincount(xs.Weighted(weights, 30_000, num_samples=30_000).batch(0, 0), minlength=len(weights))
    assert not counts[weights == 0].any()
    assert_fits(counts[weights > 0], 30_000 * weights[weights > 0] / weights.sum())


def test_there_is_no_limit_of_2_to_the_24():
    weights = np.zeros(2**24 + 1, dtype=np.float32)
    weights[-1] = 1
    assert xs.Weighted(weights, 4).batch(0, 0) == [2**24] * 4
    assert list(xs.Weighted(weights, 4, replacement=False).batches(0)) == [[2**24]]


@pytest.mark.parametrize("scale", [1e-300, 1, 1e290])
def test_weights_twelve_orders_apart(scale):
    weights = np.array([1, 3e12, 0, 1e12, 1e6]) * scale
    counts = np.bincount(xs.Weighted(weights, 4000, num_samples=4000).batch(0, 0))
    assert_fits(counts[[1, 3]], [3000, 1000])
    assert xs.Weighted(weights, 4, replacement=False).batch(0, 0)[2:] == [4, 0]


def test_without_replacement_it_follows_successive_draws():
    weights = [1, 2, 0, 3, 6]
    plan = xs.Weighted(weights, 3, replacement=False, num_samples=3)
    seen = Counter(tuple(plan.batch(epoch, 0)) for epoch in range(4000))

    def chance(order):
        return np.prod([weights[i] / (12 - sum(weights[j] for j in order[:n])) for n, i in enumerate(order)])

    orders = list(itertools.permutations([0, 1, 3, 4], 3))
    assert set(seen) <= set(orders)
    assert_fits([seen[order] for order in orders], [4000 * chance(order) for order in orders])


def test_the_default_count():
    assert len(flat(xs.Weighted([1, 0, 2], 2).batches(0))) == 3
    assert sorted(flat(xs.Weighted([1, 0, 2], 2, replacement=False).batches(0))) == [0, 2]


@given(st.floats(5e-324, 1e308))
def test_our_logarithm_is_the_logarithm(x):
    assert log(np.array([x]))[0] == pytest.approx(math.log(x), rel=1e-14, abs=1e-300)
