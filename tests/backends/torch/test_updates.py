import pytest
from torch.utils.data import DataLoader
from tqdm import tqdm

import xsampler as xs
import xsampler_torch as xt
from tests.catalog import OwnIndices

OPTIONS = {"rank": 1, "world_size": 2, "batches_per_update": {0: 2, 2: 4}, "seeded": True}
pytestmark = pytest.mark.filterwarnings("error::xsampler.SamplerWarning")


def plan(proportions):
    return xs.Interleaved([xs.Shuffled(24, 2), xs.Shuffled(16, 2, seed=1)], proportions=proportions, num_batches=14)


def with_a_skip(sampler, loader):
    seen = []
    for step, batch in tqdm(sampler.run(loader, updates=14), disable=True):
        seen.append((step.update, step.ends_update, list(map(int, batch))))
        if step.ends_update and step.update in (3, 8):
            sampler.skip(2)
    return seen


@pytest.mark.parametrize("workers", [{}, {"num_workers": 2, "persistent_workers": True}])
@pytest.mark.parametrize("kind", [DataLoader, xt.DataLoader])
@pytest.mark.parametrize("one_by_one", [False, True])
def test_a_loader_follows_a_reblend_and_skips(one_by_one, kind, workers):
    state, stream = xs.Stream(plan([3, 1]), **OPTIONS).step(1).checkpoint(), xs.Stream(plan([1, 3]), **OPTIONS)
    sampler = (xt.Sampler if one_by_one else xt.BatchSampler)(plan([1, 3]), **OPTIONS)
    how = {"sampler": sampler, "batch_size": 2} if one_by_one else {"batch_sampler": sampler}
    loader = kind(OwnIndices(40), **how, **workers)
    assert len(loader) == 7 and len(next(iter(loader))) == 2
    stream.restore(state, reblend=True)
    (loader.load_state_dict if kind is xt.DataLoader else sampler.restore)(state, reblend=True)
    assert with_a_skip(sampler, loader) == with_a_skip(stream, None)


def test_the_loaders_state_counts_the_old_plans_epoch_after_set_plan():
    sampler = xt.BatchSampler(xs.Shuffled(40, 4))
    loader = xt.DataLoader(OwnIndices(40), batch_sampler=sampler)
    list(sampler.run(loader, epochs=1))
    sampler.set_plan(xs.Shuffled(40, 2))
    resumed = xs.Stream(xs.Shuffled(40, 2))
    resumed.restore(loader.state_dict())
    assert [step.global_index for step, _ in resumed.run(steps=25)] == list(range(10, 25))
