"""`global_index`, `update` and the limits of `run` count what earlier epochs really had."""

import json
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

import xsampler as xs

pytestmark = pytest.mark.filterwarnings("error")


def plan_of(batches):
    return xs.Shuffled(4 * batches, 4)


def numbers(steps):
    return [step.global_index for step, _ in steps]


@pytest.mark.parametrize("batches", [20, 5])
def test_run_counts_through_set_plan(batches):
    stream, seen = xs.Stream(plan_of(10)), []
    for step, _ in stream.run(steps=25):
        seen.append((step.global_index, step.update))
        if step.global_index == 9:
            stream.set_plan(plan_of(batches))
    assert seen == [(number, number) for number in range(25)]


@pytest.mark.parametrize("when", ["before", "after", "after, with a peek"])
@pytest.mark.parametrize("loop", [lambda stream: stream.epochs(4), lambda stream: range(4)])
def test_set_plan_may_come_on_either_side_of_an_epoch(loop, when):
    stream, seen = xs.Stream(plan_of(3)), []
    for epoch in loop(stream):
        stream.set_epoch(epoch)
        if when == "before":
            stream.set_plan(plan_of(3 + epoch))
        seen += numbers(stream.steps())
        if when != "before":
            stream.set_plan(plan_of(4 + epoch))
        if "peek" in when:
            next(iter(stream))
    assert seen == list(range(3 + 4 + 5 + 6))


def test_a_pass_that_only_measures_is_not_counted():
    stream, seen = xs.Stream(plan_of(3)), []
    for epoch in range(3):
        stream.set_epoch(epoch)
        list(stream)
        stream.set_plan(plan_of(5 + epoch))
        seen += numbers(stream.steps())
    assert seen == list(range(5 + 6 + 7))


def test_running_again_from_epoch_0_counts_from_0():
    stream = xs.Stream(plan_of(3))
    list(stream.run(epochs=2))
    stream.set_plan(plan_of(5))
    assert numbers(stream.run(epochs=3)) == list(range(6, 11))
    stream.set_epoch(0)
    assert numbers(stream.run(epochs=4)) == list(range(20))


def test_twice_the_data_leaves_the_other_50_steps():
    stream = xs.Stream(plan_of(20))
    stream.restore(list(xs.Stream(plan_of(10)).run(steps=50))[-1][0].checkpoint(), strict=False)
    assert numbers(stream.run(steps=100)) == list(range(50, 100))


@given(
    st.lists(st.tuples(st.integers(33, 90), st.integers(1, 12), st.booleans()), min_size=2, max_size=5),
    st.sampled_from(["pad", "drop", "uneven"]),
    st.sampled_from([None, 4, 8]),
    st.integers(1, 2),
    st.integers(1, 2),
)
def test_the_counts_have_no_gap_through_any_changes_and_checkpoints(legs, tail, size, split, echo):
    state, steps, limit = None, [], 0
    for samples, updates, same_plan in legs:
        plan = steps[-1][1] if same_plan and steps else xs.Shuffled(samples, 4)
        stream = xs.Stream(plan, world_size=2, tail=tail, split=split, echo=echo, batches_per_update=size)
        if state:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The state is from another plan")
                stream.restore(state, strict=False)
        limit += updates
        steps += [(step, plan) for step, _ in stream.run(updates=limit)]
        state = json.loads(json.dumps(steps[-1][0].checkpoint()))
    assert [step.global_index for step, _ in steps] == list(range(len(steps)))
    assert [step.update for step, _ in steps if step.ends_update] == list(range(limit))


def test_on_other_ranks_steps_are_counted_as_if_the_run_had_had_those():
    def changed(world_size):
        stream = xs.Stream(plan_of(9), world_size=world_size, batches_per_update=4)
        list(stream.run(epochs=2))
        stream.set_plan(plan_of(14))
        return stream

    moved = xs.Stream(plan_of(14), world_size=2, batches_per_update=4)
    moved.restore(changed(4).checkpoint())
    told = [[(step.global_index, step.update) for step, _ in one.run(epochs=4)] for one in (moved, changed(2))]
    assert told[0] == told[1] and told[0][0] == (10, 6)
