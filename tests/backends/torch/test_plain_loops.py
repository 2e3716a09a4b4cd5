"""Loops that pass no option and call no `set_epoch` are right, or raise."""

from itertools import islice

import pytest
import torch
from accelerate.data_loader import prepare_data_loader
from torch.utils import data
from torchdata.stateful_dataloader import StatefulDataLoader
from tqdm import tqdm

import xsampler as xs
import xsampler_torch as xt
from tests.backends.torch.test_loaders import WORKERS, rows
from tests.catalog import OwnIndices, expected, flat

PLAN = xs.Shuffled(40, 4)
UNBROKEN = flat(expected(PLAN, epoch) for epoch in range(5))
pytestmark = pytest.mark.filterwarnings("error::xsampler.SamplerWarning")
every_setting = pytest.mark.parametrize("workers", WORKERS)
both_samplers = pytest.mark.parametrize("kind", [xt.BatchSampler, xt.Sampler])


def built(kind, plan=PLAN, loader=data.DataLoader, workers=None, dataset=None, **options):
    sampler = kind(plan, **options)
    how = {"sampler": sampler, "batch_size": plan.batch_size} if kind is xt.Sampler else {"batch_sampler": sampler}
    return sampler, loader(dataset or OwnIndices(plan.dataset_size), **how, **(workers or {}))


def state_after(steps):
    return list(xs.Stream(PLAN).run(steps=steps))[-1][0].checkpoint()


@every_setting
@both_samplers
@pytest.mark.parametrize("plan", [PLAN, xs.Shuffled(8, 4)], ids=["long", "read ahead whole"])
def test_each_pass_is_a_new_epoch_and_a_peek_is_none(kind, plan, workers):
    _, loader = built(kind, plan, workers=workers)
    for epoch in range(3):
        assert next(iter(loader)).tolist() == expected(plan, epoch)[0]
        assert rows(tqdm(loader, disable=True)) == expected(plan, epoch)


def test_a_plain_loop_trains_every_sample_of_balanced():
    labels = [0] * 950 + [1] * 50
    _, loader = built(xt.BatchSampler, xs.Balanced(labels, 10))
    assert set(flat(rows(loader) + rows(loader))) == set(range(1000))


@every_setting
@both_samplers
def test_on_several_ranks_the_second_pass_raises(kind, workers):
    sampler, loader = built(kind, workers=workers, rank=1, world_size=2)
    next(iter(loader))
    rows(loader)
    with pytest.raises(RuntimeError, match=r"sampler\.run.*set_epoch"):
        rows(loader)
    wanted = flat(expected(PLAN, epoch, rank=1, world_size=2) for epoch in range(2))
    assert rows(batch for _, batch in sampler.run(loader, epochs=2)) == wanted


@pytest.mark.parametrize("loader", [xt.DataLoader, StatefulDataLoader])
@pytest.mark.parametrize("workers", WORKERS[:2])
@pytest.mark.parametrize("done", [11, 13, 20])
def test_a_plain_loop_resumes_from_the_loaders_state(loader, workers, done):
    first, second = (built(xt.BatchSampler, loader=loader, workers=workers)[1] for _ in range(2))
    seen = rows(first)
    held = iter(first)
    seen += rows(islice(held, done - 10) if done < 20 else held)
    second.load_state_dict(first.state_dict())
    assert (seen + rows(second) + rows(second))[:30] == UNBROKEN[:30]


@pytest.mark.parametrize("sets_first", [False, True])
def test_one_batch_after_a_pass_for_the_mean_is_never_saved_wrongly(sets_first):
    _, loader = built(xt.BatchSampler, loader=xt.DataLoader)
    if sets_first:
        loader.set_epoch(0)
    for count in (None, 1):
        rows(islice(loader, count))
    with pytest.raises(RuntimeError, match=r"passes of \[10, 1\] batches.*set_epoch"):
        loader.state_dict()
    loader.set_epoch(0)
    next(iter(loader))
    assert loader.state_dict() == state_after(1)


@every_setting
@both_samplers
@pytest.mark.parametrize("loader", [data.DataLoader, xt.DataLoader])
def test_an_iterator_from_before_a_restore_raises(kind, loader, workers):
    sampler, loader = built(kind, loader=loader, workers=workers)
    old = iter(loader)
    next(old)
    sampler.restore(state_after(23))
    with pytest.raises(RuntimeError, match="restore was called after this iterator began"):
        next(old)
    assert rows(loader) == UNBROKEN[23:30]


@both_samplers
def test_accelerates_loader_goes_on_from_a_restore(kind):
    def restored():
        sampler, loader = built(kind)
        sampler.restore(state_after(32))
        return sampler, prepare_data_loader(loader, "cpu", num_processes=1, process_index=0)

    sampler, loader = restored()
    assert rows(loader) + rows(loader) == UNBROKEN[32:]
    sampler, loader = restored()
    loader.set_epoch(sampler.epoch)
    assert rows(loader) + rows(loader) == UNBROKEN[32:]
    sampler, loader = restored()
    assert rows(batch for _, batch in sampler.run(loader, epochs=5)) == UNBROKEN[32:]


@every_setting
@both_samplers
@pytest.mark.parametrize("done", [3, 10])
@pytest.mark.parametrize("loop", ["run", "progress bar", "our loader"])
def test_torchs_generator_draws_the_same_after_a_resume(kind, workers, done, loop):
    def draws(state=None, generator=None):
        sampler, loader = built(
            kind, loader=xt.DataLoader if loop == "our loader" else data.DataLoader, workers=workers
        )
        torch.manual_seed(0)
        if state:
            sampler.restore(state)
            torch.set_rng_state(generator)
        if loop == "our loader":
            batches = (batch for _ in sampler.epochs(2) for batch in loader)
        else:
            batches = sampler.run(tqdm(loader, disable=True) if loop == "progress bar" else loader, epochs=2)
        return [(torch.rand(1).item(), torch.get_rng_state()) for _ in batches]

    unbroken = draws()
    resumed = draws(state_after(done), unbroken[done - 1][1])
    assert [number for number, _ in resumed] == [number for number, _ in unbroken[done:]]


@pytest.mark.parametrize("loader", [data.DataLoader, xt.DataLoader])
def test_a_plan_on_a_part_of_the_dataset_stops_a_fresh_run_only(loader):
    sampler, whole = built(xt.BatchSampler, loader=loader, dataset=OwnIndices(50))
    with pytest.raises(ValueError, match=r"dataset has 50.*Remapped"):
        rows(whole)
    sampler.restore(state_after(3))
    assert rows(whole) == UNBROKEN[3:10]
    _, part = built(xt.BatchSampler, xs.Remapped(PLAN, range(10, 50)), loader, dataset=OwnIndices(50))
    assert sorted(flat(rows(part))) == list(range(10, 50))


class Rows(data.IterableDataset):
    def __iter__(self):
        return iter(range(40))


class SizedRows(Rows):
    def __len__(self):
        return 40


@pytest.mark.parametrize("dataset", [Rows(), SizedRows()])
def test_an_iterable_dataset_is_refused_at_once(dataset):
    for wrap in (lambda loader: loader, tqdm):
        with pytest.raises(ValueError, match="__getitem__"):
            next(xt.BatchSampler(PLAN).run(wrap(data.DataLoader(dataset, 4)), epochs=1))
    with pytest.raises(TypeError, match="__getitem__"):
        xs.Shuffled(dataset, 4)


@pytest.mark.parametrize("loader", [data.DataLoader, xt.DataLoader])
def test_a_loader_with_drop_last_gets_whole_fillers(loader):
    plan = xs.Shuffled(36, 4)
    for rank in range(2):
        _, dropping = built(xt.Sampler, plan, loader, {"drop_last": True}, rank=rank, world_size=2)
        assert rows(dropping) == expected(plan, rank=rank, world_size=2, tail="pad")


@both_samplers
def test_a_validation_that_ignores_num_real_counts_each_sample_once(kind):
    loaders = [built(kind, xs.Sequential(2100, 256), rank=rank, world_size=8)[1] for rank in range(8)]
    for _ in range(2):
        assert sorted(flat(flat(map(rows, loaders)))) == list(range(2100))


class Random(OwnIndices):
    def __getitem__(self, index):
        return torch.rand(1, dtype=torch.float64)


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_that_are_opened_inside_an_epoch_get_new_seeds(persistent):
    sampler, seen = xt.BatchSampler(PLAN), []
    for limit in range(3, 13, 3):
        loader = data.DataLoader(Random(40), batch_sampler=sampler, num_workers=1, persistent_workers=persistent)
        seen += flat(flat(rows(batch for _, batch in sampler.run(loader, steps=limit))))
        assert loader.generator is None
    assert len(set(seen)) == 48


@pytest.mark.parametrize("done", [8, 10])
def test_a_pass_after_a_run_is_not_saved_as_training(done):
    sampler, loader = built(xt.BatchSampler, loader=xt.DataLoader)
    list(sampler.run(loader, steps=done))
    next(iter(loader))
    assert loader.state_dict() == state_after(done)
    rows(loader)
    with pytest.raises(RuntimeError, match=r"sampler\.checkpoint\(\)"):
        loader.state_dict()
    assert sampler.checkpoint() == state_after(done)


def test_a_peek_through_steps_that_is_still_held_stops_nothing():
    sampler, loader = built(xt.BatchSampler, loader=xt.DataLoader)
    look = sampler.steps(loader)
    next(look)
    assert rows(loader) + rows(batch for _, batch in sampler.steps(loader)) == UNBROKEN[:20]
    loader.set_epoch(0)
    rows(islice(loader, 5))
    assert loader.state_dict() == state_after(5)


@every_setting
@both_samplers
def test_accelerates_loader_that_is_left_early_gets_a_new_epoch(kind, workers):
    def prepared(**options):
        sampler, loader = built(kind, workers=workers, **options)
        return sampler, prepare_data_loader(loader, "cpu", num_processes=1, process_index=0)

    _, loader = prepared()
    for epoch, steps in enumerate([2, 4, 10, 10, 3]):
        assert next(iter(loader)).tolist() == expected(PLAN, epoch)[0]
        assert rows(islice(loader, steps) if steps < 10 else loader) == expected(PLAN, epoch)[:steps]
    sampler, loader = prepared()
    assert [row for _ in range(3) for row in rows(batch for _, batch in sampler.steps(loader))] == UNBROKEN[:30]
    _, loader = prepared(rank=0, world_size=2)
    next(iter(loader))
    rows(islice(loader, 3))
    with pytest.raises(RuntimeError, match="nothing has set the epoch"):
        rows(loader)
    loader.set_epoch(1)
    assert rows(islice(loader, 3)) == rows(islice(loader, 3)) == UNBROKEN[10:16:2]


def test_run_takes_no_notice_of_accelerates_count_even_behind_a_progress_bar():
    sampler, loader = built(xt.BatchSampler)
    loader = prepare_data_loader(loader, "cpu", num_processes=1, process_index=0)
    assert rows(loader) + rows(loader) == UNBROKEN[:20]
    assert rows(batch for _, batch in sampler.run(tqdm(loader, disable=True), epochs=3)) == UNBROKEN[:30]
