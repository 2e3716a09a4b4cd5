"""What counts cannot show: that batches do not fall into patterns."""

import numpy as np
import pytest

import xsampler as xs
from tests.statistics import assert_fits


@pytest.mark.parametrize(
    "plan",
    [
        xs.Balanced(np.repeat(np.arange(4), 64), 32, num_batches=1000),
        xs.Balanced(np.repeat(np.arange(3), 66), 32, num_batches=1000),
        xs.SingleClass(np.repeat([0, 1], [100_000, 640]), 64, balance=True),
        xs.SingleClass(np.repeat([0, 1], [100_000, 650]), 64, balance=True),
        xs.Mixture([100_000, 640], 64, proportions=[1, 1], pure=True),
        xs.Balanced(np.repeat(np.arange(3), 66), 32, num_batches=1000, version=2),
        xs.Mixture([100_000, 650], 64, proportions=[1, 1], pure=True, version=2),
    ],
)
def test_an_oversampled_class_does_not_replay_its_batches(plan):
    assert len({frozenset(batch) for batch in plan.batches(0)}) > 0.95 * len(plan)


def test_a_sample_meets_all_of_its_class_in_a_long_epoch():
    turns = np.array(list(xs.PerClass(np.repeat(np.arange(10), 19), 4, 4, num_batches=1000).batches(0))).reshape(-1, 4)
    assert len(np.unique(turns[(turns == 0).any(axis=1)])) >= 9  # at the least its half, where laps cut batches
    turns = np.array(list(xs.PerClass(np.repeat(np.arange(10), 20), 4, 4, num_batches=1000).batches(0))).reshape(-1, 4)
    assert len(np.unique(turns[(turns == 0).any(axis=1)])) == 20


def test_remainders_are_spread_over_the_epoch():
    plan = xs.SingleClass(np.repeat(np.arange(1000), 81), 4, remainder="short")
    short = np.flatnonzero([len(batch) < 4 for batch in plan.batches(0)])
    assert_fits(np.bincount(short * 10 // len(plan), minlength=10), 100)
    odd = xs.SingleClass(np.repeat(np.arange(5), 105), 10, remainder="short")
    assert 8 < sum(len(odd.batch(epoch, 0)) < 10 for epoch in range(220)) < 35


def test_a_rare_source_is_as_likely_in_every_batch():
    plan = xs.Mixture([40, 10], 10, pure=True)
    assert_fits(np.sum([[batch[0] >= 40 for batch in plan.batches(epoch)] for epoch in range(500)], axis=0), 100)
