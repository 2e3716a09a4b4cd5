import mindspore.dataset as ds
import numpy as np
import pytest

import xsampler as xs
import xsampler_mindspore as xm
from tests.backends.mindspore.routes import ROUTES, build, iterator, rows
from tests.backends.mindspore.test_seeds import WORKERS
from tests.catalog import OwnIndices, expected
from tests.fielded import Tagged, Telling, told

PLAN, SHARD, RANK = xs.Shuffled(18, 4), {"num_shards": 2, "shard_id": 1}, {"world_size": 2, "rank": 1}


@pytest.mark.parametrize("workers", WORKERS, ids=["one", "threads", "processes"])
@pytest.mark.parametrize(("plan", "seeded"), [(Tagged(PLAN), False), (PLAN, True)], ids=["fields", "seeded"])
def test_a_draw_reaches_any_worker_whole_in_one_iterator_after_a_resume(plan, seeded, workers):
    ds.config.set_seed(1)
    sampler = xm.BatchSampler(plan, seeded=seeded, **SHARD)
    dataset = xm.batched_dataset(Telling(18), "x", sampler, **workers)
    sampler.restore(sampler.step(0).checkpoint())
    assert dataset.output_shapes() == [[4, 6]]
    wanted = told(batch for epoch in range(2) for batch in expected(plan, epoch, seeded=True, **RANK))
    assert rows(row for _, row in sampler.run(iterator(dataset, 2), epochs=2)) == wanted[1:]


def test_set_plan_may_bring_fields():
    sampler, dataset = build(PLAN, "batched_dataset", Telling(18))
    sampler.set_plan(Tagged(PLAN))
    assert rows(dataset) == told(Tagged(PLAN).batches(0))


def resampled(plan):
    sampler = xm.BatchSampler(plan)
    return sampler, xm.resampled(ds.GeneratorDataset(OwnIndices(18), "x", shuffle=False), sampler)


@pytest.mark.parametrize("route", [*ROUTES[1:], "resampled"])
@pytest.mark.parametrize("later", [False, True])
def test_a_route_that_would_lose_the_fields_names_the_one_that_keeps_them(route, later):
    with pytest.raises((ValueError, RuntimeError), match=r"fields \('scale', 'span', 'tag'\) would.*batched_dataset"):
        plan = PLAN if later else Tagged(PLAN)
        sampler, dataset = resampled(plan) if route == "resampled" else build(plan, route)
        sampler.set_plan(Tagged(PLAN))
        rows(dataset)


def test_transforms_are_seeded_also_if_the_fields_come_later():
    def draws(first):
        sampler = xm.BatchSampler(first)
        dataset = xm.batched_dataset(range(18), "x", sampler, transform=lambda index: np.random.rand(1))
        sampler.set_plan(Tagged(PLAN))
        return rows(dataset)

    assert draws(PLAN) == draws(Tagged(PLAN))


def test_spans_are_followed_and_checked_against_the_samples():
    texts = [np.arange(length) for length in (5, 9, 6)]

    def load(source, lengths):
        sampler = xm.BatchSampler(xs.Chunked(lengths, 10))
        return rows(xm.batched_dataset(source, "x", sampler, collate_fn=lambda pieces: np.concatenate(pieces)))

    assert list(map(len, load(xs.Sliced(texts), [5, 9, 6]))) == [10, 10]
    with pytest.raises(ValueError, match="Sliced"):
        load(texts, [5, 9, 6])
    reader = ds.GeneratorDataset(texts, "x", shuffle=False)
    if hasattr(reader, "__getitem__"):  # MindSpore 2.0 has no random access, so it refuses such a source anyway.
        with pytest.raises(ValueError, match="Sliced"):
            load(reader, [5, 9, 6])
    with pytest.raises(RuntimeError, match="end-of-text"):
        load(xs.Sliced(texts), [4, 8, 5])
