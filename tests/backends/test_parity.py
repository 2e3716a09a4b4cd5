"""The same rows come out of both frameworks' loaders."""

import numpy as np
import pytest
from torch.utils.data import DataLoader

import xsampler as xs
import xsampler_torch as xt
from tests.backends.mindspore.routes import ROUTES, build, iterator, rows, suits
from tests.catalog import PLANS, OwnIndices, example, expected, in_turn
from tests.noisy import DRAWS, Noisy, with_noise


@pytest.mark.filterwarnings("ignore:The plan has only")
@pytest.mark.parametrize(("name", "world_size"), in_turn(PLANS, [3, 8, 1, 2]))
def test_every_rank_gets_the_same_rows_on_every_route(name, world_size):
    plan = example(name)
    for rank in range(world_size):
        sampler = xt.BatchSampler(plan, rank=rank, world_size=world_size)
        loader = DataLoader(OwnIndices(plan.dataset_size), batch_sampler=sampler)
        in_torch = [[batch.tolist() for batch in loader] for _ in sampler.epochs(3)]
        assert in_torch == [expected(plan, epoch, rank=rank, world_size=world_size) for epoch in range(3)]
        for route in (route for route in ROUTES if suits(plan, route)):
            sampler, dataset = build(example(name), route, num_shards=world_size, shard_id=rank)
            assert dataset.get_dataset_size() == len(loader)
            running = iterator(dataset, num_epochs=3)
            assert [rows(running) for _ in range(3)] == in_torch
            assert [dataset.output_shapes() and rows(dataset) for _ in sampler.epochs(3)] == in_torch


@pytest.mark.parametrize("dataset", [xs.Seeded(Noisy(12, list(DRAWS))), xs.Augmented(Noisy(12, ()), with_noise)])
def test_seeded_values_agree(dataset):
    assert xs.check_parity(xs.Shuffled(12, 3), 2, dataset=dataset).steps == 8


@pytest.mark.parametrize("route", ROUTES)
def test_unseeded_values_are_told_from_other_indices(route):
    rows = [{"text": f"row {n}", "label": n, "x": np.float32([n, 1])} for n in range(12)]
    assert xs.check_parity(xs.Shuffled(12, 3), 1, dataset=rows, route=route, epochs=1).ok
    with pytest.raises(AssertionError, match=r"loaded values are not.*Seeded"):
        xs.check_parity(xs.Shuffled(12, 3), 1, dataset=Noisy(12), route=route)


def test_values_that_need_a_collate_fn():
    rows = [np.arange(1 + n) for n in range(12)]
    assert xs.check_parity(xs.Shuffled(12, 3), 2, dataset=rows, collate_fn=np.concatenate).steps == 8
