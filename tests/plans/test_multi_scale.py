import collections

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import xsampler as xs
from tests.catalog import LABELS, flat, streams

SCALES = [320, 480, (640, 512)]
SIZES = {320: 5, 480: 3, (640, 512): 2}


def scales_of(batches):
    return [batch[0].scale for batch in batches]


@given(st.integers(1, 200), st.integers(1, 7), st.integers(1, 4), st.booleans())
def test_each_run_has_one_scale_and_the_samples_keep_their_order(n, size, align, cuts):
    inner = xs.Shuffled(n, size)
    plan = xs.MultiScale(inner, SCALES, batch_size=SIZES if cuts else None, align=align)
    batches = list(plan.batches(3))
    runs = [batches[start : start + align] for start in range(0, len(plan), align)]
    assert flat(batches) == flat(inner.batches(3)) and all(len({d.scale for d in flat(run)}) == 1 for run in runs)
    counts = collections.Counter(run[0][0].scale for run in runs[:-1])
    assert max(counts[scale] for scale in SCALES) - min(counts[scale] for scale in SCALES) <= 1
    if cuts:
        assert all(len(batch) == SIZES[batch[0].scale] for batch in flat(runs[:-1]))
        assert all(len(batch) <= SIZES[batch[0].scale] for batch in runs[-1])
    else:
        assert batches == list(inner.batches(3))


@pytest.mark.parametrize("sizes", [None, SIZES])
def test_each_epoch_and_seed_has_its_own_order(sizes):
    plans = [xs.MultiScale(xs.Sequential(300, 3), SCALES, batch_size=sizes, seed=seed) for seed in (0, 1)]
    assert len({tuple(scales_of(plan.batches(epoch))) for plan in plans for epoch in range(4)}) == 8


@pytest.mark.parametrize("n", range(41, 90))
@pytest.mark.parametrize(
    ("sizes", "world_size", "options"),
    [(None, 4, {}), (None, 2, {"merge": 2, "tail": "pad_full"}), (SIZES, 4, {}), (SIZES, 2, {"merge": 2})],
)
def test_fillers_have_the_scale_of_their_step(n, sizes, world_size, options):
    plan = xs.MultiScale(xs.Shuffled(n, 3), SCALES, batch_size=sizes, align=4, seed=n)
    for step in zip(*streams(plan, world_size, **options)):
        assert len({draw.scale for draw in flat(step)}) == 1


@pytest.mark.parametrize("sizes", [None, SIZES])
def test_a_batch_of_a_huge_plan_needs_no_others(sizes):
    plan = xs.MultiScale(xs.Sequential(10**15, 4), SCALES, batch_size=sizes, align=8)
    assert plan.batch(7, len(plan) - 1)[-1] == 10**15 - 1


def test_the_inner_promises_stay_unless_the_samples_are_cut_again():
    inner = xs.Grouped(LABELS, 4)
    assert [promise.keys for promise in xs.MultiScale(inner, SCALES).traits.promises] == ["scales", "keys"]
    with pytest.raises(ValueError, match='"one key"'):
        xs.MultiScale(inner, SCALES, batch_size=SIZES)
    with pytest.raises(ValueError, match="several scales"):
        xs.Stream(xs.MultiScale(xs.Shuffled(50, 2), SCALES), merge=2)
    with pytest.warns(xs.SamplerWarning, match="does not drop the short batches"):
        xs.Stream(xs.MultiScale(xs.Shuffled(51, 2), SCALES, batch_size=SIZES), tail="drop")


def test_arrays_and_configs_give_the_same_plan():
    plan = xs.MultiScale(xs.Shuffled(50, 2), [(4, 3), (8, 6)], batch_size={(4, 3): 4, (8, 6): 1})
    config = {"type": "MultiScale", "plan": {"type": "Shuffled", "n": 50, "batch_size": 2}}
    config.update(scales=[[4, 3], [8, 6]], batch_size={"[4, 3]": 4, "8,6": "1"})
    twin = xs.MultiScale(xs.Shuffled(50, 2), np.array([[4, 3], [8, 6]]), batch_size={(4, 3): 4, (8, 6): 1})
    assert xs.from_config(config).fingerprint == twin.fingerprint == plan.fingerprint


@pytest.mark.parametrize(
    ("scales", "options", "message"),
    [
        ([], {}, "scales is empty"),
        (640, {}, "must be a list"),
        ([1, "big"], {}, r"scales\[1\] must be a number"),
        ([(1, float("nan"))], {}, "must be from"),
        (range(10**9), {}, "past the limit"),
        ([1, 2], {"batch_size": {1: 4}}, r"no entry for the scales \[2\]"),
        ([1, 2], {"batch_size": 4}, "dict by scale"),
    ],
)
def test_bad_input(scales, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        xs.MultiScale(xs.Shuffled(9, 2), scales, **options)


def test_as_a_child_it_has_one_scale_in_every_run_of_its_parent():
    children = [xs.MultiScale(xs.Shuffled(n, 4), [1, 2, 3], align=4, seed=n) for n in (21, 42)]
    batches = [batch for epoch in range(9) for batch in xs.Interleaved(children, align=4).batches(epoch)]
    runs = [{draw.scale for batch in batches[k : k + 4] for draw in batch} for k in range(0, len(batches), 4)]
    assert set(map(len, runs)) == {1} and set.union(*runs) == {1, 2, 3}


@pytest.mark.parametrize("n", [1000, 2000])
@pytest.mark.parametrize("sizes", [[16] * 11, range(11, 0, -1)])
def test_the_incomplete_last_cycle_favours_no_scale(n, sizes):
    plan = xs.MultiScale(xs.Shuffled(n, 8), range(11), batch_size=dict(enumerate(sizes)), align=8)
    counts = collections.Counter(scale for epoch in range(60) for scale in scales_of(plan.batches(epoch)))
    assert len(counts) == 11 and max(counts.values()) < 1.5 * min(counts.values())


@pytest.mark.parametrize(
    "inner", [xs.Bucketed(range(1, 22), batch_size=4, align=4), xs.BlockShuffled([7, 7, 7], 4, readers=4, window=1)]
)
def test_as_a_child_it_repeats_nothing_for_the_runs_of_the_plan_inside_it(inner):
    parent = xs.Interleaved([xs.MultiScale(inner, [1, 2])], align=inner.traits.align)
    assert sorted(flat(list(parent.batches(0))[: len(inner)])) == list(range(21))
