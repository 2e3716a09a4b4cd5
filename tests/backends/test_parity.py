"""The same rows come out of both frameworks' loaders."""

import pytest
from torch.utils.data import DataLoader

import xsampler_torch as xt
from tests.backends.mindspore.routes import ROUTES, build, iterator, rows, suits
from tests.catalog import PLANS, OwnIndices, example, expected


@pytest.mark.filterwarnings("ignore:The plan has only")
@pytest.mark.parametrize("world_size", [1, 2, 3, 8])
@pytest.mark.parametrize("name", PLANS)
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
