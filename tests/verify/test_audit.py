import itertools

import mindspore.dataset as ds
import numpy as np
import pytest
import torch
from torch.utils import data

import xsampler as xs
import xsampler_mindspore as xm
import xsampler_torch as xt
from tests.catalog import ANY_LAYOUT, LABELS, PLANS, OwnIndices, example

SOURCE = OwnIndices(64)


def kinds(make_sampler, world_size=4, **options):
    report = xs.audit(make_sampler, world_size, **options)
    assert report.ok == bool(report) == (not report.problems) and all(p in str(report) for p in report.problems)
    return {problem.split(":")[0] for problem in report.problems}


def distributed(rank, world_size, n=64, **options):
    return data.DistributedSampler(range(n), world_size, rank, **options)


class Lying(data.DistributedSampler):
    def __len__(self):
        return super().__len__() + 1

    def __iter__(self):
        return iter(xs.Shuffled(64, 16).batch(self.epoch, self.rank))


@pytest.mark.parametrize(
    ("make_sampler", "found"),
    [
        (distributed, set()),
        (lambda r, w: data.BatchSampler(distributed(r, w), 5, drop_last=False), set()),
        (lambda r, w: data.DataLoader(SOURCE, 4, sampler=distributed(r, w)), set()),
        (lambda r, w: distributed(r, w, 63, drop_last=True), {"coverage"}),
        (lambda r, w: distributed(r, w, 63), {"overlap"}),
        (lambda r, w: distributed(r, w, 68), {"out of range"}),
        (lambda r, w: distributed(r, w, seed=r), {"overlap", "coverage"}),
        (lambda r, w: distributed(r, w, shuffle=False), {"fixed order"}),
        (lambda r, w: data.RandomSampler(range(64)), {"same data"}),
        (lambda r, w: Lying(range(64), w, r), {"wrong len"}),
        (lambda r, w: (i for i in range(64) if min(i // 10, 3) == r), {"unequal steps", "fixed order"}),
        (lambda r, w: itertools.cycle(range(r, 64, w)), {"endless"}),
        (lambda r, w: [], {"empty", "coverage"}),
    ],
)
def test_anyones_sampler(make_sampler, found):
    assert kinds(make_sampler, dataset_size=64) == found


def test_a_dropped_last_step_and_declared_intentions_are_no_problem():
    assert not kinds(lambda r, w: distributed(r, w, 63, drop_last=True), dataset_size=63)
    assert not kinds(lambda r, w: distributed(r, w, shuffle=False), shuffles=False)
    assert not kinds(lambda r, w: data.WeightedRandomSampler([1] * 64, 16), dataset_size=64, resamples=True)


def test_it_catches_mindspore_ignoring_num_shards():
    def dataset(rank, world_size):
        return ds.GeneratorDataset(SOURCE, ["i"], sampler=list(range(64)), num_shards=world_size, shard_id=rank)

    assert "same data: all 8 ranks get the same samples" in str(xs.audit(dataset, 8))


@ANY_LAYOUT
@pytest.mark.parametrize("name", PLANS)
@pytest.mark.parametrize("options", [{}, {"tail": "pad", "echo": 2}])
def test_what_our_plans_intend_is_no_problem(name, options):
    plan = example(name)
    assert not kinds(lambda r, w: xs.Stream(plan, rank=r, world_size=w, **options), 3, dataset_size=plan.dataset_size)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda plan, r, w: data.DataLoader(OwnIndices(74), batch_sampler=xt.BatchSampler(plan, rank=r, world_size=w)),
        lambda plan, r, w: xm.Sampler(plan, num_shards=w, shard_id=r),
        lambda plan, r, w: xm.batched_dataset(OwnIndices(74), "i", xm.BatchSampler(plan, num_shards=w, shard_id=r)),
        lambda plan, r, w: ds.GeneratorDataset(
            OwnIndices(74), ["i"], sampler=xm.Sampler(plan, num_shards=w, shard_id=r)
        ).batch(4),
    ],
)
def test_our_samplers_are_known_inside_loaders_and_their_misuse_is_found(wrap):
    assert not kinds(lambda r, w: wrap(example("balanced"), r, w))
    assert "disagreement" in kinds(lambda r, w: wrap(example("balanced", seed=r), r, w))
    assert kinds(lambda r, w: wrap(example("balanced"), 0, 1)) == {"disagreement", "same data"}


def test_labels_give_coverage_and_class_shares():
    plan = xs.Balanced(LABELS, 4, proportions=[1, 3, 0, 0, 0], num_batches="cover")
    report = xs.audit(lambda r, w: xs.Stream(plan, rank=r, world_size=w), 2, labels=LABELS)
    assert report.coverage == 50 / 74 and report.steps == [15, 15]
    assert report.class_shares[1] == (21 / 74, 0.75) and report.class_shares[4] == (1 / 74, 0)


def test_each_rank_has_its_own_global_generators_and_the_callers_are_kept():
    class Permuting:
        def __init__(self, rank, world_size):
            np.random.seed(0)
            self.part = slice(rank, None, world_size)

        def __iter__(self):
            return iter(np.random.permutation(64)[self.part])

    def seeded_alike(rank, world_size):
        torch.manual_seed(0)
        return data.WeightedRandomSampler([1] * 64, 16)

    before = np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    assert not kinds(Permuting, dataset_size=64)
    assert kinds(seeded_alike, resamples=True) == {"same data"}
    assert (np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()) == before


def test_sound_mindspore_samplers_raise_no_alarm():
    class Strided(ds.Sampler):
        def __iter__(self):
            return iter(range(self.rank, self.dataset_size, 4))

    def strided(rank, world_size):
        sampler = Strided()
        sampler.rank = rank
        return sampler

    assert not kinds(lambda r, w: xm.Sampler(xs.Shuffled(47, 4), num_shards=w, shard_id=r), 2)
    assert not kinds(lambda r, w: ds.GeneratorDataset(SOURCE, ["i"], num_shards=w, shard_id=r, shuffle=True))
    assert not kinds(strided, dataset_size=64, shuffles=False)


def test_empty_batches_repeats_and_a_plan_on_part_of_the_data():
    assert kinds(lambda r, w: [[r], []], shuffles=False) == {"empty"}
    assert kinds(lambda r, w: [r] * 5, shuffles=False) == {"repeats"}
    assert kinds(lambda r, w: xs.Stream(xs.Shuffled(40, 5), rank=r, world_size=w), dataset_size=80) == {"coverage"}


def test_a_mindspore_sampler_with_its_own_size_and_epochs_is_sound():
    class Own(ds.Sampler):
        def __init__(self, rank, world_size):
            super().__init__()
            self.part, self.epoch = slice(rank, None, world_size), 0

        def set_epoch(self, epoch):
            self.epoch = epoch

        def __iter__(self):
            return iter(np.random.RandomState(self.epoch).permutation(64)[self.part].tolist())

    assert not kinds(Own)
    assert not kinds(lambda r, w: ds.GeneratorDataset(SOURCE, ["i"], sampler=Own(r, w)).batch(4))
