"""The position stays right, or something is said, whatever is wrapped round the pipeline."""

import copy
from itertools import islice

import mindspore.dataset as ds
import pytest

import xsampler as xs
import xsampler_mindspore as xm
from tests.backends.mindspore.routes import build, every_route, iterator, rows
from tests.catalog import OwnIndices, expected, flat
from tests.wrappers import Prefetcher, wrapped
from xsampler_mindspore import frames

PLAN = xs.Shuffled(40, 4)
pytestmark = pytest.mark.filterwarnings("error::xsampler.SamplerWarning")


@wrapped
@pytest.mark.parametrize("opened", [lambda dataset: dataset, iterator])
def test_the_pipeline_is_checked_through_a_wrapper(wrap, opened):
    sampler = xm.Sampler(PLAN)
    shuffled = ds.GeneratorDataset(OwnIndices(40), ["index"], sampler=sampler).shuffle(8).batch(4)
    with pytest.raises(ValueError, match="undo the plan's batches"):
        next(sampler.steps(wrap(opened(shuffled))))
    with pytest.raises(ValueError, match="another sampler object"):
        next(sampler.steps(wrap(opened(build(PLAN, "batched_dataset")[1]))))


@wrapped
@pytest.mark.parametrize("epoch", [0, 1])
def test_an_iterator_left_inside_an_epoch_is_refused_through_a_wrapper(wrap, epoch):
    sampler, dataset = build(PLAN, "batched_dataset")
    running = iterator(dataset, 2)
    next(sampler.steps(wrap(running)))
    sampler.set_epoch(epoch)
    with pytest.raises(RuntimeError, match="left inside an epoch"):
        next(sampler.steps(wrap(running)))


@every_route
def test_an_iterator_that_ran_outside_steps_is_followed(route):
    sampler, dataset = build(PLAN, route)
    running = iterator(dataset, 3)
    rows(running)
    sampler.set_epoch(1)
    assert rows(row for _, row in sampler.steps(Prefetcher(running))) == expected(PLAN, 1)
    with pytest.raises(RuntimeError, match="will give epoch 2"):
        next(sampler.steps(running))


@every_route
@pytest.mark.parametrize("one_iterator", [False, True])
@pytest.mark.parametrize(("stop", "then"), [(None, [2]), (9, [1, 2])])
def test_a_loop_left_by_break_does_not_repeat_a_finished_epoch(route, one_iterator, stop, then):
    sampler, dataset = build(PLAN, route)
    running = one_iterator and iterator(dataset, 3)
    for epoch in sampler.epochs(3):
        list(islice(running or iterator(dataset), stop if epoch else None))
        if epoch == 1:
            break
    assert list(sampler.epochs(3)) == then


@every_route
def test_short_epochs_with_no_set_epoch_are_new_epochs(route):
    _, dataset = build(PLAN, route)
    assert [rows(islice(iterator(dataset), 5)) for _ in range(3)] == [expected(PLAN, epoch)[:5] for epoch in range(3)]


@every_route
def test_a_new_iterator_goes_on_after_all_epochs_of_the_last_and_run_takes_no_notice(route):
    sampler, dataset = build(PLAN, route)
    assert rows(dataset.repeat(2)) + rows(dataset) == flat(expected(PLAN, epoch) for epoch in range(3))
    assert [row[0].asnumpy().tolist() for _, row in sampler.run(dataset, epochs=1)] == expected(PLAN)


@every_route
def test_steps_follows_one_iterator_through_its_epochs(route):
    sampler, dataset = build(PLAN, route)
    running = iterator(dataset, 3)
    for epoch in range(3):
        pairs = [(step.indices, row[0].tolist()) for step, row in sampler.steps(running)]
        assert pairs == [(batch, batch) for batch in expected(PLAN, epoch)]


def test_rows_that_are_single_samples_count_as_their_batches():
    dataset = ds.GeneratorDataset(OwnIndices(40), ["index"], sampler=xm.Sampler(PLAN))
    assert [rows(dataset) for _ in range(2)] == [flat(expected(PLAN, epoch)) for epoch in range(2)]


@every_route
def test_on_several_shards_the_second_pass_raises(route):
    sampler, dataset = build(PLAN, route, num_shards=2, shard_id=1)
    rows(dataset)
    with pytest.raises(RuntimeError, match=r"sampler\.run.*set_epoch"):
        rows(dataset)
    sampler.set_epoch(1)
    assert rows(dataset) == expected(PLAN, 1, rank=1, world_size=2)


@every_route
def test_an_iterator_from_before_a_restore_raises(route):
    sampler, dataset = build(PLAN, route)
    running = iterator(dataset, 2)
    next(running)
    sampler.restore(sampler.step(9).checkpoint())
    with pytest.raises(RuntimeError, match="restore was called after this iterator began"):
        next(running)
    assert rows(dataset) == expected(PLAN, 1)


@every_route
def test_a_plan_on_a_part_of_the_dataset_stops_a_fresh_run_only(route):
    sampler, dataset = build(PLAN, route, OwnIndices(50))
    with pytest.raises(ValueError, match=r"dataset has 50.*Remapped"):
        rows(dataset)
    sampler.restore(sampler.step(9).checkpoint())
    assert rows(dataset) == expected(PLAN, 1)


def test_a_pipeline_that_drops_the_remainder_gets_whole_fillers():
    plan = xs.Shuffled(36, 4)
    for shard in range(2):
        sampler = xm.Sampler(plan, num_shards=2, shard_id=shard)
        dataset = ds.GeneratorDataset(OwnIndices(36), ["index"], sampler=sampler).batch(4, drop_remainder=True)
        assert dataset.get_dataset_size() == 5
        assert rows(dataset) == expected(plan, rank=shard, world_size=2, tail="pad")


def test_a_users_copy_beside_a_dataset_is_a_sampler():
    sampler, dataset = build(PLAN, "batched_dataset")
    assert list(copy.deepcopy([dataset, sampler])[1]) == expected(PLAN)


@every_route
def test_with_the_frames_unrecognised_no_epoch_is_replayed_and_a_new_sampler_is_refused(route, monkeypatch):
    _, dataset = build(PLAN, route)
    for name in ("callers", "calling_objects"):
        monkeypatch.setattr(frames, name, lambda *names: iter(()))
    running = iterator(dataset, 3)
    assert [rows(running) for _ in range(3)] == [expected(PLAN, epoch) for epoch in range(3)]
    frames.check_frames.cache_clear()
    with pytest.raises(RuntimeError, match="does not recognise how MindSpore"):
        xm.Sampler(PLAN)


@every_route
def test_run_and_set_plan_are_exact_in_spite_of_reading_ahead(route):
    sampler, dataset = build(PLAN, route, split=2)
    plans, seen = [xs.Weighted(range(1, 41), 4, seed=seed) for seed in range(3)], []
    for step, row in sampler.run(dataset, steps=50):
        seen.append(row[0].asnumpy().tolist())
        if step.index == 19:
            sampler.set_plan(plans[step.epoch + 1])
    wanted = [expected(plan, epoch, split=2) for epoch, plan in enumerate([PLAN, *plans[1:]])]
    assert seen == (wanted[0] + wanted[1] + wanted[2])[:50]


def test_a_running_iterator_cannot_follow_set_plan_and_says_so():
    sampler, dataset = build(PLAN, "batched_dataset")
    running = iterator(dataset, 3)
    rows(running)
    sampler.set_epoch(1)
    sampler.set_plan(xs.Shuffled(40, 8))
    assert rows(dataset) == expected(sampler.plan, 1)
    with pytest.raises(RuntimeError, match="began before set_plan"):
        next(sampler.steps(running))
    with pytest.raises(RuntimeError, match="began before set_plan"):
        rows(running)


@every_route
def test_an_iterator_that_has_not_begun_follows_set_plan(route):
    sampler, dataset = build(PLAN, route)
    running = iterator(dataset, 2)
    sampler.set_plan(xs.Sequential(40, 4))
    assert rows(running) == rows(running) == expected(sampler.plan)


def test_an_iterator_that_lags_behind_set_epoch_raises():
    sampler, dataset = build(PLAN, "batched_dataset")
    running = iterator(dataset, 3)
    rows(running)
    sampler.set_epoch(5)
    with pytest.raises(RuntimeError, match="will give epoch 1, but the sampler is at epoch 5"):
        rows(running)
