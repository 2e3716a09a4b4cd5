import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import xsampler as xs
from tests.catalog import flat, streams

SIZES = [{"batch_size": 8}, {"batch_size": 32}, {"max_tokens": 8192}]


def log_normal(n, seed, median=100):
    return np.ceil(np.random.RandomState(seed).lognormal(np.log(median), 0.8, n)).astype(np.int64)


@given(st.lists(st.integers(0, 500), min_size=1, max_size=80), st.integers(500, 3000), st.none() | st.integers(1, 9))
def test_each_sample_comes_once_within_the_budget(lengths, max_tokens, cap):
    batches = list(xs.Bucketed(lengths, max_tokens=max_tokens, batch_size=cap).batches(1))
    assert sorted(flat(batches)) == list(range(len(lengths)))
    assert all(len(batch) * max(lengths[i] for i in batch) <= max_tokens for batch in batches)
    assert max(map(len, batches)) <= (cap or len(lengths))


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("seed", range(12))
def test_padding_is_under_five_percent(size, seed):
    lengths = log_normal(10_000, seed)
    padded = sum(len(batch) * lengths[batch].max() for batch in xs.Bucketed(lengths, **size).batches(seed))
    assert 1 - lengths.sum() / padded < 0.05


@pytest.mark.parametrize("size", SIZES)
def test_under_a_tenth_of_batches_recur(size):
    plan = xs.Bucketed(log_normal(10_000, 0), **size)
    one, two = ({frozenset(batch) for batch in plan.batches(epoch)} for epoch in (0, 1))
    assert len(one & two) < len(plan) / 10


def test_ranks_get_equal_steps_and_lengths_come_in_no_order():
    lengths = log_normal(10_000, 0)
    plan = xs.Bucketed(lengths, max_tokens=4096)
    assert len({len(list(stream)) for stream in streams(plan, 8)}) == 1
    longest = [np.log(lengths[batch].max()) for batch in plan.batches(0)]
    assert abs(np.corrcoef(longest, np.arange(len(plan)))[0, 1]) < 0.2


def test_a_dropped_short_batch_holds_other_samples_each_epoch_or_warns(recwarn):
    lengths = log_normal(10_000, 6)
    runs = [streams(xs.Bucketed(lengths.clip(max=512), batch_size=32), 1, epoch, tail="drop")[0] for epoch in range(3)]
    assert len(set(flat(map(flat, runs)))) == 10_000 and not recwarn
    with pytest.warns(UserWarning, match="longest samples are never drawn"):
        xs.Stream(xs.Bucketed(lengths, batch_size=32), tail="drop")


def test_with_align_dropping_is_unfair_and_warns(recwarn):
    xs.Stream(xs.Bucketed(np.arange(64) + 9, batch_size=2, align=8), world_size=8, tail="drop")
    assert not recwarn
    plan, seen = xs.Bucketed(np.arange(68) + 9, batch_size=2, align=8), np.zeros(68)
    with pytest.warns(xs.SamplerWarning, match="far more often"):
        for epoch in range(100):
            seen[flat(flat(streams(plan, 8, epoch, tail="drop")))] += 1
    assert np.mean(seen == 100) > 0.5 and seen.min() < 90


def test_ranks_that_wait_are_told_once_and_truly(recwarn):
    lengths = log_normal(10_000, 0).clip(max=1000)
    plan = xs.Remapped(xs.Bucketed(lengths, batch_size=8), range(10_000))
    ranks = streams(plan, 8)
    work = np.array([[len(batch) * lengths[batch].max() for batch in rank] for rank in ranks])
    list(ranks[0].run(epochs=2))
    (message,) = (str(one.message) for one in recwarn)
    said = int(re.search(r"busy about (\d+)%.*align=8", message)[1])
    assert said == pytest.approx(100 * work.mean() / work.max(axis=0).mean(), abs=3)


@pytest.mark.parametrize(
    ("how", "options"),
    [
        ({"batch_size": 8, "align": 8}, {}),
        ({"max_tokens": 8192}, {}),
        ({"batch_size": 8}, {"world_size": 1}),
        ({"batch_size": 8}, {"split": 8}),
        ({"batch_size": 8}, {"batches_per_update": 256}),
        ({"batch_size": 1000}, {}),
        ({"batch_size": 8, "lengths": 100 + np.arange(10_000) % 20}, {}),
    ],
)
def test_there_is_no_advice_where_align_would_gain_little(how, options, recwarn):
    assert len(xs.Stream(xs.Bucketed(**{"lengths": log_normal(10_000, 0), **how}), **{"world_size": 8, **options}))
    assert not recwarn
