from itertools import islice

import pytest
import torch
from torch.utils import data
from torchdata.stateful_dataloader import StatefulDataLoader
from tqdm import tqdm

import xsampler as xs
import xsampler_torch as xt
from tests.backends.torch.test_loaders import WORKERS, rows
from tests.catalog import expected
from tests.noisy import DRAWS, Hiding, Noisy, loaded, with_noise

PLAN = xs.Tiled(xs.Shuffled(24, 2), 2)
DATA = xs.Augmented(xs.Seeded(Noisy(24, list(DRAWS))), with_noise)
SPAWNED = {"num_workers": 1, "multiprocessing_context": "spawn", "persistent_workers": True}


def unbroken(epoch):
    return loaded(DATA, expected(PLAN, epoch, rank=1, world_size=2, seeded=True))


def sampler(**options):
    return xt.BatchSampler(PLAN, rank=1, world_size=2, **options)


@pytest.mark.parametrize("workers", [*WORKERS, SPAWNED])
def test_any_workers_load_the_same_values(workers):
    own = sampler()
    loader = data.DataLoader(DATA, batch_sampler=own, **workers)
    for epoch in own.epochs(2):
        torch.manual_seed(0)
        next(iter(loader))
        assert rows(batch for _, batch in tqdm(own.steps(loader), total=len(loader))) == unbroken(epoch)
    numbers = [number for epoch in (0, 1) for batch in unbroken(epoch) for row in batch for number in row[1:]]
    assert len(set(numbers)) == len(numbers)


@pytest.mark.parametrize("kind", [xt.DataLoader, StatefulDataLoader])
@pytest.mark.parametrize("workers", WORKERS)
def test_a_resumed_loader_loads_the_same_values(kind, workers):
    first, second = (kind(DATA, batch_sampler=sampler(), **workers) for _ in range(2))
    before = rows(islice(first, 2))
    second.load_state_dict(first.state_dict())
    assert before + rows(second) == unbroken(0)


def test_the_models_dropout_is_undisturbed():
    def masks(dataset):
        torch.manual_seed(5)
        return [torch.nn.Dropout()(torch.ones(99)).tolist() for _ in data.DataLoader(dataset, batch_sampler=sampler())]

    assert masks(DATA) == masks(Noisy(24, ()))


def test_labels_come_through_a_subset_and_a_subset_outside_is_refused():
    assert xs.ClassIndex(xs.Seeded(data.Subset(Noisy(9), [0, 3, 4]))).counts.tolist() == [2, 1]
    with pytest.raises(TypeError, match="Subset and ConcatDataset drop the seed"):
        rows(data.DataLoader(data.Subset(DATA, range(24)), batch_sampler=sampler()))


@pytest.mark.parametrize("kind", [data.DataLoader, xt.DataLoader])
def test_a_wrapper_that_the_user_hides_works_with_the_option_that_the_error_names(kind):
    with pytest.raises(TypeError, match="seeded=True"):
        rows(kind(Hiding(DATA), batch_sampler=sampler()))
    assert rows(kind(Hiding(DATA), batch_sampler=sampler(seeded=True))) == unbroken(0)


def test_an_index_sampler_needs_no_option_either():
    own = xt.Sampler(PLAN, rank=1, world_size=2)
    assert rows(data.DataLoader(DATA, own.batch_size, sampler=own)) == unbroken(0)


def test_tensors_of_any_kind_pass_the_check():
    tensors = [torch.eye(2).to_sparse(), torch.ones(2, dtype=torch.bfloat16), torch.ones(2, requires_grad=True)]
    assert xs.Seeded([tensors])[xs.Draw(0, 0)] is tensors
