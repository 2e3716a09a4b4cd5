import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import xsampler as xs
from tests.catalog import flat, streams

PLAN = xs.Sequential(9, 2)


@pytest.mark.parametrize(
    ("tail", "last_steps"),
    [
        ("pad", [([6, 7], 2), ([8], 1), ([0, 1], 0)]),
        ("pad_full", [([6, 7], 2), ([8, 0], 1), ([0, 1], 0)]),
        ("uneven", [([6, 7], 2), ([8], 1), ([4, 5], 2)]),
        ("drop", [([0, 1], 2), ([2, 3], 2), ([4, 5], 2)]),
    ],
)
def test_the_last_step(tail, last_steps):
    runs = [[(batch, step.num_real) for step, batch in stream.steps()] for stream in streams(PLAN, 3, tail=tail)]
    assert [run[0][0] for run in runs] == [[0, 1], [2, 3], [4, 5]] and [run[-1] for run in runs] == last_steps


def test_on_one_rank_pad_adds_nothing_and_drop_is_drop_last():
    assert flat(xs.Stream(PLAN)) == flat(xs.Stream(PLAN, merge=2)) == list(range(9))
    assert flat(xs.Stream(PLAN, tail="drop")) == list(range(8))


@settings(max_examples=200)
@given(
    *(st.integers(1, top) for top in (60, 5, 5, 3, 3)), st.sampled_from(["even", "pad_full", "pad", "drop", "uneven"])
)
def test_real_samples_are_the_plans_each_once(n, batch_size, world_size, echo, merge, tail):
    step_size = batch_size * world_size * merge
    assume(tail != "drop" or n >= step_size)
    real = []
    for stream in streams(xs.Sequential(n, batch_size), world_size, tail=tail, echo=echo, merge=merge):
        run = list(stream.steps())
        assert [step.index for step, _ in run] == list(range(len(stream)))
        assert all(step.indices == batch == run[step.index // echo * echo][1] for step, batch in run)
        assert all(step.num_real == run[step.index // echo * echo][0].num_real for step, _ in run)
        assert tail != "pad_full" or {len(batch) for _, batch in run} == {batch_size * merge}
        real += flat(batch[: step.num_real] for step, batch in run[::echo])
    assert sorted(real) == list(range(n - n % step_size if tail == "drop" else n))


@pytest.mark.parametrize("tail", ["even", "pad", "pad_full", "drop"])
def test_four_ranks_with_merge_two_see_the_global_batches_of_eight(tail):
    plan = xs.Shuffled(101, 3)
    eight, four = zip(*streams(plan, 8, tail=tail)), zip(*streams(plan, 4, tail=tail, merge=2))
    assert list(map(flat, eight)) == list(map(flat, four))


@pytest.mark.filterwarnings("error")
def test_an_align_that_only_serves_merge_gets_no_message():
    keys = [index % 2 for index in range(32)]
    ranks = streams(xs.Grouped(keys, 2, align=2), 4, merge=2)
    assert all(len({keys[index] for index in batch}) == 1 for batch in flat(ranks))


def test_combining_a_plan_that_deals_only_warns():
    plan = xs.Interleaved([xs.SingleClass([index % 3 for index in range(24)], 2)])
    with pytest.warns(xs.SamplerWarning, match="that choice is lost here"):
        ranks = streams(plan, 2)
    assert sorted(flat(batch for stream in ranks for _, batch in stream.steps())) == list(range(24))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("tail", ["even", "pad"])
def test_fewer_batches_than_ranks_is_no_fault(tail):
    runs = [stream.steps() for stream in streams(xs.Sequential(64, 32), 8, tail=tail)]
    assert flat(batch[: step.num_real] for run in runs for step, batch in run) == list(range(64))


def test_iterating_never_moves_the_position():
    stream = xs.Stream(xs.Shuffled(50, 5))
    next(iter(stream))
    assert list(stream) == list(stream) == list(stream.plan.batches(0))
    assert [(epoch, list(stream)) for epoch in stream.epochs(3)] == [
        (e, list(stream.plan.batches(e))) for e in range(3)
    ]
    assert list(stream.epochs(5)) == [3, 4]


@pytest.mark.parametrize(("count", "message"), [(4, "only 4 of the 5"), (6, "more than the 5")])
def test_a_loader_with_the_wrong_count_is_an_error(count, message):
    with pytest.raises(RuntimeError, match=message):
        list(xs.Stream(PLAN).steps(range(count)))
