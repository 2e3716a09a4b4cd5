"""Taking the place of DistributedSampler. It needs torch alone, so it runs on the oldest release too."""

import subprocess
import sys

import pytest
from torch.utils import data

import xsampler as xs
import xsampler_torch as xt
from tests.backends.torch.test_loaders import WORKERS, rows
from tests.catalog import OwnIndices, expected, flat, streams
from tests.noisy import Noisy, loaded

PLAN, RANK = xs.Shuffled(62, 4), {"rank": 1, "world_size": 2}


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize(
    ("n", "world_size", "seed"), [(50, 1, 0), (101, 8, 3), (48, 3, 2**40), (70_001, 2, 2**32 - 1), (3, 8, 0)]
)
def test_torch_shuffled_is_torchs_own_order(n, world_size, seed, drop_last):
    size = 1 if n == 3 else 4
    plan = xs.TorchShuffled(n, size, world_size=world_size, seed=seed, drop_last=drop_last)
    for epoch in (0, 5):
        for rank, ours in enumerate(streams(plan, world_size, epoch)):
            theirs = data.DistributedSampler(range(n), world_size, rank, seed=seed)
            theirs.set_epoch(epoch)
            loader = data.DataLoader(range(n), batch_size=size, drop_last=drop_last, sampler=theirs, collate_fn=list)
            assert list(ours) == list(loader)


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("kind", [data.DataLoader, xt.DataLoader])
def test_an_existing_loop_keeps_working_with_seeds_and_a_resume(kind, workers):
    sampler, dataset = xt.Sampler(PLAN, seeded=True, **RANK), xs.Seeded(Noisy(62))
    loader = kind(dataset, batch_size=sampler.batch_size, sampler=sampler, **workers)
    wanted = [loaded(dataset, expected(PLAN, epoch, seeded=True, **RANK)) for epoch in range(2)]
    for epoch in range(2):
        loader.sampler.set_epoch(epoch)
        assert rows(loader) == wanted[epoch] and (len(loader), len(sampler)) == (8, 30)
    sampler.restore(xs.Stream(PLAN, **RANK).step(2).checkpoint())
    assert rows(batch for _, batch in sampler.run(loader, steps=11)) == flat(wanted)[3:11]


def test_loader_sampler_set_epoch_reaches_a_batch_sampler_too():
    loader = xt.DataLoader(OwnIndices(62), batch_sampler=xt.BatchSampler(PLAN))
    loader.sampler.set_epoch(3)
    assert rows(loader) == expected(PLAN, 3)


@pytest.mark.parametrize(
    ("size", "options", "message"),
    [(62, {"batch_size": 5}, "sampler.batch_size"), (62, {"drop_last": True}, 'tail="drop"'), (61, {}, "only 61")],
)
@pytest.mark.parametrize("kind", [data.DataLoader, xt.DataLoader])
def test_a_loader_that_would_cut_other_batches_is_refused(kind, size, options, message):
    with pytest.raises(ValueError, match=message):
        rows(kind(OwnIndices(size), sampler=xt.Sampler(PLAN), **{"batch_size": 4, **options}))


def test_batches_that_cannot_be_cut_again_are_refused():
    with pytest.raises(ValueError, match="BatchSampler"):
        xt.Sampler(PLAN, split=2)
    sampler = xt.Sampler(xs.Shuffled(64, 4))
    with pytest.warns(UserWarning, match="global batch size"):
        sampler.restore(xs.Stream(sampler.plan, split=2).step(0).checkpoint())
    with pytest.raises(ValueError, match="first batch is short"):
        list(sampler)


def test_no_trainer_is_imported():
    code = "import sys, xsampler_torch; print(sys.modules.keys() & {'lightning', 'transformers', 'accelerate'})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, timeout=120) == "set()\n"
