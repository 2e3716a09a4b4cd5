"""MindSpore's traps, and the internals that catching them leans on."""

import copy
import gc
import warnings

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
import pytest

import xsampler as xs
import xsampler_mindspore as xm
from tests.backends.mindspore.routes import RESUMING_ROUTES, ROUTES, build, every_route, iterator, rows
from tests.catalog import OwnIndices, expected, flat
from xsampler_mindspore import internals

PLAN, SOURCE = xs.Shuffled(20, 3), OwnIndices(20)
OLD = "batch_sampler" not in ROUTES


class Backwards(ds.Sampler):
    def __iter__(self):
        return iter(range(self.dataset_size - 1, -1, -1))


def test_mindspore_refuses_num_shards_beside_a_sampler_or_ignores_it():
    with pytest.raises(ValueError, match="Conflicting arguments during sampler assignments"):
        ds.GeneratorDataset(SOURCE, ["i"], sampler=Backwards(), num_shards=2, shard_id=0)
    for shard in (0, 1):
        assert rows(ds.GeneratorDataset(SOURCE, ["i"], sampler=[4, 5, 6, 7], num_shards=2, shard_id=shard)) == [
            4,
            5,
            6,
            7,
        ]


@pytest.mark.parametrize("wrong", [{"num_shards": 8, "shard_id": 1}, {"shuffle": True}, {"num_samples": 5}])
def test_what_mindspore_would_ignore_is_an_error_with_the_right_call(wrong):
    with pytest.raises(ValueError, match=rf"{next(iter(wrong))}=.*Sampler\(plan, num_shards=\.\.\., shard_id=\.\.\.\)"):
        ds.GeneratorDataset(SOURCE, ["i"], sampler=xm.Sampler(PLAN), **wrong)
    assert rows(ds.GeneratorDataset(SOURCE, ["i"], sampler=xm.Sampler(PLAN), shuffle=False)) == flat(PLAN.batches(0))


@every_route
def test_a_plan_longer_than_its_dataset_is_refused(route):
    with pytest.raises(ValueError, match=r"over 20 samples.*only 19"):
        rows(build(PLAN, route, OwnIndices(19))[1])


def test_a_sampler_in_the_wrong_argument_is_refused():
    with pytest.raises(ValueError, match="batched_dataset" if OLD else "wrong argument"):
        ds.GeneratorDataset(SOURCE, ["i"], sampler=xm.BatchSampler(PLAN))
    with pytest.raises((TypeError, ValueError), match="batch_sampler" if OLD else "wrong argument"):
        rows(ds.GeneratorDataset(SOURCE, ["i"], batch_sampler=xm.Sampler(PLAN)))


@pytest.mark.parametrize(("plan", "options"), [(xs.Bucketed([1, 2, 3], max_tokens=4), {}), (PLAN, {"echo": 2})])
def test_sampler_refuses_what_batch_would_cut_wrongly(plan, options):
    with pytest.raises(ValueError, match="batched_dataset"):
        xm.Sampler(plan, **options)


def test_steps_catches_a_dropped_batch():
    sampler = xm.Sampler(PLAN)
    with pytest.raises(RuntimeError, match="only 2 of the 7"):
        list(sampler.steps(iterator(ds.GeneratorDataset(SOURCE, ["i"], sampler=sampler).batch(3).take(2))))


def test_a_resume_that_this_version_cannot_do_names_the_route_that_works():
    sampler = xm.Sampler(PLAN)
    sampler.restore(sampler.step(1).checkpoint())

    def resumed():
        return rows(ds.GeneratorDataset(SOURCE, ["i"], sampler=sampler).batch(3))

    if "sampler" not in RESUMING_ROUTES:
        with pytest.raises(ValueError, match="batched_dataset"):
            resumed()
    else:
        assert resumed() == expected(PLAN)[2:]


@pytest.fixture
def cifar(tmp_path):
    records = np.zeros((10_000, 3073), dtype=np.uint8)
    records[:, 1] = np.arange(10_000) % 256
    records.tofile(tmp_path / "test_batch.bin")
    return lambda **options: ds.Cifar10Dataset(str(tmp_path), usage="test", **options)


def test_a_built_in_reader_takes_the_sampler_and_is_guarded(cifar):
    sampler = xm.Sampler(xs.Remapped(xs.Shuffled(200, 8), range(200)), num_shards=2, shard_id=1)
    dataset = cifar(sampler=sampler).batch(8)
    for epoch in sampler.epochs(2):
        seen = [row[0][:, 0, 0, 0].tolist() for _, row in sampler.steps(iterator(dataset))]
        assert seen == expected(sampler.plan, epoch, rank=1, world_size=2)
    with pytest.raises((RuntimeError, ValueError), match="shard"):
        cifar(sampler=sampler, num_shards=2, shard_id=1)


@pytest.mark.parametrize("how", ["reader", "resampled"])
def test_a_plan_must_cover_a_built_in_reader(how, tmp_path):
    for number in range(40):
        folder = tmp_path / "ab"[number // 20]
        folder.mkdir(exist_ok=True)
        (folder / f"{number}.jpg").write_bytes(b"not decoded")

    def labels(plan, state=None):
        sampler = xm.Sampler(plan)
        if state:
            sampler.restore(state)
        if how == "resampled":
            return flat(
                rows(xm.resampled(ds.ImageFolderDataset(str(tmp_path), shuffle=False).project("label"), sampler))
            )
        return flat(rows(ds.ImageFolderDataset(str(tmp_path), sampler=sampler).project("label").batch(4)))

    half = xs.Shuffled(20, 4)
    with pytest.raises(ValueError, match=r"over 20 samples, but the dataset has 40.*Remapped"):
        labels(half)
    with pytest.raises(ValueError, match="over 44 samples, but the dataset has only 40"):
        labels(xs.Shuffled(44, 4))
    assert sum(labels(xs.Shuffled(40, 4))) == sum(labels(xs.Remapped(half, range(20, 40)))) == 20
    assert labels(half, xs.Stream(half).checkpoint()) == [0] * 20


def test_a_mindspore_sampler_becomes_a_plan():
    assert flat(xs.FromSampler(Backwards(num_samples=3), 2, dataset_size=9).batches(0)) == [8, 7, 6]
    with pytest.raises(ValueError, match="Pass dataset_size"):
        xs.FromSampler(Backwards(), 2)
    with pytest.raises(ValueError, match="already sharded"):
        xs.FromSampler(ds.DistributedSampler(num_shards=2, shard_id=0), 2, dataset_size=9)


def test_a_users_own_copy_is_a_sampler():
    sampler = xm.BatchSampler(PLAN)
    twin = copy.deepcopy(sampler)
    twin.set_epoch(1)
    assert (list(sampler), list(twin)) == (expected(PLAN, 0), expected(PLAN, 1))


def test_labels_come_from_a_tensor():
    assert xs.ClassIndex(ms.Tensor([2, 0, 2])).members.tolist() == [1, 0, 2]


@pytest.mark.parametrize("mode", ["semi_auto_parallel", "auto_parallel"])
def test_in_the_automatic_modes_the_shard_must_be_given(mode):
    before = ms.get_context("mode")
    ms.set_context(mode=ms.GRAPH_MODE)
    ms.set_auto_parallel_context(parallel_mode=mode)
    try:
        assert xm.BatchSampler(PLAN, num_shards=2, shard_id=1).shard_id == 1
        with pytest.raises(RuntimeError, match="Pass num_shards and shard_id"):
            list(xm.BatchSampler(PLAN))
    finally:
        ms.reset_auto_parallel_context()
        ms.set_context(mode=before)


def test_auto_parallel_demands_the_shard_too(monkeypatch):
    kind = pytest.importorskip("mindspore.parallel.auto_parallel").AutoParallel
    monkeypatch.setenv("RANK_ID", "3")
    monkeypatch.setenv("RANK_SIZE", "8")
    sampler, network = xm.BatchSampler(PLAN), kind(ms.nn.Dense(1, 1))
    network.dataset_strategy("full_batch")
    with pytest.raises(RuntimeError, match="Pass num_shards and shard_id"):
        list(sampler)
    assert network in internals.auto_parallel_networks()
    del network
    gc.collect()
    assert xm.BatchSampler(xs.Shuffled(99, 1)).shard_id == 3


@pytest.mark.skipif(OLD, reason="this MindSpore has no batch_sampler")
def test_a_batch_sampler_whose_length_is_frozen_cannot_resume(monkeypatch):
    """That is MindSpore 2.5, which we cannot install. So this one is only said to freeze the length."""
    monkeypatch.setattr(internals, "freezes_length", lambda: True)
    sampler, dataset = build(PLAN, "batch_sampler")
    sampler.restore(sampler.step(1).checkpoint())
    with pytest.raises((RuntimeError, ValueError), match="cannot resume inside one"):
        rows(dataset)


@pytest.mark.parametrize("shard", [0, 1])
def test_drop_remainder_is_refused_on_every_shard_unless_the_sampler_drops(shard):
    def steps(tail):
        sampler = xm.Sampler(xs.Shuffled(20, 6), num_shards=2, shard_id=shard, tail=tail)
        return len(rows(ds.GeneratorDataset(SOURCE, ["i"], sampler=sampler).batch(6, drop_remainder=True)))

    assert (steps("drop"), steps("pad_full")) == (1, 2)
    with pytest.raises(ValueError, match='tail="drop"'):
        steps("pad")


@pytest.mark.parametrize("route", ["batched_dataset", "batch_sampler"])
def test_batching_whole_batches_again_is_an_error(route):
    sampler, source = xm.BatchSampler(xs.Shuffled(8, 2)), OwnIndices(8)
    if route == "batched_dataset":
        dataset = xm.batched_dataset(source, "x", sampler)
    elif xm.internals.has_batch_sampler():
        dataset = ds.GeneratorDataset(source, ["x"], batch_sampler=sampler)
    else:
        pytest.skip("this MindSpore has no batch_sampler")
    with warnings.catch_warnings():
        warnings.simplefilter("error", xs.SamplerWarning)
        assert len(list(dataset.create_tuple_iterator(num_epochs=1))) == 4
    with pytest.raises(ValueError, match="whole batches already"):
        list(dataset.batch(2))
