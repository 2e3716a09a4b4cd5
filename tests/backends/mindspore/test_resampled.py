import mindspore.dataset as ds
import numpy as np
import pytest
from mindspore.dataset import transforms, vision
from mindspore.mindrecord import FileWriter

import xsampler as xs
import xsampler_mindspore as xm
from tests.backends.mindspore.routes import ROUTES, build, iterator, rows
from tests.backends.mindspore.test_seeds import Images, corners
from tests.catalog import OwnIndices, example, expected, flat

SHARD, RANK = {"num_shards": 2, "shard_id": 1}, {"world_size": 2, "rank": 1}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("records") / "rows.mindrecord")
    writer = FileWriter(path, shard_num=3)
    writer.add_schema({"label": {"type": "int64"}, "feature": {"type": "float32", "shape": [2]}})
    writer.write_raw_data([{"label": n, "feature": np.float32([n, -n])} for n in range(74)])
    writer.commit()
    return [f"{path}{number}" for number in range(3)]


def counting():
    return ((np.array(n),) for n in range(74))


def labels(files):
    return ds.MindDataset(files, ["label", "feature"], shuffle=False).map(transforms.TypeCast(np.int32), "label")


@pytest.mark.parametrize("name", ["shuffled", "balanced-cover", "tiled", "bucketed-tokens"])
def test_a_mindrecord_pipeline_is_sharded_and_resumed_across_epochs(files, name):
    plan, in_file = example(name), rows(labels(files))
    sampler = xm.BatchSampler(plan, **SHARD)
    dataset = xm.resampled(labels(files), sampler)
    sampler.restore(sampler.step(2).checkpoint())
    assert dataset.get_dataset_size() == sampler.steps_per_epoch and dataset.output_types()[0] == np.int32
    running = iterator(dataset, 2)
    batches = [batch for _ in sampler.epochs(2) for _, batch in sampler.steps(running)]
    wanted = flat(expected(plan, epoch, **RANK) for epoch in range(2))[3:]
    assert rows(batches) == [[in_file[index] for index in batch] for batch in wanted]
    assert all((feature[:, 0] == label).all() for label, feature in batches)


def test_counting_reads_nothing_and_batch_options_pass_through():
    sampler, read = xm.BatchSampler(xs.Sequential(6, 4)), []
    source = ds.GeneratorDataset(OwnIndices(6), "x", shuffle=False).map(lambda x: read.append(x) or x)
    dataset = xm.resampled(source, sampler, input_columns=["x"], per_batch_map=lambda xs, info: ([x * 2 for x in xs],))
    assert dataset.get_dataset_size() == 2 and read == []
    assert rows(dataset) == [[0, 2, 4, 6], [8, 10]]


def test_random_ops_differ_between_epochs_and_shards():
    before, seen = ds.config.get_seed(), []
    ds.config.set_seed(1)
    for shard in (0, 1):
        samples = ds.GeneratorDataset(Images(), "x", shuffle=False).map(vision.RandomCrop(2), num_parallel_workers=1)
        sampler = xm.BatchSampler(xs.Sequential(64, 8), num_shards=2, shard_id=shard)
        seen += corners(xm.resampled(samples, sampler).repeat(2))
    ds.config.set_seed(before)
    assert len(set(seen)) > 120


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda files: ds.MindDataset(files), "shuffle=False"),
        (lambda files: labels(files).batch(2), "BatchDataset, so its row i"),
        (lambda files: ds.MindDataset(files[:1], shuffle=False), "over 74 samples"),
        (lambda files: [1, 2], "use batched_dataset"),
        (lambda files: ds.GeneratorDataset(counting, "x", shuffle=False), "has no __getitem__"),
        (lambda files: ds.GeneratorDataset(counting(), "x", shuffle=False).map(abs), "has no __getitem__"),
    ],
)
def test_a_pipeline_whose_row_i_is_not_sample_i_is_refused(files, make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        xm.resampled(make(files), xm.BatchSampler(example("shuffled")))


@pytest.mark.skipif(not hasattr(ds.MindDataset, "__getitem__"), reason="this MindSpore cannot index a MindDataset")
@pytest.mark.parametrize("listed", [None, ["label", "feature"]])
@pytest.mark.parametrize("names", [["label", "feature"], ["feature", "label"], ["label"]])
def test_batched_dataset_takes_a_readers_columns_by_name(files, listed, names):
    source = ds.MindDataset(files, listed, shuffle=False)
    batch = next(iterator(xm.batched_dataset(source, names, xm.BatchSampler(example("shuffled")))))
    assert [column.dtype for column in batch] == [{"label": np.int64, "feature": np.float32}[name] for name in names]


@pytest.mark.parametrize("route", ROUTES)
def test_the_other_routes_refuse_a_generator_too(route):
    source = ds.GeneratorDataset(counting, "x", shuffle=False) if route == "batched_dataset" else counting
    with pytest.raises((TypeError, ValueError), match="__getitem__"):
        rows(build(example("shuffled"), route, source)[1])
