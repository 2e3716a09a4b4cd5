"""What version 2 adds: it mixes as well as a plain shuffle, and repeats nothing within a class's shuffle."""

import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import xsampler as xs
from tests.catalog import flat, labels_of
from tests.statistics import assert_fits
from xsampler.algorithms.halving import Halving


def rows_of(plan, epoch=0):
    return np.array(list(plan.batches(epoch)))


def class_meetings(plan, labels):
    """For each pair of classes, how many batches hold both; and how many would by chance."""
    present = np.zeros((len(plan), labels.max() + 1))
    present[np.arange(len(plan))[:, None], labels[rows_of(plan)]] = 1
    pairs = np.triu_indices(present.shape[1], 1)
    return (present.T @ present)[pairs], np.outer(present.sum(0), present.mean(0))[pairs]


def mates_again(plan, epoch):
    """How often two samples of one batch share a batch in the next epoch too, against chance."""
    first, second = rows_of(plan, epoch), rows_of(plan, epoch + 1)
    batch_of = np.full(plan.dataset_size, -1)
    batch_of[second] = np.arange(len(plan))[:, None]
    met = sum(count * (count - 1) for row in batch_of[first] for count in np.bincount(row[row >= 0]))
    pairs, size = first.size * (plan.batch_size - 1), plan.dataset_size
    return met / (pairs * pairs / (size * (size - 1)))


@pytest.mark.parametrize("seed", range(3))
def test_small_classes_beside_a_large_one_all_meet(seed):
    labels = np.repeat(np.arange(21), [90_000] + [500] * 20)
    met, chance = class_meetings(xs.Balanced(labels, 32, proportions="natural", seed=seed, version=2), labels)
    assert met.min() > 0 and (met / chance).max() < 1.5


def test_many_classes_meet_by_chance():
    labels = np.arange(200_000) % 200
    met, _ = class_meetings(xs.Balanced(labels, 20, version=2), labels)
    assert 0.8 < met.var() / met.mean() < 1.1  # as for rare, independent events


@pytest.mark.parametrize("epoch", [0, 1, 2, 7, 1000])
@pytest.mark.parametrize("num_batches", [None, 500])
def test_batch_mates_meet_again_only_by_chance(epoch, num_batches):
    labels = np.repeat([0, 1], [25_000, 25_001])
    assert mates_again(xs.Balanced(labels, 64, num_batches=num_batches, version=2), epoch) < 1.2
    assert mates_again(xs.Mixture([25_000, 25_001], 64, num_batches=num_batches, version=2), epoch) < 1.2


def test_the_first_pass_of_a_long_epoch_covers_the_data():
    plan = xs.Mixture([30_000, 10_000], 40, num_batches=4000, version=2)
    assert len(np.unique(rows_of(plan)[:1000])) == 40_000


def test_a_schedule_goes_on_where_the_last_epoch_stopped():
    plan = xs.Mixture([300, 300], 6, num_batches=20, proportions=lambda epoch: [1 + (epoch > 0), 1], version=2)
    assert len(np.unique([rows_of(plan, epoch) for epoch in range(3)])) == 360


def test_nearly_all_samples_of_a_class_meet():
    plan = xs.PerClass(np.repeat(np.arange(2), 101), 2, 2, num_batches=20_000, version=2)
    assert len(np.unique(np.sort(rows_of(plan).reshape(-1, 2), axis=1), axis=0)) > 0.95 * 2 * 5050


@settings(max_examples=30)
@given(
    st.lists(st.tuples(st.integers(1, 60), st.integers(1, 9)), min_size=1, max_size=6),
    st.integers(1, 9),
    st.integers(1, 6),
    st.sampled_from(["classes", "sources", "pure"]),
    st.booleans(),
)
def test_a_class_is_used_up_before_it_repeats(pairs, batch_size, num_batches, kind, scheduled):
    sizes, weights = zip(*pairs)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    options = {"num_batches": num_batches, "version": 2}
    options["proportions"] = (lambda epoch: np.roll(weights, epoch)) if scheduled else weights
    if kind == "classes":
        plan = xs.Balanced(labels, batch_size, **options)
    else:
        plan = xs.Mixture(sizes, batch_size, pure=kind == "pure", **options)
    seen = [set() for _ in sizes]
    for epoch in range(12):
        if scheduled:  # A class that is used up starts anew with the next epoch.
            seen = [own if len(own) < size else set() for own, size in zip(seen, sizes)]
        for batch in plan.batches(epoch):
            for label, count in Counter(labels[batch]).items():
                expected = min(sizes[label], len(seen[label]) + count)
                seen[label].update(index for index in batch if labels[index] == label)
                assert len(seen[label]) == expected


def test_every_lap_of_a_long_epoch_holds_each_sample_once():
    labels = np.array(labels_of([48, 24]))
    samples = rows_of(xs.Balanced(labels, 12, proportions=[2, 1], num_batches=600, version=2), 3).reshape(100, 72)
    assert (np.sort(samples, axis=1) == np.arange(72)).all()


def test_classes_that_are_not_in_every_epoch_get_equal_turns_and_new_company():
    labels = np.arange(600) % 100
    plan = xs.PerClass(labels, 5, 2, num_batches=2, version=2)
    epochs = [set(labels[flat(plan.batches(epoch))]) for epoch in range(256)]
    turns = Counter(itertools.chain(*epochs))
    assert set(turns.values()) == {25, 26}
    assert len(set().union(*(classes for classes in epochs if 0 in classes))) > 80


def test_a_tiny_class_is_shuffled_evenly_in_later_laps():
    laps = rows_of(xs.Mixture([4], 1, num_batches=4 * 2400, version=2)).reshape(-1, 4)
    for place in range(4):
        assert_fits(np.bincount(laps[:, place]), 600)


def test_a_schedules_past_is_part_of_the_checkpoint():
    def plan(second):
        return xs.Mixture([50, 50], 4, proportions=lambda epoch: second if epoch == 1 else [1, 1], version=2)

    stream = xs.Stream(plan([1, 1]))
    stream.set_epoch(2)
    with pytest.raises(ValueError, match="your function or sampler now gives something else"):
        xs.Stream(plan([3, 1])).restore(stream.step(0).checkpoint())
    with pytest.raises(ValueError, match="past the limit of 100,000 for proportions that are a function"):
        plan([1, 1]).batch(10**9, 0)


@given(st.lists(st.integers(0, 50), min_size=1, max_size=30), st.integers(1, 70), st.integers(0, 9))
def test_halving_numbers_the_turns_in_the_order_of_time(totals, length, key):
    totals = np.array([*totals, length - sum(totals) % length])
    halving, had = Halving(totals, length, key), np.zeros_like(totals)
    for batch in range(length):
        groups, firsts, own = halving.take(np.array([batch]))
        counts = np.bincount(groups, own, len(totals)).astype(int)
        assert (np.abs(counts - totals / length) < 1).all() and (np.abs(had - totals * batch / length) < 4).all()
        assert len(set(groups)) == len(groups) and (firsts == had[groups]).all()
        had += counts
    assert (had == totals).all()


@pytest.mark.parametrize("length", [40_000, 2**50 + 12345])
def test_halving_is_exact_across_windows_and_at_any_length(length):
    totals = np.array([100 * length + length // 3, 155 * length + length - length // 3])
    batches = np.array([length - 1, 0, 16_383, 16_384, length - 40, 999, 0])
    taken = np.array(Halving(totals, length, 1).take(batches)).T.reshape(-1, 2, 3).tolist()
    for batch, ((_, first, count), (_, other_first, _)) in zip(batches.tolist(), map(sorted, taken)):
        assert count in (100, 101) and abs(first - int(totals[0]) * batch // length) < 10
        assert first + other_first == 256 * batch


@pytest.mark.filterwarnings("error")
def test_a_source_that_is_not_drawn_again_makes_numpy_say_nothing():
    batch = xs.Mixture([10000, 50000], 10, proportions=[1, 1], num_batches=800, version=2).batch(2, 0)
    assert sum(index < 10000 for index in batch) == 5
