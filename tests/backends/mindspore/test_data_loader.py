"""MindSpore's torch-style DataLoader."""

from itertools import islice

import pytest
from tqdm import tqdm

import xsampler as xs
import xsampler_mindspore as xm
from tests.catalog import OwnIndices, expected
from tests.noisy import Noisy, loaded

DataLoader = pytest.importorskip("mindspore.dataset.dataloader").DataLoader
PLAN, DATA = xs.Shuffled(80, 4), xs.Seeded(Noisy(80))
WORKERS = [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}]


@pytest.mark.filterwarnings("error:Epoch")
@pytest.mark.parametrize("workers", WORKERS)
def test_length_workers_seeds_and_a_resume(workers):
    sampler = xm.BatchSampler(PLAN, num_shards=2, shard_id=1, seeded=True)
    loader = DataLoader(DATA, batch_sampler=sampler, **workers)
    sampler.restore(sampler.step(2).checkpoint())
    for epoch in sampler.epochs(2):
        next(iter(loader))
        seen = [batch.asnumpy().tolist() for _, batch in sampler.steps(tqdm(loader))]
        assert seen == loaded(DATA, expected(PLAN, epoch, rank=1, world_size=2, seeded=True))[0 if epoch else 3 :]
        assert len(loader) == 10


@pytest.mark.parametrize("workers", WORKERS)
def test_what_workers_read_ahead_finishes_no_epoch(workers):
    sampler = xm.BatchSampler(PLAN)
    for _ in sampler.epochs(2):
        list(islice(DataLoader(OwnIndices(80), batch_sampler=sampler, **workers), 19))
        break
    assert list(sampler.epochs(2)) == [0, 1]


@pytest.mark.parametrize(
    ("size", "options", "message"),
    [
        (80, {"sampler": xm.BatchSampler(PLAN)}, "batch_sampler="),
        (80, {"batch_sampler": xm.Sampler(PLAN)}, "batch_sampler="),
        (79, {"batch_sampler": xm.BatchSampler(PLAN)}, "only 79"),
        (80, {"batch_sampler": xm.BatchSampler(PLAN), "in_order": False, "num_workers": 1}, "in_order"),
    ],
)
def test_wrong_use_is_refused(size, options, message):
    with pytest.raises(ValueError, match=message):
        next(iter(DataLoader(OwnIndices(size), **options)))


def test_other_loaders_keep_their_length():
    assert len(DataLoader(OwnIndices(80), batch_size=7)) == 12
