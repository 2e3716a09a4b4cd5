"""The four rules of the position, without a framework."""

from itertools import islice

import pytest

import xsampler as xs
from tests.catalog import expected, flat

PLAN = xs.Shuffled(40, 4)
UNBROKEN = flat(expected(PLAN, epoch) for epoch in range(4))
pytestmark = pytest.mark.filterwarnings("error")


def batches(pairs):
    return [batch for _, batch in pairs]


def state_after(steps):
    return list(xs.Stream(PLAN).run(steps=steps))[-1][0].checkpoint()


@pytest.mark.parametrize("done", [1, 9, 10, 11, 18])
@pytest.mark.parametrize("way_out", ["break", "exception", "held"])
def test_the_next_run_goes_on_after_the_last_step_that_was_yielded(done, way_out):
    stream = xs.Stream(PLAN)
    loop = stream.run(steps=25)
    seen = batches(islice(loop, done))
    if way_out == "exception":
        with pytest.raises(ZeroDivisionError):
            loop.throw(ZeroDivisionError)
    if way_out != "held":
        del loop
        with pytest.raises(RuntimeError, match=r"step\.checkpoint\(\)"):
            stream.checkpoint()
    assert seen + batches(stream.run(steps=25)) == UNBROKEN[:25]
    assert stream.checkpoint() == state_after(25)


def test_a_run_inside_a_run_is_an_error():
    stream = xs.Stream(PLAN)
    with pytest.raises(RuntimeError, match="use a second sampler"):
        for _ in stream.run(epochs=3):
            list(stream.run(epochs=1))


@pytest.mark.parametrize("limit", [{"epochs": 1}, {"steps": 4}, {"updates": 10}])
def test_a_second_run_to_the_same_limit_raises_unless_the_sampler_was_restored(limit):
    stream = xs.Stream(xs.Sequential(40, 4))
    list(stream.run(**limit))
    with pytest.raises(RuntimeError, match=r"sampler\.steps"):
        list(stream.run(**limit))
    assert [len(list(stream.steps())) for _ in range(3)][1:] == [10, 10]
    stream.restore(xs.Stream(stream.plan).step(9).checkpoint())
    assert list(stream.run(**limit)) == list(stream.run(**limit)) == []


def test_a_run_after_set_epoch_starts_there():
    stream = xs.Stream(PLAN)
    for _ in range(2):
        stream.set_epoch(0)
        assert batches(stream.run(epochs=1)) == UNBROKEN[:10]


@pytest.mark.parametrize("world_size", [1, 2])
def test_an_epoch_that_was_set_is_read_by_every_pass(world_size):
    stream = xs.Stream(PLAN, rank=0, world_size=world_size)
    for epoch in stream.epochs(2):
        assert batches(stream.steps()) == batches(stream.steps()) == expected(PLAN, epoch, world_size=world_size)
    stream.set_epoch(0)
    assert batches(stream.steps()) == batches(stream.steps()) == expected(PLAN, 0, world_size=world_size)


@pytest.mark.parametrize("look", [lambda stream: None, lambda stream: next(stream.steps()), list])
def test_only_an_epoch_before_the_restored_one_cannot_be_set(look):
    stream = xs.Stream(PLAN)
    stream.restore(state_after(23))
    look(stream)
    with pytest.raises(RuntimeError, match=r"epoch 2, and set_epoch\(0\).*range\(sampler.epoch, n\)"):
        stream.set_epoch(0)
    seen = []
    for epoch in range(stream.epoch, 4):
        stream.set_epoch(epoch)
        seen += stream
    assert seen == UNBROKEN[23:]
    stream.set_epoch(0)


@pytest.mark.parametrize("done", [0, 3, 10])
def test_on_one_rank_each_pass_reads_the_next_epoch_and_run_takes_no_notice(done):
    stream = xs.Stream(PLAN)
    if done:
        stream.restore(state_after(done))
    assert flat(batches(stream.steps()) for _ in range(3)) == UNBROKEN[done:30]
    assert stream.epoch == 2 and list(stream) == list(stream) == UNBROKEN[20:30]
    assert batches(stream.run(epochs=4)) == UNBROKEN[done:]


def test_on_several_ranks_a_second_pass_raises_unless_the_plan_does_not_shuffle():
    shuffled, plain = (xs.Stream(plan, rank=1, world_size=2) for plan in (PLAN, xs.Sequential(40, 4)))
    assert batches(plain.steps()) == batches(plain.steps())
    next(shuffled.steps())
    list(islice(shuffled.steps(), 2))
    with pytest.raises(RuntimeError, match=r"sampler\.run.*set_epoch"):
        next(shuffled.steps())
    assert batches(shuffled.run(epochs=1)) == expected(PLAN, rank=1, world_size=2)


def test_batches_that_were_made_beforehand_cannot_be_taken_for_the_next_epoch():
    stream = xs.Stream(PLAN)
    kept = list(stream.share().lists())
    assert batches(stream.steps(kept)) == UNBROKEN[:10]
    with pytest.raises(RuntimeError, match="set_epoch"):
        next(stream.steps(kept))


def test_a_peek_ends_no_epoch_but_a_peek_after_a_peek_does():
    stream = xs.Stream(PLAN)
    for epoch in range(2):
        assert next(stream.steps())[1] == UNBROKEN[10 * epoch]
        assert batches(stream.steps()) == expected(PLAN, epoch)
    assert [next(stream.steps())[0].epoch for _ in range(4)] == [2, 2, 3, 4]


def test_a_new_plan_in_a_plain_loop_goes_on_with_the_next_epoch():
    stream, other = xs.Stream(PLAN), xs.Shuffled(40, 8)
    list(stream.steps())
    stream.set_plan(other)
    assert [(step.global_index, batch) for step, batch in stream.steps()] == list(enumerate(expected(other, 1), 10))


def test_a_second_loop_over_the_same_epochs_is_an_error_until_a_restore():
    stream = xs.Stream(PLAN)
    assert list(stream.epochs(1)) == [0]
    with pytest.raises(RuntimeError, match=r"sampler\.steps"):
        list(stream.epochs(1))
    stream.restore(state_after(10))
    assert list(stream.epochs(1)) == []


def test_run_does_not_guess_that_a_pass_before_set_plan_has_trained_the_restored_epoch():
    stream, other = xs.Stream(PLAN), xs.Shuffled(40, 8)
    stream.restore(state_after(13))
    list(stream.steps())
    stream.set_plan(other)
    with pytest.raises(RuntimeError, match=r"set_epoch\(2\)"):
        list(stream.run(epochs=3))
    stream.set_epoch(2)
    assert batches(stream.run(epochs=3)) == expected(other, 2)


def test_a_restore_inside_steps_is_an_error_and_run_follows_it():
    stream = xs.Stream(PLAN)
    with pytest.raises(RuntimeError, match="restore was called"):
        for _ in stream.steps():
            stream.restore(state_after(23))
    seen = []
    for step, batch in stream.run(epochs=3):
        seen.append(batch)
        if len(seen) == 2:
            stream.restore(state_after(step.global_index - 5))
    assert seen == UNBROKEN[23:25] + UNBROKEN[19:30]


@pytest.mark.parametrize("variables", [{"RANK": "0", "WORLD_SIZE": "2"}, {"RANK_ID": "3", "RANK_SIZE": "8"}])
def test_under_a_launcher_a_stream_must_be_told_its_rank(variables, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    for options in ({}, {"world_size": 2}):
        with pytest.raises(RuntimeError, match="Pass rank and world_size"):
            xs.Stream(PLAN, **options)
    assert [len(xs.Stream(PLAN, **options)) for options in ({"world_size": 1}, {"rank": 1, "world_size": 2})] == [10, 5]
