"""One loop for a whole run, and changing the plan in the middle of it."""

import pytest

import xsampler as xs
from tests.catalog import expected, flat

PLAN, OTHER = xs.Shuffled(20, 4), xs.Weighted(range(1, 21), 4, num_samples=12)
UNBROKEN = list(enumerate(flat(expected(PLAN, epoch) for epoch in range(4))))
pytestmark = pytest.mark.filterwarnings("error")


def told(steps):
    return [(step.global_index, batch) for step, batch in steps]


def restored(plan, index, epoch=1, **options):
    source, stream = xs.Stream(PLAN), xs.Stream(plan)
    source.set_epoch(epoch)
    stream.restore(source.step(index).checkpoint(), **options)
    return stream


def test_raising_the_limit_goes_on_where_the_last_run_stopped():
    stream = xs.Stream(PLAN)
    limits = [
        {"steps": 0},
        {"steps": 3},
        {"steps": 5},
        {"steps": 7},
        {"epochs": 2},
        {"epochs": 4, "steps": 99},
    ]
    runs = [told(stream.run(**limit)) for limit in limits]
    assert flat(runs) == UNBROKEN and list(map(len, runs)) == [0, 3, 2, 2, 3, 10]


@pytest.mark.parametrize("index", [1, 4])
def test_run_starts_at_a_restored_position(index):
    assert told(restored(PLAN, index).run(steps=13)) == UNBROKEN[6 + index : 13]


def test_run_follows_a_rollback():
    stream, seen = xs.Stream(PLAN), []
    state = stream.step(1).checkpoint()
    for step, _ in stream.run(steps=9):
        seen.append(step.global_index)
        if len(seen) == 7:
            stream.restore(state)
            next(iter(stream))
    assert seen == [*range(7), *range(2, 9)]


@pytest.mark.parametrize("stream", [lambda: xs.Stream(PLAN), lambda: restored(PLAN, 2, epoch=0)])
def test_a_plan_set_at_an_epochs_last_step_begins_with_the_next(stream):
    stream, seen = stream(), []
    first = stream.start_step
    for step, batch in stream.run(epochs=2):
        seen.append(batch)
        if (step.epoch, step.index) == (0, 4):
            stream.set_plan(OTHER)
    assert seen == expected(PLAN)[first:] + expected(OTHER, 1) and len(stream) == 3


def test_a_plan_set_inside_an_epoch_is_an_error():
    stream = xs.Stream(PLAN)
    with pytest.raises(RuntimeError, match="set_plan was called at step 0"):
        for _ in stream.steps():
            stream.set_plan(OTHER)


def test_inside_a_restored_epoch_only_an_equal_plan_is_accepted():
    stream = restored(PLAN, 1)
    stream.set_plan(xs.Shuffled(20, 4))
    with pytest.raises(ValueError, match="seed is 0 now and 1 in the new plan"):
        stream.set_plan(xs.Shuffled(20, 4, seed=1))
    assert list(stream) == expected(PLAN, 1)[2:]
    stream = restored(PLAN, 4)
    stream.set_plan(OTHER)
    assert [batch for _, batch in stream.run(epochs=3)] == expected(OTHER, 2)


def test_a_refused_plan_changes_nothing():
    stream = xs.Stream(PLAN, world_size=4, tail="drop")
    with pytest.raises(ValueError, match="leaves no step"):
        stream.set_plan(OTHER)
    assert stream.plan is PLAN


def test_another_plans_state_goes_on_at_the_next_epoch_if_not_strict():
    with pytest.warns(UserWarning, match="last 3 batches of epoch 1 are left out"):
        assert list(restored(OTHER, 1, strict=False)) == expected(OTHER, 2)
    assert restored(OTHER, 4, strict=False).epoch == 2 and restored(PLAN, 1, strict=False).start_step == 2


def test_the_refusal_names_the_ways_out():
    with pytest.raises(ValueError, match=r"batch_size is 4 there and 2 here.*split=.*strict=False"):
        restored(xs.Shuffled(20, 2), 1)
    with pytest.raises(ValueError, match=r"as it was\. To go on with this plan.*strict=False"):
        restored(OTHER, 1)


def test_an_epoch_that_was_trained_before_set_plan_stays_trained():
    stream = xs.Stream(OTHER)
    for step, _ in stream.run(steps=3):
        if step.index == 2:
            stream.set_plan(PLAN)
    assert next(stream.run(epochs=3))[1] == PLAN.batch(1, 0)
    for _ in stream.epochs(3):
        list(stream)
        stream.set_plan(OTHER)
        break
    assert list(stream.epochs(3)) == [2]


def test_a_pass_that_measures_the_weights_finishes_no_epoch():
    stream = xs.Stream(PLAN)
    list(stream.steps())
    stream.set_plan(OTHER)
    for _ in stream.epochs(2):
        list(stream.steps())
        stream.set_plan(PLAN)
        list(zip(range(2), stream.steps()))
        break
    assert list(stream.epochs(2)) == [0, 1]
