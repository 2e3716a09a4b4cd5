"""The same rows come out of both frameworks' loaders."""

import numpy as np
import pytest
import torch
from mindspore.dataset import vision
from torch.utils.data import DataLoader

import xsampler as xs
import xsampler_mindspore as xm
import xsampler_torch as xt
from tests.backends.mindspore.routes import ROUTES, build, iterator, rows, suits
from tests.catalog import ANY_LAYOUT, PLANS, OwnIndices, example, expected, in_turn
from tests.fielded import Tagged, Telling
from tests.noisy import DRAWS, Noisy, with_noise
from tests.processes import python


@ANY_LAYOUT
@pytest.mark.parametrize(("name", "world_size"), in_turn(PLANS, [3, 8, 1, 2, 3, 2, 1, 2]))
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


VIEW = np.zeros(3, np.float32)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("column", [[VIEW, VIEW + 1], (VIEW, VIEW), [1, 2], ["a", "b"]], ids=str)
def test_a_list_inside_a_sample_is_batched_in_two_ways_and_that_is_named(route, column):
    with pytest.raises(AssertionError, match=r"column 0 has another layout.*list of 2 batches.*array of shape \(3, 2"):
        xs.check_parity(xs.Shuffled(12, 3), 1, dataset=[(column, 0)] * 12, route=route)


@pytest.mark.parametrize("column", [[VIEW, VIEW[:2]], {"a": VIEW}], ids=["ragged", "dict"])
def test_a_layout_that_mindspore_cannot_stack_is_named(column):
    with pytest.raises(ValueError, match=r"Column 1 .* layout"):
        xs.check_parity(xs.Shuffled(12, 3), 1, dataset=[(0, column)] * 12)


@pytest.mark.parametrize("sample", [(VIEW, VIEW, 0), (np.stack([VIEW, VIEW]), 0), [VIEW, VIEW]], ids=str)
def test_the_ways_out_agree(sample):
    report = xs.check_parity(xs.Shuffled(12, 3), 1, dataset=[sample] * 12, epochs=1)
    assert report.ok and ("name as many" in str(report)) == isinstance(sample, list)


IN_A_TORCH_JOB = """
import multiprocessing, random, sys
import numpy as np, torch, xsampler as xs
from mindspore.dataset import vision

class Cropped(list):
    def __getitem__(self, index):
        image = np.arange(2500, dtype=np.float32).reshape(50, 50, 1)
        return np.concatenate([vision.RandomCrop(1)(image), vision.RandomCrop(1)(image)])

class Unseeded(list):
    def __getitem__(self, index):
        return np.array(random.random() + np.random.rand())

def job():
    generators = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    return [dataset[xs.Draw(0, seed)].tolist() for seed in range(9)], generators, multiprocessing.get_start_method()

multiprocessing.set_start_method("spawn")
dataset = xs.Seeded(Cropped(range(4)))
before = job()
report = xs.check_parity(xs.Shuffled(4, 2), 1, dataset=dataset, raises=False)
assert "import xsampler_mindspore in the PyTorch job" in str(report)
assert not xs.check_parity(xs.Shuffled(4, 2), 1, dataset=Unseeded(range(4)), raises=False)
assert job() == before and all(one == two for one, two in before[0])  # A job may pair an image with its mask so.

import xsampler_mindspore
assert all(one != two for one, two in job()[0]) and xs.check_parity(xs.Shuffled(4, 2), 1, dataset=dataset, epochs=1)
print("all held")
"""


@pytest.mark.slow
def test_a_check_changes_nothing_in_the_job_that_calls_it():
    assert "all held" in python("-c", IN_A_TORCH_JOB)


def test_each_frameworks_own_normalisation_agrees_within_a_tolerance(tmp_path):
    images = np.random.RandomState(0).randint(256, size=(12, 16, 16, 3), dtype=np.uint8)
    plan, mean, deviation = xs.Shuffled(12, 4), np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])

    def in_torch(image):  # what torchvision's ToTensor and Normalize compute
        scaled = torch.from_numpy(image).permute(2, 0, 1).float().div(255)
        return scaled.sub(torch.from_numpy(mean)[:, None, None]).div(torch.from_numpy(deviation)[:, None, None])

    def in_mindspore(name, *first):
        sampler, trace = xm.BatchSampler(plan), xm.SinkTrace(xs.Trace(tmp_path / name), ["image", "label"])
        ops = [*first, vision.Normalize((mean * 255).tolist(), (deviation * 255).tolist()), vision.HWC2CHW()]
        source = [(image, np.int32(n)) for n, image in enumerate(images)]
        for step, _ in sampler.steps(
            trace.watch(xm.batched_dataset(source, ["image", "label"], sampler, transform=ops))
        ):
            trace.record(step)
        return tmp_path / name

    sampler, trace = xt.BatchSampler(plan), xs.Trace(tmp_path / "torch")
    loader = DataLoader([(in_torch(image), n) for n, image in enumerate(images)], batch_sampler=sampler)
    for step, (x, y) in sampler.steps(loader):
        trace.record(step, {"image": x, "label": y})
    assert "may be rounding" in str(trace.diff(in_mindspore("same")))
    assert trace.diff(tmp_path / "same", tolerance=1e-5).steps == 3
    assert "along axis 3" in str(trace.diff(in_mindspore("flipped", vision.HorizontalFlip()), tolerance=1e-5))
    swapped = in_mindspore("swapped", vision.ConvertColor(vision.ConvertMode.COLOR_RGB2BGR))
    assert "column 'image' differs" in str(trace.diff(swapped, tolerance=1e-5))


def test_a_plan_with_fields_gives_both_frameworks_the_same_draws():
    assert xs.check_parity(Tagged(xs.Shuffled(10, 3)), 3, dataset=Telling(10), tail="pad_full").steps == 12
