"""Worker processes: they end with their iterator, and they draw anew."""

import gc
import itertools
import random

import mindspore.dataset as ds
import numpy as np
import psutil
import pytest
from mindspore.dataset import vision

import xsampler as xs
import xsampler_mindspore as xm
from tests.backends.mindspore.routes import ROUTES, iterator
from tests.catalog import OwnIndices, flat

PLAN = xs.Sequential(16, 2)
PROCESSES = {"num_parallel_workers": 2, "python_multiprocessing": True}


def drawn(*ignored):
    return np.array([np.random.rand(), random.random()])


class Drawing(OwnIndices):
    __getitem__ = drawn


def samples(sampler=None, source=None, **options):
    order = {"sampler": sampler} if sampler else {"shuffle": False}
    return ds.GeneratorDataset(source or OwnIndices(16), "x", **order, **options)


PIPELINES = {
    "whole-batches": lambda sampler: xm.batched_dataset(Drawing(16), "x", sampler, **PROCESSES),
    "map": lambda sampler: samples(sampler).map(drawn, **PROCESSES).batch(2),
    "per-batch-map": lambda sampler: samples(sampler).batch(
        2, input_columns=["x"], per_batch_map=lambda column, info: ([drawn() for _ in column],), **PROCESSES
    ),
    "resampled": lambda sampler: xm.resampled(samples().map(drawn, **PROCESSES), sampler),
}
if "batch_sampler" in ROUTES:  # MindSpore 2.0 starts these workers before we can wrap the source.
    PIPELINES["source"] = lambda sampler: samples(sampler, Drawing(16), **PROCESSES).batch(2)


@pytest.fixture
def without_collector():
    """Workers that wait for the collector are dangerous. A later worker collects them too, and that ends the job."""
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def held():
    process = psutil.Process()
    return {child.pid for child in process.children() if child.status() != psutil.STATUS_ZOMBIE}, process.num_fds()


@pytest.mark.parametrize("name", [*PIPELINES, "seeded"])
def test_no_worker_or_file_outlives_its_epoch(name, without_collector):
    sampler = xm.BatchSampler(PLAN, seeded=True) if name == "seeded" else xm.Sampler(PLAN)
    seeded = {"seeded": lambda _: xm.batched_dataset(xs.Seeded(Drawing(16)), "x", sampler, num_parallel_workers=2)}
    dataset, after = {**PIPELINES, **seeded}[name](sampler), []
    dataset.get_dataset_size()
    workers, _ = held()
    for epoch in sampler.epochs(3):
        assert len(list(itertools.islice(sampler.steps(dataset), 3 if epoch == 1 else None))) in (3, 8)
        after.append(held())
    assert [now - workers for now, _ in after] == [set()] * 3
    assert after[2][1] <= after[0][1] or "batch_sampler" not in ROUTES  # MindSpore 2.0 leaks files in any pipeline.


def values(dataset):
    return flat(row[0].reshape(-1).tolist() for row in iterator(dataset))


@pytest.mark.parametrize("name", PIPELINES)
def test_workers_epochs_and_shards_draw_anew_with_no_dataset_seed(name):
    seen = []
    for shard in (0, 1):
        np.random.seed(0)  # as each card does
        sampler = xm.Sampler(PLAN, num_shards=2, shard_id=shard)
        dataset = PIPELINES[name](sampler)
        seen += flat(values(dataset) for _ in sampler.epochs(2))
    assert len(set(seen)) == len(seen) == 64


def test_the_workers_of_other_pipelines_are_left_alone():
    dataset = samples().map(lambda x: np.array(np.random.rand()), **PROCESSES)
    assert values(dataset) == values(dataset)


@pytest.mark.parametrize("seed", [None, 1])
@pytest.mark.parametrize(
    "operations",
    [[lambda image: image, vision.RandomCrop(2)], [vision.HWC2CHW(), vision.RandomErasing(1)]],
    ids=["in-c++", "in-python"],
)
def test_mindspores_ops_draw_anew_in_workers(operations, seed):
    if seed:
        ds.config.set_seed(seed)
    image, seen = np.arange(99 * 99 * 3, dtype=np.float32).reshape(99, 99, 3), []
    for shard in (0, 1):
        sampler = xm.Sampler(PLAN, num_shards=2, shard_id=shard)
        dataset = samples(sampler, [image] * 16).map(operations, **PROCESSES)
        seen += [row[0].tobytes() for _ in sampler.epochs(2) for row in iterator(dataset)]
    twins = 1 if "batch_sampler" in ROUTES else 2  # MindSpore 2.0 seeds the C++ ops of its workers alike.
    assert len(seen) == 32 and len(set(seen)) > 30 // twins
