"""Augmentation in MindSpore: exact with seeds, and still random after `ms.set_seed` without them."""

import random
import time

import mindspore.dataset as ds
import numpy as np
import pytest
from mindspore.dataset import transforms, vision

import xsampler as xs
import xsampler_mindspore as xm
from tests.backends.mindspore.routes import ROUTES, build, iterator, rows
from tests.catalog import expected, flat
from tests.noisy import Hiding, Noisy, loaded, with_noise

PLAN = xs.Sequential(64, 8)
# MindSpore takes 40 times as long to crop an array that is not in C order.
IMAGE = np.stack(np.meshgrid(np.arange(200), np.arange(200)), axis=2)[..., [0, 1, 1]].astype(np.uint8, order="C")
CROP = vision.RandomCrop(2)
WORKERS = [{}, {"num_parallel_workers": 2}, {"num_parallel_workers": 2, "python_multiprocessing": True}]


@pytest.fixture(autouse=True)
def with_a_seed_set():
    before = ds.config.get_seed()
    ds.config.set_seed(1)  # as ms.set_seed(1) does
    yield
    assert ds.config.get_seed() == 1
    ds.config.set_seed(before)


class Images:
    def __init__(self, transform=None):
        self.transform = transform

    def __len__(self):
        return 64

    def __getitem__(self, index):
        return self.transform(IMAGE) if self.transform else IMAGE


def corners(dataset):
    return [tuple(image[0, 0, :2].tolist()) for row in iterator(dataset) for image in row[0]]


def whole_batches(source=None, **options):
    return lambda sampler, workers: xm.batched_dataset(source or Images(), "x", sampler, **options, **workers)


def mapped(operations):
    return lambda sampler, workers: (
        ds.GeneratorDataset(Images(), "x", sampler=sampler)
        .map(operations, **{"num_parallel_workers": 1, **workers})
        .batch(8)
    )


def read(sampler, workers):
    return ds.GeneratorDataset(
        Images(CROP), "x", sampler=sampler, **{"python_multiprocessing": False, **workers}
    ).batch(8)


WHOLE_BATCHES = {
    "op": whole_batches(transform=CROP),
    "list": whole_batches(transform=[CROP, vision.Rescale(1, 0)]),
    "function": whole_batches(transform=lambda image: CROP(image)),
    "numpy": whole_batches(transform=lambda image: image[np.random.randint(199) :, random.randrange(199) :][:2, :2]),
    "getitem": whole_batches(Images(CROP)),
}
PIPELINES = {**WHOLE_BATCHES, "map": mapped(CROP), "map-function": mapped(lambda image: CROP(image))}
PIPELINES["composed"] = mapped(transforms.Compose([transforms.RandomApply([lambda image: CROP(image)], 1.0)]))
PIPELINES["per-batch-map"] = lambda sampler, workers: ds.GeneratorDataset(Images(), "x", sampler=sampler).batch(
    8,
    input_columns=["x"],
    per_batch_map=lambda images, info: ([CROP(image) for image in images],),
    **{"num_parallel_workers": 1, **workers},
)
if "batch_sampler" in ROUTES:  # MindSpore 2.0 takes hold of the source before we can wrap it.
    PIPELINES["source"] = read


@pytest.mark.parametrize("workers", WORKERS, ids=["one", "threads", "processes"])
@pytest.mark.parametrize("name", PIPELINES)
def test_samples_epochs_and_shards_get_other_crops(name, workers):
    seen = []
    for shard in (0, 1):
        sampler = xm.Sampler(PLAN, num_shards=2, shard_id=shard)
        dataset = PIPELINES[name](sampler, workers)
        seen += flat(corners(dataset) for _ in sampler.epochs(2))
    twins = 2 if name == "map" and "batch_sampler" not in ROUTES else 1  # MindSpore 2.0 seeds its workers alike.
    assert len(seen) == 128 and len(set(seen)) > 120 // twins


@pytest.mark.parametrize("name", sorted(PIPELINES.keys() - {"numpy"}))
def test_the_users_seed_still_decides_the_crops(name):
    def crops(seed):
        ds.config.set_seed(seed)
        return corners(PIPELINES[name](xm.Sampler(PLAN), {"num_parallel_workers": 1}))

    assert crops(2) != crops(1) == crops(1)


class TwoViews(Images):
    def __getitem__(self, index):
        return two_views(IMAGE, self.transform)


def two_views(image, before=None):
    return tuple(((before or int)(), CROP(image))[1] for _ in range(2))


@pytest.mark.parametrize(
    ("source", "options", "seeded", "alike"),
    [
        (TwoViews(), {}, False, False),
        (Images(), {"transform": two_views}, False, False),
        (Images(), {"transform": two_views}, True, False),
        (xs.Seeded(TwoViews()), {}, False, False),
        (TwoViews(lambda: ds.config.set_seed(7)), {}, False, True),
        (xs.Seeded(TwoViews(lambda: ds.config.set_seed(7)), check=False), {}, True, True),
    ],
)
def test_two_calls_draw_alike_only_if_the_user_sets_one_seed_for_both(source, options, seeded, alike):
    batches = list(iterator(xm.batched_dataset(source, ["a", "b"], xm.BatchSampler(PLAN, seeded=seeded), **options)))
    ds.config.set_seed(1)
    follows_seeds = not hasattr(CROP, "callable_op_")  # MindSpore 2.0 seeds an op only at its first call.
    assert {np.array_equal(*views) for views in batches} == {alike and follows_seeds}


def test_two_functions_in_a_pipeline_draw_by_themselves():
    flips = [lambda image, op=op: op(image) for op in (vision.RandomHorizontalFlip(), vision.RandomVerticalFlip())]
    assert len(set(corners(mapped(flips)(xm.Sampler(PLAN), {})))) == 4


def test_outside_our_pipelines_nothing_changes():
    assert vision.RandomCrop(2)(IMAGE).tolist() == vision.RandomCrop(2)(IMAGE).tolist()
    dataset = ds.GeneratorDataset(Images(), "x").map(CROP, num_parallel_workers=1).batch(8)
    assert corners(dataset) == corners(dataset)


@pytest.mark.parametrize("ops", [[CROP, vision.Rescale(1, 0)], transforms.RandomApply([CROP], 1.0)])
def test_ops_stay_random_beside_a_dataset_on_another_sampler_whose_shards_stay_apart(ops):
    seen, others = [], []
    for shard in (0, 1):
        sampler = xm.Sampler(PLAN, num_shards=2, shard_id=shard)
        other = ds.GeneratorDataset([(np.array(n),) for n in range(64)], "other", num_shards=2, shard_id=shard).batch(8)
        dataset = ds.zip((mapped(ops)(sampler, {}), other))
        seen += flat(corners(dataset) for _ in sampler.epochs(2))
        others += flat(row[1].tolist() for row in iterator(dataset))
    assert len(seen) == 128 and len(set(seen)) > 120 and sorted(others) == list(range(64))


@pytest.mark.parametrize("name", WHOLE_BATCHES)
def test_seeded_crops_are_the_same_with_any_workers_and_after_a_resume(name):
    sampler = xm.BatchSampler(PLAN, seeded=True)
    first = corners(WHOLE_BATCHES[name](sampler, {}))
    sampler.restore(sampler.step(2).checkpoint())
    for workers in (*WORKERS, {"num_parallel_workers": 2, "python_multiprocessing": False}):
        ds.config.set_seed(5489 if workers else 2)
        assert corners(WHOLE_BATCHES[name](sampler, workers)) == first[24:] and len(set(first)) > 60
        sampler.set_epoch(0)
    ds.config.set_seed(1)


@pytest.mark.parametrize("seeded", [False, True])
@pytest.mark.parametrize("together", [list, lambda ops: [transforms.Compose(ops)]])
def test_each_op_of_a_list_draws_by_itself_and_other_columns_pass(seeded, together):
    flips = together([vision.RandomHorizontalFlip(), vision.RandomVerticalFlip()])
    source, sampler = [(IMAGE, np.array(n)) for n in range(64)], xm.BatchSampler(PLAN, seeded=seeded)
    dataset = xm.batched_dataset(source, ["image", "label"], sampler, transform=flips)
    assert len(set(corners(dataset))) == 4 and flat(row[1].tolist() for row in iterator(dataset)) == list(range(64))


@pytest.mark.parametrize("workers", [*WORKERS, {"num_parallel_workers": 2, "python_multiprocessing": False}])
@pytest.mark.parametrize("source", [xs.Seeded(Noisy(64)), xs.Augmented(Noisy(64, ()), with_noise)])
def test_any_workers_load_what_the_core_does_while_the_loop_draws_too(source, workers):
    sampler = xm.BatchSampler(PLAN)
    dataset = xm.batched_dataset(source, "x", sampler, **workers)
    for epoch in sampler.epochs(2):
        dataset.output_shapes()
        draws_too = workers.get("python_multiprocessing") is not False
        seen = [(row, draws_too and np.random.rand(10**5))[0] for _, row in sampler.steps(iterator(dataset))]
        assert rows(seen) == loaded(source, expected(PLAN, epoch, seeded=True))


def test_seeded_reaches_an_op_inside_the_dataset():
    sampler = xm.BatchSampler(PLAN, seeded=True)
    dataset = xm.batched_dataset(xs.Seeded(Images(CROP)), "x", sampler, num_parallel_workers=2)
    source = xs.Seeded(Images(CROP))
    source.check()
    direct = [tuple(source[draw][0, 0, :2].tolist()) for draw in flat(sampler)]
    assert corners(dataset) == direct and len(set(direct)) > 60


@pytest.mark.parametrize("route", ROUTES[1:])
def test_a_route_that_cannot_carry_seeds_names_the_one_that_can(route):
    with pytest.raises(ValueError, match=r"batched_dataset.*seeded=True"):
        rows(build(PLAN, route, seeded=True)[1])


@pytest.mark.parametrize("route", ROUTES[1:])
def test_a_wrapper_on_such_a_route_names_it_too(route):
    source = xs.Seeded(Noisy(64))
    with pytest.raises((RuntimeError, ValueError), match="batched_dataset"):
        rows(build(PLAN, route, source)[1])
    assert rows(build(PLAN, "batched_dataset", source)[1]) == loaded(source, expected(PLAN, seeded=True))


def test_a_wrapper_that_the_user_hides_works_with_the_option_that_the_error_names():
    source = xs.Seeded(Noisy(64))
    with pytest.raises(RuntimeError, match="seeded=True"):
        rows(build(PLAN, "batched_dataset", Hiding(source))[1])
    dataset = build(PLAN, "batched_dataset", Hiding(source), seeded=True)[1]
    seen = [(row, np.random.rand(10**5))[0] for row in iterator(dataset)]
    assert rows(seen) == loaded(source, expected(PLAN, seeded=True))


@pytest.mark.parametrize("workers", WORKERS)
def test_the_first_batch_finds_a_private_generator(workers):
    private = random.Random()
    source = xs.Augmented(range(64), lambda sample, rng: np.array(private.random()))
    with pytest.raises(RuntimeError, match="reseed="):
        next(iterator(xm.batched_dataset(source, "x", xm.BatchSampler(PLAN), **workers)))


def test_the_check_changes_no_crop_inside_augmented_nor_a_sample_that_a_transform_changes():
    def crops(check):
        source = xs.Augmented(Images(CROP), lambda sample, rng: sample.copy(), check=check)
        return corners(xm.batched_dataset(source, "x", xm.BatchSampler(PLAN), transform=transform))

    for transform in (None, lambda image: np.add(image, 1, out=image)):  # noqa: B007
        assert crops(True) == crops(False) and len(set(crops(True))) > 60


def noisy_collate(samples):
    return np.array([[*np.ravel(sample), np.random.rand(), random.random(), *CROP(IMAGE)[0, 0]] for sample in samples])


@pytest.mark.parametrize("users_seed", [1, 5489], ids=["seed", "no-seed"])
@pytest.mark.parametrize("source", [range(64), xs.Concatenated([xs.Seeded(Noisy(20)), [np.zeros(3)] * 44])])
def test_a_random_collate_fn_is_the_same_with_any_workers_and_after_a_resume(source, users_seed):
    def run(state, workers):
        sampler = xm.BatchSampler(PLAN)
        if state:
            sampler.restore(state)
        dataset = xm.batched_dataset(source, "x", sampler, collate_fn=noisy_collate, **workers)
        return [(step.checkpoint(), row[0].tolist()) for step, row in sampler.run(iterator(dataset, 2), epochs=2)]

    ds.config.set_seed(users_seed)
    states, whole = zip(*run(None, {}))
    for workers in (WORKERS[1], {"num_parallel_workers": 2, "python_multiprocessing": False}):
        assert tuple(batch for _, batch in run(states[2], workers)) == whole[3:]
    assert len({row[-4] for row in flat(whole)}) == len({row[-5] for row in flat(whole)}) == 128
    assert len({tuple(row[-3:]) for row in flat(whole)}) > 120
    ds.config.set_seed(1)


def test_a_random_collate_fn_and_a_loop_that_draws_too_do_not_disturb_each_other():
    def slow_collate(samples):
        time.sleep(0.01)  # so that the loop draws in the middle of the call
        return np.array(samples) + np.random.rand() + random.random()

    def run(state):
        sampler = xm.BatchSampler(xs.Sequential(64, 4))
        if state:
            sampler.restore(state)
        dataset = xm.batched_dataset(range(64), "x", sampler, collate_fn=slow_collate)
        np.random.seed(3)
        steps, own = [], []
        for step, row in sampler.run(iterator(dataset), epochs=1):
            steps.append((step.checkpoint(), row[0].tolist()))
            for _ in range(5):
                own.append(np.random.rand())
                time.sleep(0.001)
        assert own == np.random.RandomState(3).rand(len(own)).tolist()
        return steps

    whole = run(None)
    assert run(whole[2][0]) == whole[3:]


def test_in_processes_a_collate_fn_that_draws_only_in_a_late_batch_is_seeded_too():
    def collate(samples):
        return np.array(samples) + (np.random.rand() if 60 in samples else 0.0)

    def last_batch():
        sampler = xm.BatchSampler(xs.Sequential(64, 4))
        dataset = xm.batched_dataset(range(64), "x", sampler, collate_fn=collate, python_multiprocessing=True)
        return list(iterator(dataset))[-1][0]

    first = last_batch()
    np.random.rand()
    assert first[0] % 1 and np.array_equal(first, last_batch())
