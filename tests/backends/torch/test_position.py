"""The position stays right, or something is said, whatever else reads the loader."""

import copy
from itertools import islice

import pytest
from torch.utils import data
from torchdata.stateful_dataloader import StatefulDataLoader
from tqdm import tqdm

import xsampler as xs
import xsampler_torch as xt
from tests.backends.torch.test_loaders import WORKERS, rows
from tests.catalog import OwnIndices, expected
from tests.wrappers import Prefetcher, wrapped
from xsampler_torch import internals

PLAN, DATA = xs.Shuffled(40, 4), OwnIndices(40)
pytestmark = pytest.mark.filterwarnings("error::xsampler.SamplerWarning")
every_setting = pytest.mark.parametrize("workers", WORKERS)


def built(kind=xt.DataLoader, **options):
    sampler = xt.BatchSampler(PLAN)
    return sampler, kind(DATA, batch_sampler=sampler, **options)


@every_setting
@pytest.mark.parametrize(("done", "extra"), [(7, lambda loader: next(iter(loader))), (3, list), (7, iter)])
def test_a_callbacks_pass_disturbs_neither_the_state_nor_the_batches(done, extra, workers):
    (_, loader), seen = built(**workers), []
    for batch in loader:
        seen.append(batch.tolist())
        held = extra(loader) if len(seen) == done else None  # noqa: F841
        assert loader.state_dict()["batches"] == len(seen)
    assert seen == expected(PLAN) and loader.state_dict()["batches"] == 10


def test_set_epoch_forgets_a_pass_for_statistics():
    _, loader = built()
    list(loader)
    loader.set_epoch(0)
    assert loader.state_dict()["batches"] == 0


def test_passes_that_cannot_be_told_apart_are_an_error():
    _, loader = built()
    loader.set_epoch(0)
    list(islice(loader, 3))
    list(loader)
    with pytest.raises(RuntimeError, match=r"passes of \[3, 10\] batches"):
        loader.state_dict()


def test_a_copied_loader_follows_its_own_sampler():
    twin = copy.deepcopy(built()[1])
    twin.set_epoch(1)
    assert len(list(islice(twin, 3))) == twin.state_dict()["batches"]


@every_setting
@pytest.mark.parametrize("kind", [data.DataLoader, xt.DataLoader])
def test_a_loop_left_by_break_does_not_repeat_a_finished_epoch(kind, workers):
    sampler, loader = built(kind, **workers)
    for stop, then in ((9, [0, 1]), (None, [1])):
        sampler.set_epoch(0)
        for _ in sampler.epochs(2):
            list(islice(loader, stop))
            break
        assert list(sampler.epochs(2)) == then


@every_setting
def test_short_epochs_with_no_set_epoch_are_new_epochs(workers):
    _, loader = built(data.DataLoader, **workers)
    assert [rows(islice(loader, 5)) for _ in range(3)] == [expected(PLAN, epoch)[:5] for epoch in range(3)]


@wrapped
def test_an_iterator_whose_workers_began_before_set_epoch_is_loud(wrap):
    sampler, loader = built(data.DataLoader, num_workers=2)
    plain, stepped = iter(loader), iter(loader)
    sampler.set_epoch(1)
    for stale in (plain, sampler.steps(wrap(stepped))):
        with pytest.raises(RuntimeError, match="made before the sampler moved"):
            next(stale)


@wrapped
@pytest.mark.parametrize("epoch", [0, 1])
def test_an_iterator_left_inside_an_epoch_is_refused(wrap, epoch):
    sampler, loader = built(data.DataLoader)
    running = iter(loader)
    list(islice(sampler.steps(wrap(running)), 3))
    sampler.set_epoch(epoch)
    with pytest.raises(RuntimeError, match="left inside an epoch"):
        next(sampler.steps(wrap(running)))


@wrapped
@pytest.mark.parametrize("kind", [data.DataLoader, StatefulDataLoader])
@pytest.mark.parametrize("options", [{"batch_size": 4, "shuffle": True}, {"batch_sampler": xt.BatchSampler(PLAN)}])
def test_a_loader_on_another_sampler_is_refused(wrap, kind, options):
    with pytest.raises(ValueError, match="does not use this sampler"):
        next(xt.BatchSampler(PLAN).steps(wrap(kind(DATA, **options))))


@wrapped
def test_a_loader_that_is_out_of_order_is_refused(wrap):
    sampler, loader = built(data.DataLoader, num_workers=1, in_order=False)
    with pytest.raises(ValueError, match="in_order=False"):
        next(sampler.steps(wrap(loader)))


@every_setting
@pytest.mark.parametrize("wrap", [tqdm, Prefetcher, lambda ours: (a for a, _ in zip(ours, data.DataLoader(DATA)))])
def test_a_harmless_wrapper_is_let_through(wrap, workers):
    sampler, loader = built(data.DataLoader, **workers)
    for epoch in sampler.epochs(2):
        pairs = [(step.indices, batch.tolist()) for step, batch in sampler.steps(wrap(loader))]
        assert pairs == [(batch, batch) for batch in expected(PLAN, epoch)]


def test_a_peek_that_restarts_persistent_workers_is_an_error():
    sampler, loader = built(data.DataLoader, **WORKERS[2])
    with pytest.raises(RuntimeError, match="restarted it"):
        for step, batch in sampler.steps(loader):
            assert step.indices == batch.tolist()
            next(iter(loader))


@pytest.mark.parametrize("workers", WORKERS[:2])
def test_the_stateful_loader_refuses_the_wrong_argument_too(workers):
    with pytest.raises(ValueError, match="batch_sampler=sampler"):
        rows(StatefulDataLoader(DATA, sampler=xt.BatchSampler(PLAN), **workers))


def test_a_loaders_length_is_never_taken_for_a_size():
    with pytest.raises(TypeError, match="counts batches"):
        xs.Shuffled(data.DataLoader(DATA, batch_size=4), 4)


def test_with_the_frames_unrecognised_a_new_sampler_is_refused(monkeypatch):
    for name in ("callers", "calling_objects"):
        monkeypatch.setattr(internals, name, lambda *names: iter(()))
    internals.check_frames.cache_clear()
    with pytest.raises(RuntimeError, match="does not recognise the DataLoader"):
        built()


def test_an_epoch_stays_saved_as_finished_after_set_plan():
    sampler, loader = built()
    for _ in sampler.epochs(1):
        list(loader)
        sampler.set_plan(xs.Shuffled(40, 8))
        assert loader.state_dict()["batches"] == 5


def test_a_pass_for_the_accuracy_after_the_steps_is_no_mistake():
    sampler, loader = built(data.DataLoader)
    assert [len(list(sampler.steps(loader))) + len(list(loader)) for _ in sampler.epochs(2)] == [20, 20]


@every_setting
@pytest.mark.parametrize(("stop", "then"), [(9, [0, 1]), (None, [1])])
def test_the_index_samplers_epoch_is_finished_only_by_its_last_batch(workers, stop, then):
    sampler = xt.Sampler(PLAN)
    for _ in sampler.epochs(2):
        list(islice(data.DataLoader(DATA, 4, sampler=sampler, **workers), stop))
        break
    assert list(sampler.epochs(2)) == then


@every_setting
def test_the_stateful_loader_resumes_the_index_sampler(workers):
    first, second = (StatefulDataLoader(DATA, 4, sampler=xt.Sampler(PLAN), **workers) for _ in range(2))
    first.sampler.set_epoch(2)
    before = rows(islice(first, 3))
    second.load_state_dict(first.state_dict())
    assert before + rows(batch for _, batch in second.sampler.run(second, epochs=3)) == expected(PLAN, 2)


def test_each_loader_counts_its_own_batches_however_many_peeks_run_inside():
    sampler, loader = built()
    other = xt.DataLoader(DATA, batch_sampler=sampler)
    sampler.set_epoch(0)
    for _ in islice(loader, 7):
        for _ in range(10):
            next(iter(loader))
    list(islice(other, 6))
    assert (loader.state_dict()["batches"], other.state_dict()["batches"]) == (7, 6)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_kept_preview_never_hides_the_training_and_a_copy_keeps_the_count(duplicate):
    _, loader = built()
    preview = iter(loader)
    next(preview)
    loader.set_epoch(1)
    for number, _ in enumerate(loader):
        if number == 2:
            next(preview)
        if number == 6:
            assert loader.state_dict()["batches"] == 7
    assert duplicate(loader).state_dict()["batches"] == 10
    loader.set_epoch(2)
    list(loader)
    for _ in range(2):
        next(preview)
        assert loader.state_dict()["batches"] == 10
