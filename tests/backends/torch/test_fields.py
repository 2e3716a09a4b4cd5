import pytest
from torch.utils import data

import xsampler as xs
import xsampler_torch as xt
from tests.backends.torch.test_loaders import WORKERS
from tests.catalog import expected
from tests.fielded import Tagged, Telling, told

PLAN, RANK = xs.Shuffled(18, 4), {"rank": 1, "world_size": 2, "tail": "pad_full"}


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("kind", [xt.BatchSampler, xt.Sampler])
@pytest.mark.parametrize(("plan", "seeded"), [(Tagged(PLAN), False), (PLAN, True)], ids=["fields", "seeded"])
def test_a_draw_reaches_any_worker_whole_also_after_a_peek_and_a_resume(plan, seeded, kind, workers):
    sampler = kind(plan, seeded=seeded, **RANK)
    options = {"batch_sampler": sampler} if kind is xt.BatchSampler else {"sampler": sampler, "batch_size": 4}
    loader = data.DataLoader(Telling(18), **options, **workers)
    next(iter(loader))
    sampler.restore(sampler.step(0).checkpoint())
    wanted = told(batch for epoch in range(2) for batch in expected(plan, epoch, seeded=True, **RANK))
    assert [batch.tolist() for _, batch in sampler.run(loader, epochs=2)] == wanted[1:]


@pytest.mark.parametrize("dataset", [data.Subset(Telling(18), range(18)), data.ConcatDataset([Telling(9)] * 2)])
@pytest.mark.parametrize("wrap", [lambda one: one, xs.Seeded, lambda one: xs.Seeded(xs.Concatenated([one]))])
def test_a_dataset_that_would_lose_the_fields_is_refused(dataset, wrap):
    with pytest.raises(ValueError, match=r"would be lost.*Remapped.*Concatenated"):
        list(data.DataLoader(wrap(dataset), batch_sampler=xt.BatchSampler(Tagged(PLAN))))


def test_a_subset_is_accepted_where_nothing_inside_it_needs_the_fields():
    subset = data.Subset(range(99), range(18))
    outside = xs.Augmented(subset, lambda sample, rng, draw: draw.scale[0] - sample, with_draw=True)
    plan = xs.Zipped([xs.Sequential(18, 4), Tagged(PLAN)])
    batch = next(iter(data.DataLoader(xs.Concatenated([subset, outside]), batch_sampler=xt.BatchSampler(plan))))
    assert batch.tolist() == [0, 1, 2, 3, 0, 0, 0, 0]


def test_a_transform_that_would_stop_at_a_subset_is_refused():
    inner = Telling(18)
    inner.transform = None
    dataset = xs.Seeded(data.Subset(data.Subset(inner, range(9)), range(3)))
    with pytest.raises(ValueError, match=r"Subset does not pass transform on.*Set it on that dataset"):
        dataset.transform = abs
    inner.transform = abs
    dataset.transform = abs
    assert dataset.transform is inner.transform
