"""Loops as people write them: left early, begun again, and used twice."""

import copy
import pickle
from itertools import islice

import pytest

import xsampler as xs
from tests.catalog import expected, rotated

PLAN = xs.Shuffled(40, 4)
pytestmark = pytest.mark.filterwarnings("error")
readers = pytest.mark.parametrize("read", [iter, xs.Stream.steps])


@readers
@pytest.mark.parametrize("held", [False, True])
@pytest.mark.parametrize(("steps", "then"), [(None, [2, 3]), (10, [2, 3]), (9, [1, 2, 3]), (0, [1, 2, 3])])
def test_a_loop_left_by_break_goes_on_with_the_first_unfinished_epoch(read, held, steps, then):
    stream = xs.Stream(PLAN)
    loop = stream.epochs(4)
    for epoch in loop:
        next(iter(stream))
        list(islice(read(stream), steps if epoch else None))
        if epoch == 1:
            break
    if not held:
        del loop
    assert list(stream.epochs(4)) == then


@readers
def test_a_pass_for_statistics_finishes_no_epoch(read):
    stream = xs.Stream(PLAN)
    list(read(stream))
    for _ in stream.epochs(2):
        list(stream)
        list(islice(read(stream), 3))
        break
    stream.set_epoch(0)
    list(read(stream))
    assert list(stream.epochs(2)) == [0, 1]


def test_peeks_and_passes_inside_an_epoch_are_no_mistake():
    stream = xs.Stream(xs.Shuffled(80, 4))
    for _ in stream.epochs(1):
        for step, _ in stream.steps():
            assert list(islice(stream.steps(), 2 if step.index else None))
        break
    assert list(stream.epochs(2)) == [1]


def test_steps_that_are_used_again_are_loud():
    stream = xs.Stream(PLAN)
    steps = stream.steps()
    assert len(list(steps)) == 10
    with pytest.raises(RuntimeError, match="used up"):
        iter(steps)
    stream.set_epoch(1)
    for use in (list, next):
        with pytest.raises(RuntimeError, match="steps of epoch 0, but the sampler has moved to 1"):
            use(steps)


def test_steps_may_be_taken_in_slices():
    steps = xs.Stream(PLAN).steps()
    assert [len(list(islice(steps, 4))) for _ in range(4)] == [4, 4, 2, 0]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda stream: pickle.loads(pickle.dumps(stream))])
def test_a_copy_has_a_position_of_its_own(duplicate):
    stream = xs.Stream(PLAN)
    stream.set_epoch(2)
    next(stream.steps())
    twin = duplicate(stream)
    stream.set_epoch(3)
    assert (list(twin), list(stream)) == (expected(PLAN, 2), expected(PLAN, 3))


def test_a_step_pickles_without_its_plan(tmp_path):
    stream = xs.Stream(xs.FromSampler(lambda epoch: rotated(10**4 + 1, epoch), 4), rank=1, world_size=2)
    stream.set_epoch(3)
    for step, _ in islice(stream.steps(), 0, None, 625):
        twin = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(step))))
        facts = [(one.epoch, one.index, one.rank, one.indices, one.num_real, one.checkpoint()) for one in (step, twin)]
        assert facts[0] == facts[1] and len(pickle.dumps(step)) < 2000
        xs.Trace(tmp_path / "step").record(step)
        xs.Trace(tmp_path / "twin").record(twin)
    assert xs.Trace(tmp_path / "step").diff(tmp_path / "twin").steps == 3


@readers
@pytest.mark.parametrize(
    ("passes", "first"), [([1, None], 1), ([None, 1], 1), ([1], 0), ([2, None], 0), ([None, 2], 0), ([2, 9], 0)]
)
def test_after_a_break_an_epoch_is_finished_if_all_passes_but_peeks_were_whole(read, passes, first):
    stream = xs.Stream(xs.Shuffled(80, 4))
    for _ in stream.epochs(3):
        for steps in passes:
            list(islice(read(stream), steps))
        break
    assert list(stream.epochs(3)) == list(range(first, 3))
