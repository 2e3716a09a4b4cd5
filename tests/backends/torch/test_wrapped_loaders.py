"""Loaders and batch samplers that other projects put around ours."""

import multiprocessing
import threading

import lightning
import pytest
import torch
from accelerate.data_loader import prepare_data_loader
from torch.utils.data import DataLoader

import xsampler as xs
import xsampler_torch as xt
from tests.catalog import OwnIndices, expected

pytestmark = pytest.mark.filterwarnings("error::xsampler.SamplerWarning")
PLAN = xs.Shuffled(24, 4)


class ByKey(torch.utils.data.BatchSampler):
    """A batch leaves when its key has enough samples, as with detectors' aspect groups."""

    def __init__(self, sampler, key):
        self.sampler, self.key, self.waiting = sampler, key, {}
        self.lock, self.count = threading.Lock(), multiprocessing.Value("i")  # These cannot be copied.

    def __iter__(self):
        for index in self.sampler:
            self.waiting.setdefault(self.key(index), []).append(index)
            if len(self.waiting[self.key(index)]) == 4:
                yield sorted(self.waiting.pop(self.key(index)))


def test_a_batch_sampler_that_regroups_is_refused():
    sampler = xt.Sampler(PLAN)
    loader = DataLoader(OwnIndices(24), batch_sampler=ByKey(sampler, lambda index: index % 2))
    with pytest.raises(ValueError, match=r"ByKey moves samples.*Regrouped"):
        next(sampler.steps(loader))
    assert loader.batch_sampler.waiting == {}


def test_a_batch_sampler_that_keeps_the_batches_resumes():
    sampler = xt.Sampler(PLAN)
    sampler.restore(sampler.step(1).checkpoint())
    loader = DataLoader(OwnIndices(24), batch_sampler=ByKey(sampler, lambda index: 0))
    seen = [batch.tolist() for _, batch in sampler.run(loader, epochs=2)]
    assert seen == [sorted(batch) for batch in expected(PLAN, 0)[2:] + expected(PLAN, 1)]


class Forever:
    def __init__(self, sampler):
        self.sampler = sampler

    def __iter__(self):
        while True:
            yield from self.sampler


@pytest.mark.parametrize("kind", [xt.Sampler, xt.BatchSampler])
def test_one_iterator_for_all_epochs_is_an_error(kind):
    sampler = kind(PLAN)
    batches = torch.utils.data.BatchSampler(sampler, 4, False) if kind is xt.Sampler else sampler
    iterator = iter(DataLoader(OwnIndices(24), batch_sampler=Forever(batches), num_workers=1))
    with pytest.raises(RuntimeError, match="made before the sampler moved"):
        for epoch in range(3):
            sampler.set_epoch(epoch)
            for _ in range(len(PLAN)):
                next(iterator)


def by_accelerate(loader):
    return prepare_data_loader(loader, "cpu", num_processes=1, process_index=0)


def by_fabric(loader):
    return lightning.Fabric(accelerator="cpu").setup_dataloaders(loader, use_distributed_sampler=False)


@pytest.mark.parametrize("wrap", [by_accelerate, by_fabric])
@pytest.mark.parametrize("sets", [False, True])
def test_a_wrapper_that_counts_as_the_user_does_is_quiet(wrap, sets):
    sampler = xt.BatchSampler(PLAN)
    loader = wrap(DataLoader(OwnIndices(24), batch_sampler=sampler))
    for epoch in range(3):
        if sets:
            sampler.set_epoch(epoch)
        assert [batch.tolist() for batch in loader] == expected(PLAN, epoch)


@pytest.mark.parametrize("wrap", [by_accelerate, by_fabric])
@pytest.mark.parametrize("kind", [xt.Sampler, xt.BatchSampler])
def test_a_wrapper_does_not_undo_set_epoch(wrap, kind):
    sampler = kind(PLAN)
    options = {"sampler": sampler, "batch_size": 4} if kind is xt.Sampler else {"batch_sampler": sampler}
    loader = wrap(DataLoader(OwnIndices(24), **options))
    sampler.set_epoch(5)
    assert [[batch.tolist() for batch in loader] for _ in range(2)] == [expected(PLAN, 5), expected(PLAN, 6)]


@pytest.mark.parametrize("wrap", [by_accelerate, by_fabric])
def test_a_wrappers_count_moves_no_epoch_for_a_peek_or_inside_epochs(wrap):
    sampler = xt.BatchSampler(PLAN, rank=0, world_size=2)
    loader, wanted = wrap(DataLoader(OwnIndices(24), batch_sampler=sampler)), [expected(PLAN, e)[::2] for e in range(3)]
    for epoch in range(3):
        next(iter(loader))
        assert [batch.tolist() for batch in loader] == wanted[epoch]
    passes = [[batch.tolist() for batch in loader] for _ in sampler.epochs(3) for _ in range(2)]
    assert passes[::2] == passes[1::2] == wanted


def test_a_peek_through_accelerate_before_an_epochs_last_two_batches_loses_neither():
    sampler = xt.BatchSampler(PLAN)
    sampler.restore(sampler.step(len(PLAN) - 3).checkpoint())
    loader = by_accelerate(DataLoader(OwnIndices(24), batch_sampler=sampler))
    next(iter(loader))
    assert [batch.tolist() for batch in loader] == expected(PLAN)[-2:]
