"""Balanced, and Mixture, which mixes in the same way."""

import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import xsampler as xs
from tests.catalog import flat, labels_of, streams
from tests.statistics import assert_fits

classes = st.lists(st.tuples(st.integers(1, 40), st.integers(0, 9)), min_size=1, max_size=25).filter(
    lambda pairs: any(weight for _, weight in pairs)
)


both_versions = pytest.mark.parametrize("version", [1, 2])


def check_epoch(batches, labels, weights, batch_size):
    sizes, drawn = Counter(labels), Counter(flat(batches))
    quotas = [Fraction(weight * batch_size, sum(weights)) for weight in weights]
    for batch in batches:
        counts, distinct = Counter(labels[i] for i in batch), Counter(labels[i] for i in set(batch))
        assert len(batch) == batch_size
        for label, quota in enumerate(quotas):
            assert math.floor(quota) <= counts[label] <= math.ceil(quota)
            assert distinct[label] == min(counts[label], sizes[label])
    for label, quota in enumerate(quotas):
        copies = [drawn[i] for i, own in enumerate(labels) if own == label]
        assert abs(sum(copies) - quota * len(batches)) < 1 and max(copies) - min(copies) <= 1


@both_versions
@settings(max_examples=150)
@given(classes, st.integers(1, 40), st.none() | st.integers(1, 30), st.integers(0, 50))
def test_quotas_hold_in_every_batch_and_in_the_epoch(version, pairs, batch_size, num_batches, epoch):
    counts, weights = zip(*pairs)
    labels = labels_of(counts)
    plan = xs.Balanced(labels, batch_size, proportions=weights, num_batches=num_batches, version=version)
    assert len(plan) == (num_batches or max(1, len(labels) // batch_size))
    check_epoch(list(plan.batches(epoch)), labels, weights, batch_size)


@both_versions
@given(classes, st.integers(1, 20), st.integers(0, 50))
def test_a_mixture_mixes_sources_in_the_same_way(version, pairs, batch_size, epoch):
    sizes, weights = zip(*pairs)
    batches = list(xs.Mixture(sizes, batch_size, proportions=weights, version=version).batches(epoch))
    check_epoch(batches, sorted(labels_of(sizes)), weights, batch_size)


@both_versions
def test_quotas_hold_with_large_classes_too(version):
    labels, weights = labels_of([9000, 5000, 300, 2]), [5, 2, 2, 1]
    check_epoch(list(xs.Balanced(labels, 32, proportions=weights, version=version).batches(3)), labels, weights, 32)


@both_versions
@settings(max_examples=60)
@given(classes, st.integers(1, 12), st.integers(1, 8), st.integers(0, 3))
def test_each_run_of_epochs_covers_a_class(version, pairs, batch_size, num_batches, run):
    counts, weights = zip(*pairs)
    labels = labels_of(counts)
    plan = xs.Balanced(labels, batch_size, proportions=weights, num_batches=num_batches, version=version)
    for label, (size, weight) in enumerate(pairs[:3]):
        draws = weight * batch_size * num_batches // sum(weights)
        length = math.ceil(size / draws) if draws else 0
        seen = {i for epoch in range(run * length, (run + 1) * length) for i in flat(plan.batches(epoch))}
        assert sum(labels[i] == label for i in seen) == (size if draws else 0)


@both_versions
@given(classes, st.integers(4, 20), st.booleans())
def test_cover_draws_every_sample_in_use(version, pairs, batch_size, pure):
    sizes, weights = zip(*pairs)
    plan = xs.Mixture(sizes, batch_size, proportions=weights, num_batches="cover", pure=pure, version=version)
    assert set(flat(plan.batches(1))) == {i for i, source in enumerate(sorted(labels_of(sizes))) if weights[source]}


def test_decimal_proportions_are_exact():
    labels = np.arange(1000) % 3
    plan = xs.Balanced(labels, 10, proportions=[0.1, 0.2, 0.7])
    assert {tuple(np.bincount(labels[batch])) for batch in plan.batches(0)} == {(1, 2, 7)}


@pytest.mark.parametrize(("rule", "counts"), [("uniform", [15, 15]), ("natural", [24, 6]), ("sqrt", [20, 10])])
def test_named_proportions(rule, counts):
    labels = np.array(labels_of([400, 100]))
    assert np.bincount(labels[xs.Balanced(labels, 30, proportions=rule).batch(0, 0)]).tolist() == counts


def test_a_dict_may_use_a_datasets_class_names():
    dataset = type("Dataset", (), {"targets": [0, 1, 1], "classes": ["rose", "daisy"]})()
    by_name = xs.Balanced(dataset, 4, proportions={"daisy": 3, "rose": 1})
    assert by_name.fingerprint == xs.Balanced(dataset, 4, proportions=[0.25, 0.75]).fingerprint


@both_versions
def test_proportions_follow_the_epoch(version):
    labels = labels_of([30, 20, 10])
    plan = xs.Balanced(labels, 6, proportions=lambda epoch: [1, epoch, 2], version=version)
    for epoch in range(4):
        check_epoch(list(plan.batches(epoch)), labels, [1, epoch, 2], 6)
    with pytest.raises(ValueError, match=r"In epoch 2: proportions\[0\] is -1"):
        xs.Balanced(labels, 6, proportions=lambda epoch: [1 - epoch, 1, 1], version=version).batch(2, 0)


@both_versions
def test_the_ceilings_favour_no_rank_or_class(version):
    labels = np.arange(400) % 5
    plan, extras = xs.Balanced(labels, 6, num_batches=41, version=version), np.zeros((8, 5))
    for epoch in range(150):
        for stream in streams(plan, 8, epoch, tail="drop"):
            extras[stream.rank] += np.bincount(labels[flat(stream)]) - 5
    assert np.abs(extras - 150).max() < 4.5 * 150**0.5


@both_versions
def test_no_place_in_a_batch_belongs_to_a_class(version):
    labels = np.arange(4000) % 4
    rows = labels[np.array(list(xs.Balanced(labels, 8, num_batches=4000, version=version).batches(0)))]
    assert_fits([np.bincount(column) for column in rows.T], 1000, freedom=21)


@both_versions
def test_with_more_classes_than_slots_the_company_changes(version):
    labels = np.arange(20_000) % 100
    sets = [frozenset(labels[batch]) for batch in xs.Balanced(labels, 8, version=version).batches(0)]
    assert len(set(sets)) > 0.95 * len(sets)
    assert len(set().union(*(company for company in sets if 0 in company))) > 90


@both_versions
def test_batches_do_not_recur_from_epoch_to_epoch(version):
    plan = xs.Balanced(labels_of([900, 300, 50]), 12, version=version)
    batches = [frozenset(batch) for epoch in range(8) for batch in plan.batches(epoch)]
    assert len(set(batches)) == len(batches)


@both_versions
@given(classes, st.integers(1, 9))
def test_a_pure_mixture_takes_each_batch_from_one_source(version, pairs, batch_size):
    sizes, weights = zip(*pairs)
    plan, source_of = (
        xs.Mixture(sizes, batch_size, proportions=weights, pure=True, version=version),
        sorted(labels_of(sizes)),
    )
    turns = Counter()
    for batch in plan.batches(0):
        (source,) = {source_of[i] for i in batch}
        assert len(batch) == batch_size and len(set(batch)) == min(batch_size, sizes[source])
        turns[source] += 1
    assert all(abs(turns[n] - Fraction(weight * len(plan), sum(weights))) < 1 for n, weight in enumerate(weights))
