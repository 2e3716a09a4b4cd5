"""Pipelines that would deliver something other than what the steps say."""

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
import pytest
from mindspore.mindrecord import FileWriter

import xsampler as xs
import xsampler_mindspore as xm
from tests.backends.mindspore.routes import build, every_route, iterator, rows
from tests.catalog import OwnIndices

PLAN = xs.Shuffled(12, 4)


@pytest.mark.parametrize("opened", [lambda dataset: dataset, iterator])
@pytest.mark.parametrize(
    ("finish", "message"),
    [(lambda d: d.batch(5), "cut batches of 4 wrongly"), (lambda d: d.shuffle(12).batch(4), "undo the plan's batches")],
)
def test_steps_refuses_stages_that_change_the_batches(finish, message, opened):
    sampler = xm.Sampler(PLAN)
    with pytest.raises(ValueError, match=message):
        next(sampler.steps(opened(finish(ds.GeneratorDataset(OwnIndices(12), ["index"], sampler=sampler)))))


@every_route
def test_a_second_sampler_object_is_refused(route):
    dataset, other = build(PLAN, route)[1], xm.BatchSampler(PLAN)
    with pytest.raises(ValueError, match="another sampler object"):
        next(other.steps(dataset))
    with pytest.raises(ValueError, match="another sampler object"):
        ms.train.Model(ms.nn.Flatten()).train(1, dataset, [xm.SamplerCallback(other)], dataset_sink_mode=False)


@every_route
def test_an_iterator_left_inside_an_epoch_is_refused(route):
    sampler, dataset = build(PLAN, route)
    running = iterator(dataset, num_epochs=2)
    next(sampler.steps(running))
    sampler.set_epoch(1)
    with pytest.raises(RuntimeError, match="left inside an epoch"):
        next(sampler.steps(running))


@pytest.mark.skipif(not hasattr(ds.MindDataset, "__getitem__"), reason="this MindSpore cannot index a MindDataset")
def test_a_mindrecord_file_is_a_source_only_in_its_own_order(tmp_path):
    path = str(tmp_path / "rows.mindrecord")
    writer = FileWriter(path)
    writer.add_schema({"index": {"type": "int64"}})
    writer.write_raw_data([{"index": index} for index in range(12)])
    writer.commit()
    for options in ({}, {"shuffle": False, "num_shards": 2, "shard_id": 1}):
        with pytest.raises(ValueError, match="Build it with shuffle=False"):
            xm.batched_dataset(ds.MindDataset(path, **options), "index", xm.BatchSampler(PLAN))
    dataset = xm.batched_dataset(ds.MindDataset(path, shuffle=False), "index", xm.BatchSampler(PLAN))
    assert np.reshape(rows(dataset), (3, 4)).tolist() == list(PLAN.batches(0))


@pytest.mark.skipif(not hasattr(ds.MindDataset, "__getitem__"), reason="this MindSpore cannot index a MindDataset")
def test_forked_workers_do_not_share_the_file_of_a_mindrecord_reader_that_was_looked_at(tmp_path):
    path = str(tmp_path / "rows.mindrecord")
    writer = FileWriter(path)
    writer.add_schema({"data": {"type": "int64", "shape": [-1]}})
    writer.write_raw_data([{"data": np.full(1000, index)} for index in range(2000)])
    writer.commit()
    reader, plan = ds.MindDataset(path, shuffle=False), xs.Shuffled(2000, 32)
    assert reader[3][0][0] == 3
    sampler = xm.BatchSampler(plan, seeded=True)
    dataset = xm.batched_dataset(reader, "data", sampler, transform=lambda data: data[-1], num_parallel_workers=2)
    for epoch in sampler.epochs(4):
        assert rows(dataset) == list(plan.batches(epoch))


def test_batched_dataset_shows_where_sharding_goes():
    with pytest.raises(ValueError, match=r"takes no num_shards.*BatchSampler\(plan, num_shards="):
        xm.batched_dataset(OwnIndices(12), "index", xm.BatchSampler(PLAN), num_shards=2, shard_id=0)


def test_a_transform_may_rename_the_columns_of_a_dict():
    source, sampler = [{"text": "a" * row} for row in range(12)], xm.BatchSampler(PLAN)
    dataset = xm.batched_dataset(source, "length", sampler, transform=lambda text: np.array(len(text)))
    assert rows(dataset) == list(PLAN.batches(0))


def test_another_branch_of_a_zip_may_shuffle_and_batch_as_it_likes():
    sampler = xm.Sampler(PLAN)
    ours = ds.GeneratorDataset(OwnIndices(12), ["a"], sampler=sampler).batch(4)
    other = ds.GeneratorDataset(OwnIndices(24), ["b"]).shuffle(8).batch(8)
    assert rows(row for _, row in sampler.steps(iterator(ds.zip((ours, other))))) == list(PLAN.batches(0))
