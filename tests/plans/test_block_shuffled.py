import collections
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import xsampler as xs
from tests.catalog import flat, streams
from xsampler.testing import check_plan

pytestmark = pytest.mark.filterwarnings("error::xsampler.SamplerWarning")
SIZES = {
    "equal": np.full(512, 150),
    "nearly equal": 150 + np.arange(500) % 2,
    "uneven": np.random.RandomState(0).randint(55, 245, 512),
    "small": np.full(2048, 10),
}


def loads(ranks, sizes, room):
    """For each file, with a cache on each rank that drops the file that was used longest ago."""
    count, file_of = 0, np.repeat(np.arange(len(sizes)), sizes)
    for batches in ranks:
        cache = collections.OrderedDict()
        for file in file_of[flat(batches)].tolist():
            count += cache.pop(file, 1)
            cache[file] = 0
            if len(cache) > room:
                cache.popitem(last=False)
    return count / np.count_nonzero(sizes)


@given(
    st.lists(st.integers(0, 70), min_size=1, max_size=12).filter(any),
    st.integers(1, 9),
    st.integers(1, 9),
    st.integers(1, 9),
)
def test_each_sample_comes_once(sizes, batch_size, readers, window):
    plan = xs.BlockShuffled(sizes, batch_size, readers=readers, window=window)
    batches = list(plan.batches(1))
    assert sorted(flat(batches)) == list(range(sum(sizes))) and {*map(len, batches[:-1])} <= {batch_size}
    assert plan.batch(1, len(plan) // 2) == batches[len(plan) // 2]


def test_it_keeps_the_contract():
    warnings.simplefilter("ignore")  # It tries world sizes that do not suit the readers.
    check_plan(xs.BlockShuffled([90, 0, 75, 120, 64], 4, readers=24, window=4))


@pytest.mark.parametrize("name", SIZES)
@pytest.mark.parametrize(("batch_size", "window"), [(1, 16), (32, 16), (24, 7)])
@pytest.mark.parametrize(("tail", "most"), [("pad", 1.02), ("even", 1.04)])  # "even" moves some samples.
def test_each_file_is_loaded_about_once_with_its_fillers_too(name, batch_size, window, tail, most):
    plan = xs.BlockShuffled(SIZES[name], batch_size, readers=4, window=window)
    assert loads(streams(plan, 4, tail=tail), SIZES[name], window + 4) < most
    assert loads(streams(plan, 2, epoch=1, tail=tail), SIZES[name], 2 * (window + 4)) < most


@pytest.mark.parametrize("name", ["equal", "nearly equal", "uneven"])
@pytest.mark.parametrize(("world_size", "options", "room"), [(8, {"split": 2}, 12), (2, {"merge": 2}, 40)])
def test_a_resume_on_other_ranks_loads_only_the_open_files_again(name, world_size, options, room):
    plan = xs.BlockShuffled(SIZES[name], 32, readers=4)
    options = {**options, "tail": "pad"}
    assert loads(streams(plan, world_size, **options), SIZES[name], room) < 1.03
    before, after = streams(plan, 4), streams(plan, world_size, **options)
    for stream in after:
        stream.restore(before[0].step(199).checkpoint())
    assert loads([list(one)[:200] for one in before] + after, SIZES[name], max(20, room)) < 1.03 + 64 / 500


def test_a_batch_has_a_window_of_files_and_a_file_is_shuffled_anew():
    plan = xs.BlockShuffled([300] * 64, 32, window=8)
    assert np.median([len({index // 300 for index in batch}) for batch in plan.batches(0)]) == 8
    orders = [[index for index in flat(plan.batches(epoch)) if index < 300] for epoch in range(2)]
    assert abs(np.corrcoef([*orders, range(300)])[np.triu_indices(3, 1)]).max() < 0.2
    assert {index // 300 for index in plan.batch(0, 99)} != {index // 300 for index in plan.batch(1, 99)}


@pytest.mark.parametrize(
    ("readers", "world_size", "options", "times"),
    [(1, 4, {}, 4), (4, 8, {}, 2), (4, 3, {}, 3), (4, 4, {"merge": 2}, 2), (2, 8, {"split": 2}, 2)],
)
def test_ranks_that_would_load_a_file_several_times_get_a_warning(readers, world_size, options, times):
    plan = xs.BlockShuffled(SIZES["equal"], 16, readers=readers, window=4)
    with pytest.warns(xs.SamplerWarning, match=f"{times} processes load each file"):
        ranks = streams(xs.Tiled(plan, 1), world_size, **options)
    assert loads(ranks, SIZES["equal"], 64) == pytest.approx(times, rel=0.03)


@pytest.mark.parametrize(("name", "batch_size"), [("small", 32), ("equal", 24)])
def test_a_split_that_shares_files_gets_a_warning(name, batch_size):
    with pytest.warns(xs.SamplerWarning, match="few files"):
        ranks = streams(xs.BlockShuffled(SIZES[name], batch_size), 2, split=2)
    assert loads(ranks, SIZES[name], 20) > 1.2


def test_a_parent_must_keep_each_reader_on_its_rank():
    children = [xs.BlockShuffled(SIZES["equal"][:128], 16, readers=4, window=4, seed=seed) for seed in range(2)]
    assert loads(streams(xs.Interleaved(children, align=4), 4), SIZES["equal"][:256], 16) < 1.02
    with pytest.warns(xs.SamplerWarning, match="align=4"):
        xs.Interleaved(children)
    with pytest.raises(ValueError, match="few files"):
        xs.LengthSorted(children[0], np.ones(128 * 150))


@pytest.mark.parametrize("sizes", [[], [0, 0], [3, -1], [1.5], [2**62, 2**62]])
def test_bad_sizes_are_named(sizes):
    with pytest.raises(ValueError, match="sizes"):
        xs.BlockShuffled(sizes, 4)
