"""Bans and adapted sources, in real loaders and trainers."""

import itertools

import pytest
import torch
from torch.utils.data import DataLoader

import xsampler as xs
import xsampler_torch as xt
from tests.backends.torch import test_lightning, test_transformers
from tests.catalog import OwnIndices, flat

pytestmark = pytest.mark.filterwarnings("error::xsampler.SamplerWarning")


@pytest.mark.parametrize(
    ("one_by_one", "kind", "workers"),
    [
        (False, DataLoader, {"num_workers": 2}),
        (False, xt.DataLoader, {"num_workers": 2, "persistent_workers": True}),
        (True, DataLoader, {"num_workers": 2, "persistent_workers": True}),
        (True, xt.DataLoader, {}),
    ],
)
def test_run_follows_a_ban_after_a_growth_on_another_world_size(one_by_one, kind, workers):
    old, plan, banned = xs.Shuffled(40, 3), xs.Shuffled(64, 4), range(0, 64, 3)
    state, seen = xs.Stream(old, batches_per_update=2).step(1).checkpoint(), flat(old.batches(0))[:6]
    for rank in range(2):
        options = {"rank": rank, "world_size": 2, "batches_per_update": 2, "adapt": True}
        sampler = (xt.Sampler if one_by_one else xt.BatchSampler)(plan, **options)
        how = {"sampler": sampler, "batch_size": 4} if one_by_one else {"batch_sampler": sampler}
        sampler.restore(state)
        for step, batch in sampler.run(kind(OwnIndices(64), **how, **workers), epochs=1):
            assert batch.tolist() == step.indices and not set(step.indices) & set(sampler.banned)
            seen += batch[: step.num_real].tolist()
            if step.update == 2:
                sampler.ban(banned)
    assert len(seen) == len(set(seen)) and set(range(64)) - set(banned) < set(seen)
    assert sorted(entry.index for n in range(step.update + 1) for entry in sampler.explain(update=n)) == sorted(seen)


@pytest.mark.parametrize("kind", [DataLoader, xt.DataLoader])
def test_a_plain_loop_raises_after_a_ban(kind):
    sampler = xt.BatchSampler(xs.Shuffled(40, 4))
    with pytest.raises(RuntimeError, match="ban was called"):
        for _ in kind(OwnIndices(40), batch_sampler=sampler):
            sampler.ban([1])


@pytest.mark.parametrize(("stop", "batch_size"), [(3, 2), (3, 4), (11, 1), (8, 2)])
def test_lightning_goes_on_with_more_data(tmp_path, stop, batch_size):
    def train(size, batch_size, stop, **options):
        sampler = xt.BatchSampler(xs.Shuffled(size, batch_size), **options)
        return flat(test_lightning.train(tmp_path, [size], stop, sampler=sampler))

    seen = train(16, 2, stop)
    with pytest.raises(ValueError, match="build the sampler with adapt=True"):
        train(24, batch_size, -1)
    seen += train(24, batch_size, stop + 2, adapt=True) + train(24, batch_size, -1)
    assert sorted(seen[:-24]) == list(range(24 if stop < 8 else 16)) and sorted(seen[-24:]) == list(range(24))


def test_lightning_trains_a_longer_epoch_whole_after_the_old_ones_last_step(tmp_path):
    test_lightning.train(tmp_path, [16], 8, sampler=xt.BatchSampler(xs.Shuffled(16, 2)))
    seen = test_lightning.train(tmp_path, [24], sampler=xt.BatchSampler(xs.Shuffled(24, 2), adapt=True))
    assert sorted(flat(seen)) == list(range(24))


def test_the_trainer_takes_adapt_and_banned(tmp_path):
    first = xs.Remapped(xs.Sequential(8, 4), range(8), dataset_size=8)
    old, new = (xs.Interleaved([first, xs.Shuffled(n, 4)], proportions=[0, 1], num_batches=8) for n in (24, 32))
    trainer = test_transformers.built(tmp_path, 3, old)
    trainer.train_dataset = test_transformers.DATASET[:32]
    trainer.train()
    seen = flat(trainer.model.seen)
    banned = min(set(range(8, 32)) - set(seen))
    seen += flat(test_transformers.train(tmp_path, 5, new, {"adapt": True, "banned": [banned]}))
    seen += flat(test_transformers.train(tmp_path, 8, new))
    assert sorted([*seen, banned]) == list(range(8, 40))


@pytest.mark.parametrize("drop_last", [False, True])
def test_the_trainer_gives_a_bans_fillers_no_weight(tmp_path, drop_last):
    settings = {"gradient_accumulation_steps": 2, "optim": "sgd", "max_grad_norm": 0, "learning_rate": 0.1}
    options = {"banned": [0, 1, 2, 3, 5]}
    trainer = test_transformers.built(
        tmp_path, 1, xs.Sequential(40, 4), options, dataloader_drop_last=drop_last, **settings
    )
    layer = trainer.model.layer
    (slope,) = torch.autograd.grad(layer(torch.tensor([[4.0], [6.0], [7.0]]) / 40).square().mean(), layer.weight)
    wanted = layer.weight.item() - 0.1 * slope.item()
    trainer.train()
    assert layer.weight.item() == pytest.approx(wanted)


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("sets_epoch", [False, True])
def test_explain_knows_of_a_break_in_a_plain_loop(workers, sets_epoch):
    sampler, trained = xt.BatchSampler(xs.Shuffled(40, 4)), []
    loader = xt.DataLoader(range(40), batch_sampler=sampler, num_workers=workers)
    for epoch, count in enumerate([10, 3, 10]):
        if sets_epoch:
            loader.set_epoch(epoch)
        trained += [batch.tolist() for batch in itertools.islice(loader, count)] + [[]] * (10 - count)
    assert [[entry.index for entry in sampler.explain(update=n)] for n in range(30)] == trained


def test_explain_sees_a_pass_whose_workers_began_before_set_epoch():
    sampler = xt.BatchSampler(xs.Shuffled(40, 4))
    batches = iter(DataLoader(range(40), batch_sampler=sampler, num_workers=1))  # as in Lightning
    sampler.set_epoch(0)
    trained = [batch.tolist() for batch in batches]
    sampler.set_epoch(1)
    assert [[entry.index for entry in sampler.explain(update=n)] for n in range(10)] == trained
