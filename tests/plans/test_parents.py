"""Interleaved and Zipped. The reference is each child's own epochs, laid end to end."""

import itertools
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import xsampler as xs
from tests.catalog import ANY_LAYOUT, PLANS, example, flat, streams
from tests.faults import fault
from tests.fielded import Tagged
from xsampler.testing import check_plan


def endless(plan, offset=0):
    return ([index + offset for index in batch] for epoch in itertools.count() for batch in plan.batches(epoch))


class Counting(xs.Shuffled):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.set_ups = Counter()

    def order(self, epoch):
        self.set_ups[epoch] += 1
        return super().order(epoch)


@given(
    st.lists(st.tuples(st.integers(1, 30), st.integers(1, 5), st.integers(0, 7)), min_size=1, max_size=5).filter(
        lambda children: any(weight for _, _, weight in children)
    ),
    st.integers(1, 20),
    st.integers(1, 3),
    st.booleans(),
)
def test_each_batch_is_a_childs_next_in_the_proportions_asked_for(children, runs, align, scheduled):
    plans, weights = [xs.Shuffled(n, size) for n, size, _ in children], [weight for _, _, weight in children]
    ends = np.cumsum([plan.dataset_size for plan in plans])
    readers = [endless(plan, int(end) - plan.dataset_size) for plan, end in zip(plans, ends)]
    proportions = (lambda epoch: np.roll(weights, epoch)) if scheduled else weights
    parent = xs.Interleaved(plans, proportions=proportions, num_batches=runs * align, align=align)
    for epoch in range(6):
        batches = list(parent.batches(epoch))
        owners = np.searchsorted(ends, [batch[0] for batch in batches], side="right")
        assert batches == [next(readers[owner]) for owner in owners]
        assert (owners.reshape(runs, align) == owners[::align, None]).all()
        for child, weight in enumerate(np.roll(weights, epoch * scheduled).tolist()):
            assert abs(int((owners == child).sum()) // align - Fraction(weight * runs, sum(weights))) < 1


def test_each_child_is_spread_evenly_and_by_default_gives_one_epoch():
    parent = xs.Interleaved([xs.Shuffled(n, 1) for n in (5000, 3001, 77)])
    for epoch in (0, 5):
        samples = np.array(flat(parent.batches(epoch)))
        assert sorted(samples) == list(range(8078))
        for owned in (samples < 5000, samples >= 8001):
            assert np.abs(np.cumsum(owned) - np.arange(1, 8079) * owned.mean()).max() < 4


def test_cover_gives_a_whole_epoch_of_each_child():
    assert len(xs.Interleaved([xs.Shuffled(9, 1), xs.Shuffled(2, 1)], proportions="uniform", num_batches="cover")) == 18


def test_a_zipped_batch_is_every_childs_next_and_a_short_one_is_topped_up():
    labelled, unlabelled = xs.Shuffled(10, 4), xs.Bucketed([1, 2, 3, 4, 5, 6, 7], max_tokens=8)
    parent, first, second = xs.Zipped([labelled, unlabelled]), endless(labelled), endless(unlabelled, 10)
    assert len(parent) == max(len(labelled), len(unlabelled)) > len(labelled)
    for number, batch in enumerate(itertools.islice(endless(parent), 40)):
        own = next(first)
        assert batch == (own + labelled.batch(number // 3, 0))[:4] + next(second)


@ANY_LAYOUT
@pytest.mark.filterwarnings("ignore:plans.0. has align", "ignore:An epoch of")
@pytest.mark.parametrize("name", PLANS)
def test_any_plan_can_be_a_child_at_any_depth(name):
    align = 3 if name == "multi-scale-sizes" else 2
    inner = xs.Interleaved([xs.Shuffled(9, 4), example(name)], proportions=[1, 2], num_batches=7 * align, align=align)
    check_plan(xs.Zipped([xs.Sequential(3, 2), inner], num_batches=5 * align), world_sizes=[2])


def test_a_trillion_samples_start_and_restore_at_once():
    plan = xs.Interleaved([xs.Shuffled(10**12, 4), xs.Shuffled(1000, 4)], proportions=[2, 1])
    stream, other = streams(plan, 8, epoch=10**6)[0], xs.Stream(plan, world_size=8)
    step = stream.step(len(stream) - 1000)
    other.restore(step.checkpoint())
    assert other.step(step.index + 1).indices == plan.batch(10**6, 8 * (step.index + 1))


@pytest.mark.parametrize("parent", [xs.Zipped, lambda plans: xs.Interleaved(plans, proportions="uniform")])
def test_each_of_a_childs_epochs_is_set_up_once(parent):
    small = Counting(130, 50)
    for _, step in zip(range(1200), xs.Stream(parent([small, xs.Shuffled(30_000, 50)]), seeded=True).run(epochs=2)):
        assert len(step[0].seeds) == step[0].num_real
    assert len(small.set_ups) > 150 and set(small.set_ups.values()) == {1}


def test_an_aligned_child_stays_aligned_in_its_later_epochs():
    lengths = np.arange(1, 404)
    child = xs.Bucketed(lengths, batch_size=1, align=4)
    samples = np.array(flat(xs.Interleaved([child], align=4, num_batches=403 * 4).batches(0)))
    assert (np.sort(samples.reshape(4, 403)) == np.arange(403)).all()
    assert (np.ptp(lengths[samples].reshape(-1, 4), axis=1) > 12).sum() <= 6


def test_runs_are_not_mended_where_the_parents_epoch_cuts_them_anyway():
    child = xs.Bucketed(range(1, 11), batch_size=1, align=4)
    with pytest.warns(xs.SamplerWarning, match="cuts a child's aligned blocks"):
        parent = xs.Zipped([child], num_batches=7)
    assert list(itertools.islice(endless(parent), 50)) == list(itertools.islice(endless(child), 50))


@given(st.integers(1, 23), st.integers(1, 4), st.integers(1, 9))
def test_an_aligned_child_gives_each_of_its_epochs_whole_and_its_runs_stay_runs(size, align, runs):
    child = xs.Bucketed(range(1, size + 1), batch_size=1, align=align)
    given = flat(itertools.islice(endless(xs.Interleaved([child], align=align, num_batches=runs * align)), 5 * size))
    for epoch in range(5):
        own, first = flat(child.batches(epoch)), epoch * size
        assert given[first : first + size] == np.roll(own, -first % align).tolist()


def test_one_dataset_for_all_must_fit_each_child_that_knows_its_size():
    guessing, knowing = xs.Remapped(xs.Shuffled(2, 2), [0, 3]), xs.Shuffled(6, 2)
    assert xs.Zipped([guessing, knowing], shared=True).traits.knows_size
    assert not xs.Zipped([guessing], shared=True).traits.knows_size
    with pytest.raises(ValueError, match=r"over \[6, 6, 8\] samples"):
        xs.Zipped([knowing, xs.Sequential(6, 2), xs.Shuffled(8, 2)], shared=True)


def test_a_childs_function_is_part_of_the_checkpoint():
    def plan(later):
        return xs.Zipped([xs.FromSampler(lambda epoch: later if epoch else [0, 1], 1), xs.Shuffled(2, 1)][::-1])

    state = streams(plan([1, 0]), 1, epoch=1)[0].step(0).checkpoint()
    with pytest.raises(ValueError, match="now gives something else for epoch 1"):
        xs.Stream(plan([0, 1])).restore(state)


def test_a_childs_schedule_is_checked_to_the_end_of_the_parents_epoch():
    def plan(schedule, size=5000):
        child = xs.Mixture([50, 50], 8, proportions=schedule, num_batches=5, version=2)
        return xs.Zipped([child, xs.Shuffled(size, 56)])

    state = xs.Stream(plan(lambda epoch: [1, 1])).step(60).checkpoint()
    with pytest.raises(ValueError, match="now gives something else for epoch 0"):
        xs.Stream(plan(lambda epoch: [1, 1 + (epoch == 3)])).restore(state)
    with pytest.raises(ValueError, match=r"In the child Mixture, which counts its own epochs: .* limit of 100,000"):
        plan(lambda epoch: [1, 1], size=10**9).batch(0, 0)


PAIR = xs.Zipped([xs.Shuffled(3, 1), xs.Shuffled(5, 1)])


def datasets(*sizes):
    return xs.Concatenated([range(size) if isinstance(size, int) else size for size in sizes])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("plan", "around"),
    [
        (PAIR, xs.Seeded),
        (xs.Tiled(PAIR, 2), xs.Seeded),
        (xs.Mixture([3, 5], 2), xs.Seeded),
        (xs.Tiled(xs.Mixture([3, 5], 2), 2), xs.Seeded),
        (xs.LengthSorted(xs.Mixture([3, 5], 1), range(8)), xs.Seeded),
        (xs.Interleaved([PAIR]), xs.Seeded),
        (xs.Interleaved([xs.Shuffled(8, 2), PAIR], shared=True), xs.Seeded),
        (xs.Interleaved([xs.Shuffled(4, 2), PAIR]), lambda inner: datasets(4, inner)),
    ],
)
def test_datasets_in_another_order_than_the_children_are_refused(plan, around):
    xs.Stream(plan).feed.check_dataset(around(datasets(3, 5)))
    with pytest.raises(ValueError, match=r"over \[3, 5\] samples, but the datasets have \[5, 3\]"):
        xs.Stream(plan).feed.check_dataset(around(datasets(5, 3)))


def test_the_parts_of_a_child_are_found_in_a_flat_dataset():
    stream = xs.Stream(xs.Interleaved([xs.Tiled(PAIR, 1), xs.Shuffled(4, 2)]))
    stream.feed.check_dataset(datasets(3, 5, 4))
    with pytest.raises(ValueError, match=r"over \[3, 5, 4\] samples"):
        stream.feed.check_dataset(datasets(5, 3, 4))


@pytest.mark.filterwarnings("error")
def test_the_parts_sizes_are_compared_only_where_the_indices_must_follow_them():
    xs.Stream(Tagged(PAIR)).feed.check_dataset(datasets(5, 3))
    xs.Stream(xs.Remapped(PAIR, range(8))).feed.check_dataset(datasets(5, 3))
    xs.Stream(xs.Mixture([3, 5], 2)).feed.check_dataset(datasets(4, 4))
    with pytest.raises(ValueError, match="children are over"):
        xs.Stream(xs.Tiled(PAIR, 2)).feed.check_dataset(datasets(4, 4))


@pytest.mark.parametrize(
    ("sizes", "seed", "twins"),
    [
        ((50_000, 50_010), 0, True),
        ((1010, 1000), 0, True),
        ((100, 101), 0, True),
        ((50_000, 50_010), 1, False),
        ((50_000, 90_000), 0, False),
        ((1000, 1900), 0, False),
        ((1000, 50_000), 0, False),
    ],
)
def test_children_of_nearly_one_size_are_twins_if_they_pair_sample_i_with_i(sizes, seed, twins):
    plan = xs.Zipped([xs.Shuffled(sizes[0], 10), xs.Shuffled(sizes[1], 10, seed=seed)])
    paired = np.mean([np.isin(batch[:10], np.array(batch[10:]) - sizes[0]).mean() for batch in plan.batches(0)][:25])
    assert (paired > 0.5) == twins == ("its own seed" in fault(plan))


def test_twins_are_found_at_any_depth_and_weighted_ones_at_any_size():
    def plans(seed):
        inner = xs.Zipped([xs.Shuffled(1000, 1), xs.Shuffled(1000, 1, seed=1)])
        yield xs.Zipped([inner, xs.Shuffled(1000, 1, seed=seed)])
        yield xs.Zipped([xs.Weighted(np.ones(1000), 2), xs.Weighted(np.ones(3000), 2, seed=seed)])

    assert all("its own seed" in fault(plan) for plan in plans(0)) and not any(map(fault, plans(2)))


def test_deep_wrappers_stop_a_fresh_run_past_the_limit_and_are_soon_refused():
    plan, depth = xs.Shuffled(4, 2), 1
    with pytest.raises(ValueError, match="limit of 32"):
        for depth in range(2, 600):
            plan = xs.Tiled(plan, 1)
            assert ("limit of 32" in fault(plan)) == (depth > 32)
    assert depth == 129 and plan.batch(0, 0) == xs.Shuffled(4, 2).batch(0, 0)


@pytest.mark.filterwarnings("error")
def test_a_child_over_part_of_its_dataset_can_say_how_large_that_is():
    part = xs.Remapped(xs.Sequential(2, 2), [3, 1], dataset_size=10)
    assert xs.Zipped([part, xs.Sequential(1, 1)]).batch(0, 0) == [3, 1, 10]
    with pytest.raises(ValueError, match="holds 3, but dataset_size=3"):
        xs.Remapped(xs.Sequential(2, 2), [3, 1], dataset_size=3)


def test_zipped_round_one_child_gives_it_one_batch_size():
    plan = xs.Interleaved([xs.Zipped([xs.Shuffled(size, 8)]) for size in (801, 41)])
    assert {len(batch) for rank in streams(plan, 8, tail="pad_full") for batch in rank} == {8}


def nested(depth):
    return xs.Zipped([nested(depth - 1)]) if depth > 1 else xs.Shuffled(4, 2)


TWO = [xs.Shuffled(8, 2), xs.Shuffled(6, 2)]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: xs.Zipped([]), "one or more plans"),
        (lambda: xs.Interleaved([range(3)]), "must be an xsampler plan"),
        (lambda: xs.Zipped([nested(32)]), "deeper than the limit of 32"),
        (lambda: xs.Zipped([xs.Interleaved(TWO * 40)] * 60), "limit of 4,096 plans"),
        (lambda: xs.Zipped(TWO, shared=True), r"over \[8, 6\] samples"),
        (lambda: xs.Interleaved(TWO, num_batches=5, align=2), "multiple of 2"),
        (lambda: xs.Interleaved(TWO, proportions=[1]), "there are 2 children"),
        (lambda: xs.Stream(xs.Zipped(TWO), split=2), "different ranks"),
        (lambda: xs.Stream(xs.Interleaved([xs.Packed([1, 2], 2)]), merge=2), "more rows than Packed"),
        (lambda: xs.Zipped([xs.FromSampler(lambda epoch: [epoch], 1)]).batch(1, 0), "past its own dataset"),
    ],
)
def test_what_is_refused(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: xs.Interleaved([xs.Packed([1, 2], 2, align=2), TWO[0]]), "the same align"),
        (lambda: xs.Zipped([xs.Grouped([0] * 4, 1, align=2)], num_batches=3), "a multiple of 2 as num_batches"),
        (lambda: xs.Stream(xs.Interleaved(TWO), merge=2), "several children"),
        (lambda: xs.Stream(xs.Zipped(TWO), merge=2), "step.parts"),
    ],
)
def test_what_is_warned_of(make, message):
    with pytest.warns(UserWarning, match=message):
        make()


def aligned(size, align):
    return xs.Bucketed(range(1, size + 1), batch_size=1, align=align)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "make",
    [
        lambda: xs.Interleaved(TWO[:1] * 2),
        lambda: xs.Interleaved(TWO, align=2),
        lambda: xs.Interleaved([aligned(8, 4)], align=2),
        lambda: xs.Zipped([aligned(8, 2)], num_batches=6),
        lambda: xs.Zipped([aligned(7, 2), xs.Shuffled(3, 1)]),
        lambda: xs.Zipped([xs.Shuffled(8, 2), xs.Weighted([1] * 8, 2)]),
        lambda: xs.Zipped([TWO[0], xs.Remapped(TWO[1], range(6))]),
    ],
)
def test_a_sound_parent_is_not_warned_of(make):
    check_plan(make(), world_sizes=[1])


def test_the_last_child_decides_whether_the_size_is_known():
    assert not xs.Zipped([TWO[0], xs.Remapped(TWO[1], range(6))]).traits.knows_size
