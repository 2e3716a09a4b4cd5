import mindspore as ms
import pytest

import xsampler as xs
from tests.backends.mindspore.routes import RESUMING_ROUTES, ROUTES, build, every_route, iterator, rows, suits
from tests.catalog import ANY_LAYOUT, PLANS, example, expected, flat

PLAN = xs.Shuffled(41, 3)
SHARD, RANK = {"num_shards": 3, "shard_id": 1}, {"world_size": 3, "rank": 1}


def probe(dataset):
    dataset.output_types()
    dataset.output_shapes()
    return dataset.get_dataset_size()


@ANY_LAYOUT
@pytest.mark.parametrize(("name", "route"), [(n, r) for n in PLANS for r in ROUTES if suits(example(n), r)])
def test_fresh_iterators_follow_set_epoch_through_probes(name, route):
    plan = example(name)
    sampler, dataset = build(plan, route, **SHARD)
    for epoch in sampler.epochs(3):
        assert probe(dataset) == sampler.steps_per_epoch
        next(iterator(dataset))
        assert rows(dataset) == expected(plan, epoch, **RANK)


@every_route
def test_one_iterator_and_repeat_count_epochs_from_the_samplers(route):
    sampler, dataset = build(PLAN, route, **SHARD)
    sampler.set_epoch(5)
    epochs, running = [expected(PLAN, epoch, **RANK) for epoch in (5, 6, 7)], iterator(dataset, 3)
    assert [probe(dataset) and rows(running) for _ in range(3)] == epochs
    assert rows(dataset.repeat(3)) == flat(epochs) and sampler.epoch == 5


@every_route
@pytest.mark.parametrize("options", [{"tail": "pad_full", "echo": 2}, {"tail": "drop"}, {"tail": "uneven", "merge": 2}])
def test_stream_options_pass_through(route, options):
    assert rows(build(PLAN, route, **SHARD, **options)[1]) == expected(PLAN, **RANK, **options)


@pytest.mark.parametrize("route", RESUMING_ROUTES)
@pytest.mark.parametrize("one_iterator", [False, True])
@pytest.mark.parametrize("done", [1, 4, 5])
def test_a_resume_from_a_checkpoint_file(route, one_iterator, done, tmp_path):
    path, state = str(tmp_path / "run.ckpt"), xs.Stream(PLAN, **RANK).step(done - 1).checkpoint()
    ms.save_checkpoint(ms.nn.Dense(2, 2), path, append_dict=state)
    sampler, dataset = build(PLAN, route, **SHARD)
    sampler.restore(ms.load_checkpoint(path))
    assert dataset.get_dataset_size() == 5
    running, seen = None, []
    for _ in sampler.epochs(3):
        running = (one_iterator and running) or iterator(dataset, 3 if one_iterator else 1)
        seen += rows(row for _, row in sampler.steps(running))
    assert seen == flat(expected(PLAN, epoch, **RANK) for epoch in range(3))[done:]


@pytest.mark.parametrize("route", RESUMING_ROUTES)
@pytest.mark.parametrize("done", [2, 5])
def test_an_iterator_made_before_the_loop_resumes_too(route, done):
    sampler, dataset = build(PLAN, route, **SHARD)
    sampler.restore(xs.Stream(PLAN, **RANK).step(done - 1).checkpoint())
    running = iterator(dataset, 3)
    seen = [row[0].tolist() for _ in sampler.epochs(3) for _, row in sampler.steps(running)]
    assert seen == flat(expected(PLAN, epoch, **RANK) for epoch in range(3))[done:]


@every_route
def test_steps_catches_a_running_iterator_that_set_epoch_cannot_reach(route):
    sampler, dataset = build(PLAN, route)
    running = iterator(dataset, 3)
    list(sampler.steps(running))
    sampler.set_epoch(7)
    with pytest.raises(RuntimeError, match="will give epoch 1"):
        list(sampler.steps(running))


@every_route
def test_a_shard_with_no_batch_has_no_steps(route):
    sampler, dataset = build(xs.Sequential(2, 2), route, **SHARD, tail="uneven")
    assert list(sampler.steps(dataset)) == []


@every_route
@pytest.mark.parametrize("use", ["forgetful", "set_epoch", "one iterator"])
def test_probes_and_peeks_cost_no_epoch(route, use):
    sampler, dataset = build(PLAN, route)
    running = iterator(dataset, 3) if use == "one iterator" else None
    for epoch in range(3):
        if use == "set_epoch":
            sampler.set_epoch(epoch)
        probe(dataset)
        next(iterator(dataset))
        assert rows(running or dataset) == expected(PLAN, epoch)
