"""Plans that would give a wrong result. Each error's advice is followed by the plan beside it."""

import numpy as np
import pytest

import xsampler as xs
from tests.faults import fault

pytestmark = pytest.mark.filterwarnings("error", "ignore:A step takes")

COUNTS = np.array([[3, 0, 0, 4], [2, 0, 0, 1], [0, 0, 5, 0]])
SIGNS = np.array([[1, -1, 0], [1, 0, 0]])
KEYS = np.arange(48) % 4


def halves(seed):
    parts = range(50), range(50, 100)
    return [xs.Remapped(xs.Shuffled(50, 1, seed=own), part, dataset_size=100) for own, part in zip((0, seed), parts)]


def weighted(seed, size=100):
    first = xs.Weighted([1] * 100, 2)
    return xs.Zipped([first, xs.Weighted([1, 2] * (size // 2), 2, num_samples=100, seed=seed)])


def held_out(**size):
    return xs.Zipped([xs.Remapped(xs.Shuffled(8, 2), range(8), **size), xs.Shuffled(6, 2)])


def own_rule(**size):
    return xs.Interleaved([xs.FromSampler([0, 1, 2], 1, **size), xs.Shuffled(6, 2)])


def scaled(n):
    return xs.MultiScale(xs.Shuffled(n, 3), [1, 2], batch_size={1: 2, 2: 12})


def grouped(**align):
    return xs.Interleaved([xs.Grouped(KEYS, 3, align=2), xs.Shuffled(9, 3)], **align)


def zipped_runs(count):
    return xs.Zipped([xs.Distinct(xs.Shuffled(48, 2), np.arange(48) // 2, align=2)], num_batches=count)


def shuffles(parent, seed, **options):
    return parent([xs.Shuffled(1000, 1), xs.Shuffled(1000, 1, seed=seed)], **options)


CASES = {
    "two shuffles": (shuffles(xs.Zipped, 0), "its own seed", shuffles(xs.Zipped, 1)),
    "two weighted": (weighted(0), "its own seed", weighted(1)),
    "two weighted of other sizes": (weighted(0, 300), "its own seed", weighted(1, 300)),
    "two halves": (xs.Zipped(halves(0), shared=True), "its own seed", xs.Zipped(halves(1), shared=True)),
    "one dataset": (shuffles(xs.Interleaved, 0, shared=True), "its own seed", shuffles(xs.Interleaved, 1, shared=True)),
    "remapped": (held_out(), "Pass dataset_size", held_out(dataset_size=10)),
    "from sampler": (own_rule(), "Pass dataset_size", own_rule(dataset_size=10)),
    "torch": (xs.TorchShuffled(64, 4), "world_size=4", xs.TorchShuffled(64, 4, world_size=4)),
    "counts": (xs.RepeatFactor(COUNTS, 1), "matrix > 0", xs.RepeatFactor(COUNTS > 0, 1)),
    "two counts": (xs.RepeatFactor([[3, 0], [0, 2]], 1), "Every row has a 0", xs.RepeatFactor([[0, 3], [0, 2]], 1)),
    "signs": (xs.RepeatFactor(SIGNS, 1), "matrix > 0", xs.RepeatFactor(SIGNS > 0, 1)),
    "classes": (xs.RepeatFactor([[4, 4], [4, 7]], 1), "a set of them", xs.RepeatFactor([{4}, {4, 7}], 1)),
    "rows": (xs.Tiled(xs.Packed([3, 4, 5] * 4, 8), 2), "in your training step", xs.Packed([3, 4, 5] * 4, 8)),
    "scales": (scaled(13), "a longer plan", scaled(14)),
}


@pytest.mark.parametrize("name", CASES)
def test_the_error_names_a_way_out_that_works(name):
    wrong, advice, right = CASES[name]
    assert advice in fault(wrong, 4) and advice in fault(xs.Tiled(wrong, 1), 4)
    assert not fault(right, 4)


@pytest.mark.parametrize("name", CASES)
def test_a_restored_run_goes_on(name):
    plan = CASES[name][0]
    stream = xs.Stream(plan, rank=0, world_size=2, tail="pad")
    stream.set_epoch(1)
    stream.restore(stream.checkpoint())
    assert next(stream.run(epochs=2))[1] == plan.batch(1, 0)


def test_what_only_looks_like_a_fault():
    assert not fault(xs.TorchShuffled(64, 4)) and not fault(xs.TorchShuffled(64, 4, world_size=1), 4)
    assert not fault(xs.Interleaved(halves(0), shared=True)) and not fault(shuffles(xs.Interleaved, 0))
    assert not fault(xs.Zipped([xs.Shuffled(64, 1), xs.Shuffled(448, 7)]))


def test_a_plan_with_num_batches_none_among_its_arguments_resumes():
    class Own(xs.Plan):
        def __init__(self, count):
            super().__init__("own", {"num_batches": None}, dataset_size=count, num_batches=count, batch_size=1)

        def for_epoch(self, epoch):
            return lambda numbers: xs.Batches(numbers, np.ones_like(numbers))

    state, stream = xs.Stream(Own(5)).step(1).checkpoint(), xs.Stream(Own(5))
    stream.restore(state)
    assert [batch for _, batch in stream.run(steps=6)] == [[2], [3], [4], [0]]
    with pytest.warns(xs.SamplerWarning, match="the last 3 batches"):
        xs.Stream(Own(7)).restore(state, strict=False)


def test_a_scheduled_mixture_misses_no_sample_in_as_many_draws():
    plan = xs.Mixture([10_000, 10_000], 100, proportions=lambda epoch: [1, 1], num_batches=10)
    assert len({index for epoch in range(20) for batch in plan.batches(epoch) for index in batch}) == 20_000


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("make", "wrong", "right"), [(grouped, {}, {"align": 2}), (zipped_runs, 7, 8)])
def test_a_parent_that_cuts_a_childs_runs_of_keys_is_an_error(make, wrong, right):
    def built(how):
        return make(**how) if isinstance(how, dict) else make(how)

    assert "breaks the promise" in fault(built(wrong), 4) and fault(built(right), 4) == ""


def restored(plan, old, **how):
    stream = xs.Stream(plan)
    stream.restore(xs.Stream(old).step(len(old) - 1).checkpoint(), **how)
    return stream


@pytest.mark.parametrize("change", ["reblend", "strict", "set_plan"])
def test_a_restored_run_is_stopped_by_a_fault_that_its_checkpoint_did_not_have(change):
    def blend(**size):
        return xs.Interleaved([xs.Remapped(xs.Shuffled(8, 2, seed=1), range(8), **size), xs.Shuffled(6, 2)])

    def second_epoch(plan):
        old = xs.Interleaved([xs.Shuffled(6, 2)])
        how = {"reblend": {"reblend": True}, "strict": {"strict": False}, "set_plan": {}}[change]
        stream = restored(plan if how else old, old, **how)
        stream.set_plan(plan)
        return [index for _, batch in stream.run(epochs=2) for index in batch]

    with pytest.raises(ValueError, match=r"plans\[0\] guesses"):
        second_epoch(blend())
    assert sorted(second_epoch(blend(dataset_size=10))) == [*range(8), *range(10, 16)]


def test_a_fault_that_the_checkpoint_had_goes_on_through_a_new_blend_and_a_new_plan():
    twins = xs.Zipped(halves(0))
    assert fault(twins)
    stream = restored(xs.Interleaved([twins, xs.Shuffled(6, 2, seed=1)]), xs.Interleaved([twins]), reblend=True)
    assert len(list(stream.run(epochs=2))) == 53
    stream = restored(twins, twins)
    stream.set_plan(xs.Zipped(halves(0), num_batches=7))
    assert len(list(stream.run(epochs=2))) == 7


def test_a_restored_run_may_have_a_larger_dataset_only_with_the_size_of_its_checkpoint():
    def first_batch(plan):
        stream = restored(plan, xs.Shuffled(8, 2), adapt=True)
        stream.feed.check_dataset(range(12))
        return next(stream.run(epochs=2))[1]

    assert len(first_batch(xs.Shuffled(8, 2))) == len(first_batch(xs.Shuffled(12, 2))) == 2
    with pytest.raises(ValueError, match="over 10 samples, but the dataset has 12"):
        first_batch(xs.Shuffled(10, 2))
