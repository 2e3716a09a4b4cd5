"""The three ways in which a sampler feeds MindSpore."""

import mindspore.dataset as ds
import pytest

import xsampler_mindspore as xm
from tests.catalog import OwnIndices
from xsampler_mindspore.internals import freezes_length, has_batch_sampler

ROUTES = ["batched_dataset", "sampler", *["batch_sampler"] * has_batch_sampler()]
RESUMING_ROUTES = ROUTES[:1] if freezes_length() else ROUTES
with_resampled = pytest.mark.parametrize("route", [*ROUTES, "resampled"])
every_route = pytest.mark.parametrize("route", ROUTES)


def suits(plan, route):
    """`test_fields.py` shows that the other routes refuse a plan with fields."""
    return route == "batched_dataset" or (not plan.traits.fields and (route != "sampler" or bool(plan.batch_size)))


def build(plan, route, source=None, columns=("index",), **options):
    source, columns = source or OwnIndices(plan.dataset_size), list(columns)
    if route == "sampler":
        sampler = xm.Sampler(plan, **options)
        return sampler, ds.GeneratorDataset(source, columns, sampler=sampler).batch(sampler.batch_size)
    sampler = xm.BatchSampler(plan, **options)
    if route == "resampled":
        reader = ds.GeneratorDataset(source, columns, shuffle=False)
        return sampler, xm.resampled(reader, sampler)
    if route == "batch_sampler":
        return sampler, ds.GeneratorDataset(source, columns, batch_sampler=sampler)
    return sampler, xm.batched_dataset(source, columns, sampler)


def iterator(dataset, num_epochs=1):
    return dataset.create_tuple_iterator(num_epochs=num_epochs, output_numpy=True)


def rows(loader):
    return [row[0].tolist() for row in (iterator(loader) if isinstance(loader, ds.Dataset) else loader)]
