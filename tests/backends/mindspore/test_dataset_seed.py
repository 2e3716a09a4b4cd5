"""Other pipelines never see the seeds that we set for our ops, although those run on threads beside them."""

import contextlib
import gc
import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import mindspore.dataset as ds
import numpy as np
import pytest
from mindspore.dataset import transforms, vision

import xsampler as xs
import xsampler_mindspore as xm
from tests.backends.mindspore.routes import iterator, rows
from tests.catalog import OwnIndices

IMAGE = np.arange(64 * 64, dtype=np.float32).reshape(64, 64, 1)
CROP = vision.RandomCrop(2)


def paused(image):
    """The C++ op that calls this has our seed in place, so other threads get many chances to see it."""
    threading.Event().wait(0.002)
    return image


SLOW = transforms.RandomApply([paused, vision.RandomCrop(2)], 1.0)


class Augmenting(OwnIndices):
    def __getitem__(self, index):
        return SLOW(IMAGE)


OURS = {
    "unseeded": lambda plan: xm.batched_dataset(Augmenting(64), "x", xm.BatchSampler(plan), num_parallel_workers=2),
    "seeded": lambda plan: xm.batched_dataset(
        xs.Seeded(Augmenting(64)), "x", xm.BatchSampler(plan, seeded=True), python_multiprocessing=False
    ),
    "map": lambda plan: ds.GeneratorDataset([IMAGE] * 64, "x", sampler=xm.Sampler(plan)).map(lambda x: SLOW(x)),
}
OTHERS = {
    "shard": lambda: rows(ds.GeneratorDataset(OwnIndices(32), "x", num_shards=4, shard_id=1, shuffle=True)),
    "shuffle": lambda: rows(ds.GeneratorDataset(OwnIndices(16), "x").shuffle(8)),
    "op": lambda: CROP(IMAGE).tolist() if not hasattr(CROP, "callable_op_") else vision.RandomCrop(2)(IMAGE).tolist(),
    "map": lambda: rows(ds.GeneratorDataset([IMAGE] * 4, "x").map(CROP, num_parallel_workers=1)),
}


@contextlib.contextmanager
def loading(name):
    running, stop = iterator(OURS[name](xs.Sequential(64, 2)), -1), threading.Event()
    next(running)

    def read():
        while not stop.is_set():
            next(running, None)

    reader = threading.Thread(target=read)
    reader.start()
    try:
        yield
    finally:
        stop.set()
        reader.join()
        running.stop()


@pytest.mark.parametrize("ours", OURS)
def test_other_pipelines_get_what_they_would_get_alone(ours):
    ds.config.set_seed(1)
    alone = {name: read() for name, read in OTHERS.items()}
    with loading(ours):
        for _ in range(3):
            assert {name: read() for name, read in OTHERS.items()} == alone


def test_a_process_that_is_forked_meanwhile_has_the_users_seed():
    def check():
        sys.exit(ds.config.get_seed() != 1)

    ds.config.set_seed(1)
    with loading("unseeded"):
        for _ in range(5):
            child = multiprocessing.get_context("fork").Process(target=check)
            child.start()
            child.join(20)
            child.kill()
            assert child.exitcode == 0


@pytest.mark.parametrize("ours", OURS)
def test_a_seed_that_the_user_sets_meanwhile_stays(ours):
    ds.config.set_seed(1)
    for seed in range(2, 6):
        with loading(ours):
            ds.config.set_seed(seed)
            assert ds.config.get_seed() == seed
        assert ds.config.get_seed() == seed and np.random.rand() == np.random.RandomState(seed).rand()


def test_inside_seeded_the_seed_is_the_samples_on_that_thread_alone():
    class Asking(OwnIndices):
        def __getitem__(self, index):
            seen = [ds.config.get_seed()]
            other = threading.Thread(target=lambda: seen.append(ds.config.get_seed()))
            other.start()
            other.join()
            return seen

    ds.config.set_seed(1)
    (one, beside_one), (two, beside_two) = (xs.Seeded(Asking(1))[xs.Draw(0, seed)] for seed in (0, 1))
    assert len({1, one, two}) == 3 and beside_one == beside_two == ds.config.get_seed() == 1


def test_an_op_that_the_dataset_hands_to_a_thread_gets_the_samples_seed():
    class Pooled(OwnIndices):
        def __getitem__(self, index):
            with ThreadPoolExecutor(1) as pool:
                return pool.submit(vision.RandomCrop(2), IMAGE).result() if index else vision.RandomCrop(2)(IMAGE)

    ds.config.set_seed(1)
    direct, pooled = ([xs.Seeded(Pooled(2))[xs.Draw(n, seed)].tobytes() for seed in range(5)] for n in (0, 1))
    assert direct == pooled and len(set(direct)) == 5


@pytest.mark.parametrize("make", [lambda: ds.SubsetRandomSampler([0, 1]), lambda: ds.WeightedRandomSampler([1, 2])])
def test_a_pipeline_that_cannot_be_made_to_wait_is_an_error(make):
    ds.config.set_seed(1)
    sharding = ds.DistributedSampler(2, 0, shuffle=False)
    sharding.add_child(make())
    other = iterator(ds.GeneratorDataset(OwnIndices(2), "x", sampler=sharding))
    with pytest.raises(RuntimeError, match=r"shards would then overlap.*Remapped or Weighted"):
        xs.Seeded(Augmenting(1))[xs.Draw(0, 0)]
    assert len(rows(other)) == 1
    del other
    gc.collect()
    ours = xm.Sampler(xs.Weighted([1, 2], 1), num_shards=2, shard_id=0)
    other = iterator(ds.GeneratorDataset(OwnIndices(2), "x", sampler=ours))
    xs.Seeded(Augmenting(1))[xs.Draw(0, 0)]
    assert len(rows(other)) == 1


def test_such_a_pipeline_is_allowed_if_it_is_not_sharded():
    ds.config.set_seed(1)
    other = iterator(ds.GeneratorDataset(OwnIndices(4), "x", sampler=ds.SubsetRandomSampler([0, 3])))
    xs.Seeded(Augmenting(1))[xs.Draw(0, 0)]
    assert sorted(rows(other)) == [0, 3]
