"""Packed, Grouped, LengthSorted and align."""

import collections
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import xsampler as xs
from tests.catalog import flat, streams
from xsampler.verify.busy import loads_of


def log_normal(n, most=2048, median=100):
    return np.minimum(np.ceil(np.random.RandomState(0).lognormal(np.log(median), 0.9, n)), most).astype(np.int64)


def busy(plan, lengths, world_size, packed=False):
    shares = [rank.share() for rank in streams(plan, world_size)]
    return loads_of(shares, lengths, shares[0].stop, packed).busy()


def test_busy_is_useful_work_over_the_slowest_ranks():
    lengths = np.array([1, 3, 2, 2, 5])
    assert busy(xs.Sequential(5, 2), lengths, 2) == 13 / (2 * (6 + 5))
    assert busy(xs.Sequential(5, 2), lengths, 2, packed=True) == 43 / (2 * (10 + 25))


@given(
    st.lists(st.integers(1, 30), min_size=1, max_size=150), st.integers(30, 400), st.integers(1, 3), st.integers(1, 4)
)
def test_each_sample_is_packed_once_and_every_batch_fits(lengths, max_tokens, rows, align):
    batches = list(xs.Packed(lengths, max_tokens, rows=rows, align=align).batches(1))
    assert sorted(flat(batches)) == list(range(len(lengths)))
    for batch in batches:
        arrays = xs.pack([[index + 1] * lengths[index] for index in batch], max_tokens, rows=rows)
        starts = (arrays["positions"] == 0) & (arrays["segments"] > 0)
        assert (arrays["tokens"][starts] - 1).tolist() == batch and np.array_equal(
            arrays["tokens"] > 0, arrays["segments"] > 0
        )


@pytest.mark.parametrize(
    ("lengths", "max_tokens"), [(log_normal(50_000, 512), 512), (log_normal(6000, median=900), 32768)]
)
def test_rows_are_full_fresh_and_alike(lengths, max_tokens):
    plan = xs.Packed(lengths, max_tokens, align=8)
    one, other = (set(flat(itertools.combinations(sorted(row), 2) for row in plan.batches(epoch))) for epoch in (0, 1))
    assert lengths.sum() / (len(plan) * max_tokens) > 0.99 and len(one & other) < len(one) / 10
    assert busy(plan, lengths, 8, packed=True) > 0.95


@pytest.mark.filterwarnings("ignore:A step takes")  # It compares with a plan that has no align.
@pytest.mark.parametrize("size", [{"batch_size": 8}, {"max_tokens": 8192}])
def test_aligned_buckets_leave_no_straggler_and_come_in_a_new_order(size):
    lengths = log_normal(50_001)
    plan = xs.Bucketed(lengths, align=8, **size)
    assert sorted(flat(plan.batches(0))) == list(range(50_001))
    assert (
        min(busy(plan, lengths, 8), busy(plan, lengths, 4))
        > 0.95
        > busy(xs.Bucketed(lengths, batch_size=8), lengths, 8) * 2
    )
    longest = np.array([[lengths[batch].max() for batch in plan.batches(epoch)][::8] for epoch in (0, 1)])
    assert abs(np.corrcoef(np.argsort(np.argsort(longest)))[0, 1]) < 0.3


def test_lengths_may_be_seconds():
    seconds = log_normal(3000) / 997
    batches = list(xs.Bucketed(seconds, max_tokens=7.5).batches(0))
    padded = [len(batch) * seconds[batch].max() for batch in batches]
    assert sorted(flat(batches)) == list(range(3000)) and max(padded) <= 7.5 and seconds.sum() / sum(padded) > 0.85
    assert xs.Bucketed([1.0, 2.0], max_tokens=4.0).fingerprint == xs.Bucketed([1, 2], max_tokens=4).fingerprint


@pytest.mark.filterwarnings("ignore:The state was saved")
def test_a_stream_that_straddles_runs_warns():
    plan = xs.Tiled(xs.Bucketed(log_normal(999), batch_size=4, align=8), 2)
    with pytest.warns(UserWarning, match="takes 6 batches, which does not divide align=8"):
        xs.Stream(plan, world_size=3, merge=2)
    with pytest.warns(UserWarning, match="is not aligned"):
        xs.Stream(plan, world_size=8).restore(xs.Stream(plan, world_size=4).step(0).checkpoint())


@pytest.mark.parametrize("remainder", ["short", "fill", "drop"])
@given(st.lists(st.integers(12, 60), min_size=1, max_size=4), st.integers(1, 3))
def test_every_batch_and_run_has_one_key(remainder, counts, align):
    keys, sizes = np.repeat(np.arange(len(counts)), counts) / 3, {key / 3: 2 + key % 3 for key in range(4)}
    batches = list(xs.Grouped(keys, sizes, align=align, remainder=remainder).batches(2))
    assert all(len(set(keys[flat(batches[run : run + align])])) == 1 for run in range(0, len(batches), align))
    copies, spare = np.bincount(flat(batches), minlength=len(keys)), [sizes[keys[b[0]]] - len(b) for b in batches]
    assert min(spare) >= 0 and (remainder == "short" or max(spare) == 0) and min(map(len, batches)) > 0
    assert set(copies) <= {"short": {1}, "fill": {1, 2}, "drop": {0, 1}}[remainder]


def test_length_sorted_keeps_each_window_and_parts_the_copies():
    lengths = log_normal(4000)
    inner = xs.Weighted(np.arange(4000) % 50 + 1, 8, num_samples=3997)
    plan = xs.LengthSorted(inner, lengths, window=64, align=4)
    ours, theirs = list(plan.batches(1)), list(inner.batches(1))
    assert all(sorted(flat(ours[k : k + 64])) == sorted(flat(theirs[k : k + 64])) for k in range(0, 500, 64))
    assert all(len(set(batch)) == len(batch) for batch in ours)
    assert busy(plan, lengths, 4) > 2.5 * busy(inner, lengths, 4)


@given(st.lists(st.integers(0, 7), min_size=12, max_size=12))
def test_a_batch_holds_copies_only_if_there_are_more_of_them_than_batches(samples):
    plan = xs.LengthSorted(xs.FromSampler(samples, 3, dataset_size=8), range(8))
    for batch in plan.batches(0):
        assert all(count <= -(-samples.count(index) // 4) for index, count in collections.Counter(batch).items())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: xs.Packed([3, 9], 8), "Sample 1 has length 9.*truncate"),
        (lambda: xs.Packed([3, 0], 8), "Sample 1 has length 0"),
        (lambda: xs.Stream(xs.Packed([3, 5, 4], 8), merge=2), "more rows"),
        (lambda: xs.pack([[1] * 5, [1] * 4], 8), "do not fit in 1 row"),
        (lambda: xs.Grouped(["a", "b"], {"a": 1}), r"no entry for the keys \['b'\]"),
        (lambda: xs.Grouped(["a"] * 8 + ["b"] * 3, 2, align=4), "key 'b' has 3 samples.*fill"),
        (lambda: xs.Stream(xs.Grouped([0, 1] * 8, 1, align=2), merge=4), "several keys"),
        (lambda: xs.Grouped([1, "a"], 1), "cannot be sorted"),
        (lambda: xs.LengthSorted(xs.SingleClass([0, 1], 1), [1, 1]), "promises which samples share a batch"),
        (lambda: xs.LengthSorted(xs.Shuffled(3, 1), [1, 1]), "one length for each sample"),
        (lambda: xs.LengthSorted(xs.Shuffled(2, 1), [1, 1], align=5), "multiple of 5"),
    ],
)
def test_the_error_names_the_cause_and_the_way_out(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_dropping_the_tail_warns_of_the_short_batches_of_grouped(recwarn):
    keys = [0] * 5 + [1] * 4
    for plan in (xs.Grouped(keys, 4, remainder="drop"), xs.Grouped(keys, 4, remainder="fill"), xs.Grouped(keys[1:], 4)):
        xs.Stream(plan, tail="drop")
    assert not recwarn
    with pytest.warns(xs.SamplerWarning, match="remainder"):
        xs.Stream(xs.Grouped(keys, 4), tail="drop")
