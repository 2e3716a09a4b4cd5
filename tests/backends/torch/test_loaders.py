import numpy as np
import pytest
import torch
from torch.utils import data

import xsampler as xs
import xsampler_torch as xt
from tests.catalog import ANY_LAYOUT, PLANS, OwnIndices, example, expected, flat, in_turn

PLAN = xs.Shuffled(40, 3)
WORKERS = [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}]


def rows(loader):
    return [batch.tolist() for batch in loader]


@ANY_LAYOUT
@pytest.mark.parametrize(("name", "world_size", "persistent"), in_turn(PLANS, [1, 2, 3, 8], [False, True]))
def test_workers_deliver_the_stream(name, world_size, persistent):
    workers = WORKERS[1 + persistent]
    plan, last_rank = example(name), {"rank": world_size - 1, "world_size": world_size}
    sampler = xt.BatchSampler(plan, **last_rank)
    loader = data.DataLoader(OwnIndices(plan.dataset_size), batch_sampler=sampler, **workers)
    for epoch in sampler.epochs(2):
        next(iter(loader))
        assert rows(loader) == expected(plan, epoch, **last_rank) and len(loader) == len(sampler)


def test_the_shape_that_trainers_expect():
    sampler = xt.BatchSampler(PLAN)
    assert isinstance(sampler, data.BatchSampler) and sampler.sampler is sampler
    assert not any(hasattr(sampler, name) for name in ("batch_size", "drop_last", "generator", "state_dict"))


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("done", [0, 1, 5, 14])
def test_our_loader_resumes_after_the_batches_delivered(workers, done, tmp_path):
    loader = xt.DataLoader(OwnIndices(40), batch_sampler=xt.BatchSampler(PLAN), **workers)
    loader.set_epoch(2)
    before = [batch.tolist() for _, batch in zip(range(done), loader)]
    torch.save(loader.state_dict(), tmp_path / "state.pt")

    loader = xt.DataLoader(OwnIndices(40), batch_sampler=xt.BatchSampler(PLAN), **workers)
    loader.load_state_dict(torch.load(tmp_path / "state.pt"))
    loader.set_epoch(2)
    assert before + rows(loader) == expected(PLAN, 2) and len(loader) == 14
    loader.set_epoch(3)
    assert rows(loader) == expected(PLAN, 3)


@pytest.mark.parametrize("kind", [data.DataLoader, xt.DataLoader])
def test_a_peek_that_workers_read_to_the_end_is_no_epoch(kind):
    loader = kind(OwnIndices(6), batch_sampler=xt.BatchSampler(xs.Shuffled(6, 3)), num_workers=2)
    assert next(iter(loader)).tolist() == rows(loader)[0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: xt.DataLoader(OwnIndices(39), batch_sampler=xt.BatchSampler(PLAN)), "over 40 samples.*only 39"),
        (lambda: iter(data.DataLoader(OwnIndices(39), batch_sampler=xt.BatchSampler(PLAN))), "over 40 samples"),
        (lambda: xt.DataLoader(OwnIndices(40), batch_size=3), "batch_sampler must be"),
        (lambda: xt.DataLoader(OwnIndices(40), batch_sampler=xt.BatchSampler(PLAN), in_order=False), "in_order"),
        (lambda: rows(data.DataLoader(OwnIndices(40), sampler=xt.BatchSampler(PLAN))), "batch_sampler=sampler"),
        (lambda: xt.BatchSampler(PLAN, rank=1), "Pass both, or leave both out"),
        (lambda: xt.BatchSampler(PLAN, rank=8, world_size=8), "rank=8 is outside"),
    ],
)
def test_wrong_use_is_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_torchs_own_samplers_become_plans():
    distributed = data.DistributedSampler(range(20), num_replicas=1, rank=0)
    plan = xs.FromSampler(data.BatchSampler(distributed, 3, drop_last=False))
    distributed.set_epoch(4)
    order = list(distributed)
    assert flat(plan.batches(0)) != flat(plan.batches(4)) == order and plan.dataset_size == 20
    with pytest.raises(ValueError, match=r"already sharded \(num_replicas=2\)"):
        xs.FromSampler(data.DistributedSampler(range(20), num_replicas=2, rank=0), 3)
    with pytest.raises(ValueError, match="two answers"):
        xs.FromSampler(data.RandomSampler(range(20)), 3)


class Unloadable(data.Dataset):
    def __init__(self, targets):
        self.targets = targets

    def __len__(self):
        return len(self.targets)


@pytest.mark.parametrize(
    "labels",
    [
        torch.tensor([2, 0, 2]),
        torch.tensor([[2.0], [0.0], [2.0]], requires_grad=True),
        torch.tensor([2, 0, 2], dtype=torch.bfloat16),
        list(torch.tensor([2, 0, 2])),
        data.Subset(Unloadable([0, 9, 2]), torch.tensor([2, 0, 2])),
        data.Subset(data.ConcatDataset([Unloadable(torch.tensor([2])), Unloadable(np.array([7, 0]))]), [0, 2, 0]),
    ],
)
def test_labels_come_from_tensors_and_wrappers(labels):
    index = xs.ClassIndex(labels)
    assert (index.classes.tolist(), index.members.tolist()) == ([0, 2], [1, 0, 2])


@pytest.mark.parametrize("options", [{"batch_size": 3, "shuffle": True}, {"batch_sampler": xt.BatchSampler(PLAN)}])
def test_steps_refuses_a_loader_that_does_not_use_the_sampler(options):
    with pytest.raises(ValueError, match="does not use this sampler"):
        next(xt.BatchSampler(PLAN).steps(data.DataLoader(OwnIndices(40), **options)))


def test_a_plan_is_no_sampler():
    with pytest.raises(TypeError, match="Wrap it in a backend's BatchSampler"):
        rows(data.DataLoader(OwnIndices(40), batch_sampler=PLAN))


def test_a_loop_that_stops_at_the_last_batch_is_an_epoch_too():
    loader = data.DataLoader(OwnIndices(40), batch_sampler=xt.BatchSampler(PLAN))
    for epoch in range(2):
        assert [batch.tolist() for _, batch in zip(range(len(loader)), loader)] == expected(PLAN, epoch)


def test_the_short_batch_of_torchs_batch_sampler_can_be_dropped():
    plan = xs.FromSampler(data.BatchSampler(data.SequentialSampler(range(5)), 2, drop_last=False))
    assert list(xt.BatchSampler(plan, tail="drop")) == [[0, 1], [2, 3]]


class WorkerAndFile(torch.utils.data.Dataset):
    def __len__(self):
        return 32 * 16

    def __getitem__(self, index):
        return torch.utils.data.get_worker_info().id, index // 16


def test_each_worker_stays_with_one_reader_of_block_shuffled():
    plan, pairs = xs.BlockShuffled([16] * 32, 4, readers=4, window=2), set()
    for rank in range(2):
        sampler = xt.BatchSampler(plan, rank=rank, world_size=2)
        for workers, files in torch.utils.data.DataLoader(WorkerAndFile(), batch_sampler=sampler, num_workers=2):
            pairs |= {(rank, int(workers[0]), file) for file in files.tolist()}
    assert len(pairs) == 32


@pytest.mark.parametrize(("readers", "echo"), [(1, 1), (3, 1), (2, 2)])
def test_workers_that_share_the_files_of_block_shuffled_get_a_warning(readers, echo):
    sampler = xt.BatchSampler(xs.BlockShuffled([16] * 32, 4, readers=readers, window=2), echo=echo)
    with pytest.warns(xs.SamplerWarning, match="load each file"):
        next(iter(torch.utils.data.DataLoader(WorkerAndFile(), batch_sampler=sampler, num_workers=2)))
