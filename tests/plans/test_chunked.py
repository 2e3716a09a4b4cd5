"""Chunked, and Packed with too_long="split": no token is lost or repeated."""

import collections

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import xsampler as xs
from tests.memory import peak_of
from xsampler.backend import row_shape


def tokens_of(batch):
    return [(int(draw), place) for draw in batch for place in range(draw.span.start, draw.span.stop)]


def epoch_tokens(plan, epoch):
    return [token for batch in plan.batches(epoch) for token in tokens_of(batch)]


@given(
    st.lists(st.sampled_from([0, 0, 1, 2, 5, 40]), max_size=200),
    st.integers(1, 30),
    st.integers(1, 3),
    st.integers(0, 9),
)
def test_rows_are_full_and_only_a_short_tail_is_left_out(lengths, width, rows, epoch):
    assume(sum(lengths) >= width * rows)
    plan = xs.Chunked(lengths, width, rows=rows)
    for batch in plan.batches(epoch):
        assert all(0 <= draw.span.start < draw.span.stop <= lengths[draw] for draw in batch)
        assert xs.pack([np.ones(lengths[draw])[draw.span] for draw in batch], width, rows=rows)["segments"].all()
    tokens = epoch_tokens(plan, epoch)
    assert len(tokens) == len(set(tokens)) == sum(lengths) - sum(lengths) % (width * rows)


def test_a_corpus_with_strips_and_many_pools_in_a_row_loses_nothing():
    lengths = np.arange(100_003) ** 2 % 3 * (np.arange(100_003) // 9000 % 2)
    width = int(lengths.sum()) // 7
    tokens = epoch_tokens(xs.Chunked(lengths, width), 1)
    assert len(set(tokens)) == len(tokens) == 7 * width and all(place < lengths[index] for index, place in tokens)


@pytest.mark.parametrize("lengths", [[1003], [17] * 59])
def test_the_tail_differs_by_epoch(lengths):
    plan, everything = xs.Chunked(lengths, 10), {(i, place) for i, n in enumerate(lengths) for place in range(n)}
    left_out = collections.Counter(token for e in range(20) for token in everything - set(epoch_tokens(plan, e)))
    assert sum(left_out.values()) == 60 and max(left_out.values()) <= 3


def test_each_epoch_has_new_neighbours_and_a_batch_mixes_the_stored_order():
    plan = xs.Chunked(np.full(2**20, 3), 30, rows=8)
    batches = [[plan.batch(epoch, k) for k in range(40)] for epoch in (0, 1)]
    gaps = np.concatenate([np.abs(np.diff(batch)) for batch in batches[0]])
    assert np.median(gaps) > 2**17 and (gaps < 32).mean() < 0.04
    small = xs.Chunked([3] * 2000, 30)
    pairs = [{pair for batch in small.batches(epoch) for pair in zip(batch, batch[1:])} for epoch in (0, 1)]
    assert len(pairs[0] & pairs[1]) < 10


def test_a_large_corpus_costs_at_most_5_bytes_a_document():
    lengths = np.full(2 * 10**7, 70_000, dtype=np.int32)
    assert peak_of(lambda: xs.Chunked(lengths, 4096).batch(0, 0))[1] < 5 * len(lengths)


def test_the_lengths_may_have_any_type_and_may_be_huge():
    forms = [[300, 5], np.array([300, 5], ">i4"), np.array([300.0, 5]), np.array([300, 0, 5], "u8")[::2]]
    assert len({xs.Chunked(lengths, 4).fingerprint for lengths in forms}) == 1
    assert xs.Chunked([300, 5], 4).fingerprint != xs.Chunked([5, 300], 4).fingerprint
    assert max(xs.Chunked([2**50], 8).batch(0, k)[0].span.stop for k in range(9)) > 2**48


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: xs.Chunked([3, 4], 4, rows=2), "7 tokens, too few"),
        (lambda: xs.Chunked([0], 4), "0 tokens, too few"),
        (lambda: xs.Chunked([9, -1], 4), r"lengths\[1\] is -1"),
        (lambda: xs.Chunked([2**62] * 4, 4), "more than the limit"),
        (lambda: xs.Stream(xs.Chunked([99], 4), split=2), "rows that fit"),
        (lambda: xs.Packed([9], 4), 'too_long="split"'),
        (lambda: xs.Packed([9], 4, too_long="cut"), "is not known"),
        (lambda: xs.Packed([2**60], 4, too_long="split"), "past the limit"),
        (lambda: row_shape(xs.Interleaved([xs.Packed([3], 4), xs.Shuffled(4, 2)])), "Shuffled does not fill rows"),
        (lambda: row_shape(xs.Interleaved([xs.Packed([3], 4), xs.Chunked([9], 5)])), "one max_tokens"),
    ],
)
def test_bad_input_is_named(make, words):
    with pytest.raises(ValueError, match=words):
        make()


def test_the_shape_of_a_plan_made_of_others():
    children = [xs.Packed([3] * 9, 4, rows=2), xs.Remapped(xs.Chunked([9, 9], 4, rows=3), [2, 0], dataset_size=3)]
    assert (row_shape(xs.Interleaved(children)), row_shape(xs.Zipped(children))) == ((3, 4), (5, 4))


@given(st.lists(st.integers(1, 70), min_size=1, max_size=80), st.integers(1, 30), st.integers(1, 3), st.integers(0, 9))
def test_split_loses_no_token_and_needs_no_more_rows_than_samples_cut_by_hand(lengths, width, rows, epoch):
    plan = xs.Packed(lengths, width, rows=rows, too_long="split")
    assert sorted(epoch_tokens(plan, epoch)) == [(i, place) for i, n in enumerate(lengths) for place in range(n)]
    for batch in plan.batches(epoch):
        xs.pack([np.ones(lengths[draw])[draw.span] for draw in batch], width, rows=rows)
        assert all(draw.span == slice(0, lengths[draw]) for draw in batch if lengths[draw] <= width)
    by_hand = [min(width, n - start) for n in lengths for start in range(0, n, width)]
    assert len(plan) == len(xs.Packed(by_hand, width, rows=rows))
