"""A random `collate_fn` gives the same batches after a resume, and with any workers."""

import random

import numpy as np
import pytest
import torch
from torch.utils import data

import xsampler as xs
import xsampler_torch as xt
from tests.backends.torch.test_loaders import WORKERS
from tests.backends.torch.test_seeds import SPAWNED
from tests.catalog import flat
from tests.noisy import Hiding, Noisy

PLAN = xs.Shuffled(24, 4)


def noisy_collate(samples):
    return [[*np.ravel(one).tolist(), random.random(), np.random.rand(), torch.rand(1).item()] for one in samples]


def ours(dataset, sampler, collate_fn, **workers):
    return xt.DataLoader(dataset, batch_sampler=sampler, collate_fn=collate_fn, **workers)


def torchs(dataset, sampler, collate_fn, **workers):
    dataset, collate_fn = xt.seed_collate(dataset, collate_fn)
    return data.DataLoader(dataset, batch_sampler=sampler, collate_fn=collate_fn, **workers)


def run(make, dataset, collate_fn=noisy_collate, state=None, **workers):
    """The checkpoint after the third step, and the batches up to the end of two epochs."""
    sampler = xt.BatchSampler(PLAN)
    loader = make(dataset, sampler, collate_fn, **workers)
    if state:
        sampler.restore(state)
    steps = list(sampler.run(loader, epochs=2))
    return steps[2][0].checkpoint(), [batch for _, batch in steps]


class InBatches(Noisy):
    def __getitem__(self, index):
        raise AssertionError("It loads only whole batches.")

    def __getitems__(self, indices):
        return np.array(indices)


class Unsized:
    def __getitem__(self, index):
        return index


DATASETS = {
    "plain": range(24),
    "unsized": Unsized(),
    "in-batches": InBatches(24),
    "parts": xs.Concatenated([xs.Seeded(Noisy(10)), range(4), xs.Seeded(Noisy(10))]),
}
both = pytest.mark.parametrize("make", [ours, torchs])


@both
@pytest.mark.parametrize("name", DATASETS)
def test_the_batches_differ_from_each_other_and_survive_a_resume(make, name):
    state, whole = run(ours, DATASETS[name])
    assert len({number for row in flat(whole) for number in row[-3:]}) == 3 * 48
    assert run(make, DATASETS[name], state=state, num_workers=2)[1] == whole[3:]


@pytest.mark.parametrize("workers", [*WORKERS, SPAWNED])
def test_any_workers_agree(workers):
    assert run(ours, range(24), **workers) == run(ours, range(24))


def test_an_index_sampler_agrees():
    def by_index(dataset, _, collate_fn):
        return xt.DataLoader(dataset, 4, sampler=xt.Sampler(PLAN), collate_fn=collate_fn)

    assert list(by_index(range(24), None, noisy_collate)) == run(ours, range(24))[1][:6]


def test_a_loader_that_asks_for_one_sample_at_a_time_agrees():
    dataset, collate_fn = xt.seed_collate(range(24), noisy_collate)
    loader = data.DataLoader(Hiding(dataset), batch_sampler=xt.BatchSampler(PLAN, seeded=True), collate_fn=collate_fn)
    assert list(loader) == run(ours, range(24))[1][:6]


@both
def test_the_trainings_generators_are_undisturbed(make):
    def draws(collate_fn):
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(5)
        return [noisy_collate([0]) for _ in make(range(24), xt.BatchSampler(PLAN), collate_fn)]

    assert draws(noisy_collate) == draws(data.default_collate)


class Telling(Noisy):
    started = None

    def __getitem__(self, index):
        return type(index).__name__, data.get_worker_info().dataset is self, self.started


def note_start(worker_id):
    data.get_worker_info().dataset.started = worker_id


@pytest.mark.parametrize(("seeded", "kind"), [(False, "int"), (True, "Draw")])
def test_the_user_sees_only_what_they_passed(seeded, kind):
    dataset = Telling(24)
    loader = ours(dataset, xt.BatchSampler(PLAN, seeded=seeded), set, num_workers=1, worker_init_fn=note_start)
    for batch in loader:
        assert batch == {(kind, True, 0)}
        assert loader.dataset is dataset and loader.collate_fn is set and loader.worker_init_fn is note_start


def test_persistent_workers_persist():
    def process(_):
        return data.get_worker_info().seed

    assert len(set(run(ours, range(24), process, num_workers=1, persistent_workers=True)[1])) == 1


def test_half_of_the_line_is_an_error():
    dataset, collate_fn = xt.seed_collate(range(24), noisy_collate)
    with pytest.raises(TypeError, match="both results of seed_collate"):
        list(data.DataLoader(range(24), batch_sampler=xt.BatchSampler(PLAN), collate_fn=collate_fn))
    with pytest.raises(TypeError, match="plain index"):
        list(data.DataLoader(dataset, 4, collate_fn=collate_fn))


@both
def test_the_masks_of_a_masked_language_model(make):
    transformers, tokenizers = map(pytest.importorskip, ("transformers", "tokenizers"))
    words = tokenizers.models.WordLevel({str(number): number for number in range(50)}, unk_token="0")
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(words), pad_token="0", mask_token="1"
    )
    collator = transformers.DataCollatorForLanguageModeling(tokenizer, mlm_probability=0.5)
    texts = [{"input_ids": list(range(2, 50))}] * 24

    def masked(batches):
        return [tuple(row) for batch in batches for row in batch["input_ids"].tolist()]

    state, whole = run(make, texts, collator)
    assert len(set(masked(whole))) == 48
    assert masked(run(make, texts, collator, state, num_workers=2)[1]) == masked(whole[3:])
