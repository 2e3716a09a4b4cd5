"""The seeds that MindSpore's ops get are a stream too."""

import mindspore.dataset as ds
import numpy as np
import pytest
from mindspore.dataset import vision

import xsampler as xs
import xsampler_mindspore as xm
from tests.backends.mindspore.routes import ROUTES, iterator, rows
from tests.pinned.slots import PINNED

IMAGE = np.arange(2500, dtype=np.float32).reshape(50, 50, 1)
PLAN, SHARD = xs.Sequential(4, 2), {"num_shards": 2, "shard_id": 1}


class Telling(vision.RandomCrop):
    def parse(self):
        self.told = ds.config.get_seed()
        return super().parse()


def two_seeds(*ignored):
    """The seeds under which two ops are built, one after the other."""
    ops = [Telling(1), Telling(1)]
    return np.array([(op(IMAGE), op.told)[1] for op in ops], dtype=np.int64)


class TwoSeeds(list):
    __getitem__ = two_seeds


def whole_batches(source=range(4), seeded=True, **options):
    sampler = xm.BatchSampler(PLAN, seeded=seeded, **SHARD)
    return rows(xm.batched_dataset(source, "x", sampler, python_multiprocessing=False, **options))


def pipeline(source):
    return ds.GeneratorDataset(source, "x", sampler=xm.Sampler(PLAN, **SHARD))


OBSERVED = {
    "ops in Seeded": lambda: xs.Seeded(TwoSeeds())[xs.Draw(0, 2024)].tolist(),
    "ops in a source": lambda: whole_batches(TwoSeeds(range(4))),
    "ops in an unseeded source": lambda: whole_batches(TwoSeeds(range(4)), seeded=False),
    "ops in transforms": lambda: whole_batches(transform=[two_seeds, lambda one: np.append(one, two_seeds())]),
    "ops in collate_fn": lambda: whole_batches(collate_fn=two_seeds),
    "ops in a map": lambda: rows(pipeline([0] * 4).map([abs, two_seeds], num_parallel_workers=1)),
    "ops in a GeneratorDataset": lambda: rows(pipeline(TwoSeeds(range(4)))),
}


@pytest.mark.parametrize("name", OBSERVED)
def test_direct_calls_get_their_seeds(name):
    if name == "ops in a GeneratorDataset" and "batch_sampler" not in ROUTES:
        pytest.skip("MindSpore 2.0 takes hold of the source before we can wrap it")
    ds.config.set_seed(1)
    assert OBSERVED[name]() == PINNED[name]


def test_a_map_is_built_under_its_seed():
    def crops(samples):
        return [row[0].item() for row in iterator(samples.map(vision.RandomCrop(1), num_parallel_workers=1))]

    ds.config.set_seed(1)
    ours = crops(pipeline([IMAGE] * 4))
    ds.config.set_seed(PINNED["a map's ops"])
    assert ours == crops(ds.GeneratorDataset([IMAGE] * 2, "x", shuffle=False))
