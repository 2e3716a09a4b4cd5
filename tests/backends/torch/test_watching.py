"""Watching torch's own loaders, and replaying them."""

import pickle
import random

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset, WeightedRandomSampler

import xsampler as xs
import xsampler_torch as xt
from tests.catalog import flat, streams
from xsampler.testing import check_plan
from xsampler.verify.trace import ranks_in
from xsampler.verify.watching import Recorder


class Noisy:
    def __len__(self):
        return 22

    def __getitem__(self, index):
        return torch.rand(2) + random.random(), index


def epochs_of(loader, count=2):
    torch.manual_seed(0)
    random.seed(0)
    next(iter(loader))
    epochs = [[(x.tolist(), y.tolist()) for x, y in loader] for _ in range(count)]
    return epochs, torch.get_rng_state().tolist(), random.getstate()


LOADERS = {
    "shuffle": lambda: DataLoader(Noisy(), 4, shuffle=True),
    "weighted": lambda: DataLoader(Noisy(), 4, sampler=WeightedRandomSampler(range(1, 23), 12), num_workers=2),
    "persistent": lambda: DataLoader(Noisy(), 4, shuffle=True, num_workers=2, persistent_workers=True),
    "ours": lambda: xt.DataLoader(Noisy(), batch_sampler=xt.BatchSampler(xs.Shuffled(22, 4))),
    "ours, with a collate_fn": lambda: xt.DataLoader(
        Noisy(),
        batch_sampler=xt.BatchSampler(xs.Shuffled(22, 4)),
        collate_fn=lambda s: torch.utils.data.default_collate(s),
    ),
}


@pytest.mark.parametrize("name", LOADERS)
def test_watching_changes_nothing_and_the_batches_are_replayed(tmp_path, name):
    trace, loader = xs.Trace(tmp_path), LOADERS[name]()
    watched = trace.watch(loader, keep=7)
    assert trace.watch(loader) is watched and isinstance(watched, type(loader)) and len(watched) == len(loader)
    seen = epochs_of(watched)
    assert seen == epochs_of(LOADERS[name]())
    list(loader)  # The original is not watched.
    plan, steps = xs.Replayed(tmp_path), flat(seen[0])
    assert [list(plan.batches(epoch)) for epoch in (0, 1)] == [[y for _, y in epoch] for epoch in seen[0]]
    assert [(x.tolist(), y.tolist()) for x, y in DataLoader(trace.batches(), batch_size=None)] == steps[:7]
    assert plan.dataset_size == 22 and trace.diff(trace).steps == len(steps)


def test_a_watched_loader_can_be_sent_to_a_spawned_process(tmp_path):
    loader = pickle.loads(pickle.dumps(xs.Trace(tmp_path).watch(DataLoader(range(4), 2))))
    assert [batch.tolist() for batch in loader] == list(xs.Replayed(tmp_path).batches(0)) == [[0, 1], [2, 3]]


def test_a_batch_that_fails_to_load_does_not_shift_the_indices(tmp_path):
    def collate(samples):
        assert 2 not in samples
        return torch.tensor(samples)

    batches = iter(xs.Trace(tmp_path).watch(DataLoader(range(6), 2, collate_fn=collate)))
    next(batches)
    with pytest.raises(AssertionError):
        next(batches)
    next(batches)
    assert list(xs.Replayed(tmp_path).batches(0)) == [[0, 1], [4, 5]]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_pass_for_the_mean_and_a_peek_in_the_loop_take_no_loss(tmp_path, workers):
    trace = xs.Trace(tmp_path)
    loader = trace.watch(DataLoader(range(4), 2, num_workers=workers))
    list(loader)
    for batch in loader:
        next(iter(loader))
        trace.log(loss=batch[0])
    assert [record.numbers for record in ranks_in(tmp_path)[0].records] == [None, None, {"loss": 0}, {"loss": 2}]
    with pytest.raises(ValueError, match=r"no number in epoch 0.*not watched"):
        xs.Replayed(tmp_path)


def test_the_validation_does_not_get_into_the_trainings_trace(tmp_path):
    trace = xs.Trace(tmp_path / "training")
    list(trace.watch(DataLoader(range(4), 2)))
    training = trace.watch(DataLoader(range(4), 2))  # A job may build its loader for each epoch.
    list(training)
    validation = DataLoader(range(6), 2, collate_fn=training.collate_fn)
    list(validation)
    with pytest.raises(ValueError, match=r"of 4 samples, and this one has 6.*trace of its own"):
        trace.watch(validation)
    list(xs.Trace(tmp_path / "validation").watch(validation))
    assert [len(ranks_in(tmp_path / name)[0].records) for name in ("training", "validation")] == [4, 3]


def test_an_endless_loader_and_sparse_tensors_are_recorded_by_value(tmp_path):
    class Endless(DataLoader):
        def __init__(self, rows):
            super().__init__(rows, None)
            self.iterator = super().__iter__()

        def __iter__(self):
            return (next(self.iterator) for _ in range(2))

    for name, last in (("a", torch.eye(3)), ("b", torch.ones(3, 3))):
        list(xs.Trace(tmp_path / name).watch(Endless([torch.eye(3).to_sparse(), last.to_sparse()])))
    assert xs.Trace(tmp_path / "a").diff(tmp_path / "b").difference.step == 1


def test_a_progress_bar_goes_outside_the_watched_loader(tmp_path):
    from tqdm import tqdm

    loader = DataLoader(range(4), 2)
    list(xs.Trace(tmp_path / "inside").watch(tqdm(loader, disable=True)))
    with pytest.raises(ValueError, match="before a progress bar"):
        xs.Replayed(tmp_path / "inside")
    list(tqdm(xs.Trace(tmp_path / "outside").watch(loader), disable=True))
    assert list(xs.Replayed(tmp_path / "outside").batches(0)) == [[0, 1], [2, 3]]


class Lines(IterableDataset):
    def __iter__(self):
        return ({"text": f"line {n}", "n": n} for n in range(6))


def test_an_iterable_dataset_is_recorded_by_value(tmp_path):
    batches = list(xs.Trace(tmp_path / "a").watch(DataLoader(Lines(), 2)))
    list(xs.Trace(tmp_path / "b").watch(batches))
    assert xs.Trace(tmp_path / "a").diff(tmp_path / "b").steps == 3
    with pytest.raises(ValueError, match="no indices"):
        xs.Replayed(tmp_path / "a")


def test_a_step_of_256_samples_takes_under_8_kb(tmp_path):
    class Many:
        def __getitem__(self, index):
            return torch.ones(3, 16, 16), index

    list(xs.Trace(tmp_path).watch(DataLoader(Many(), batch_sampler=[range(10**9, 10**9 + 256)])))
    assert 256 * 10 < (tmp_path / "rank-00000.jsonl").stat().st_size < 8000


def recorded(folder, world_size=4, steps=(7, 7), n=103, ranks=None):
    """Each rank's batches in each epoch. `steps` has the number at which each epoch is left."""
    seen = []
    for rank in ranks or range(world_size):
        sampler = DistributedSampler(range(n), world_size, rank)
        loader = xs.Trace(folder).watch(DataLoader(range(n), 4, sampler=sampler), rank=rank, world_size=world_size)
        seen.append([])
        for epoch, count in enumerate(steps):
            sampler.set_epoch(epoch)
            seen[-1].append([batch.tolist() for _, batch in zip(range(count), loader)])
    return seen


def test_a_replay_keeps_the_rules_of_plans_and_ends(tmp_path):
    seen, plan = recorded(tmp_path, steps=(7, 7, 7)), xs.from_config({"type": "Replayed", "folder": str(tmp_path)})
    check_plan(plan)
    for stream, own in zip(streams(plan, 4), seen):
        assert [batch for _, batch in stream.run(epochs=3)] == flat(own)
        with pytest.raises(ValueError, match="no epoch 3: the recording ends with epoch 2"):
            list(stream.run(epochs=4))
    merged = xs.Stream(xs.Replayed(tmp_path), rank=1, world_size=2, merge=2)
    merged.restore(streams(plan, 4, 1)[0].step(2).checkpoint())
    assert list(merged) == [one + two for one, two in zip(seen[2][1][3:], seen[3][1][3:])]
    child = xs.Remapped(plan, range(1, 104))
    assert child.batch(1, 0) == [index + 1 for index in seen[0][1][0]]


@pytest.mark.parametrize("steps", [(7, 7, 3), (7, 7, 5, 7)])
def test_a_recording_is_replayed_as_far_as_it_is_whole(tmp_path, steps):
    seen, plan = recorded(tmp_path, steps=steps), xs.Replayed(tmp_path)
    assert list(streams(plan, 4, 1)[2]) == seen[2][1]
    with pytest.raises(ValueError, match=f"epoch 2 has {steps[2]} steps on each rank, and epoch 0 has 7.*one_epoch"):
        plan.batch(2, 0)
    assert list(streams(xs.Replayed(tmp_path, one_epoch=True), 4)[2]) == flat(seen[2])


def test_a_killed_recording_is_replayed_up_to_the_step_that_all_ranks_have(tmp_path):
    seen = recorded(tmp_path, 2, (5,), ranks=[0])
    with pytest.raises(ValueError, match=r"on 2 ranks, and lacks the ranks \[1\]"):
        xs.Replayed(tmp_path)
    seen += recorded(tmp_path, 2, (4,), ranks=[1])
    path = tmp_path / "rank-00001.jsonl"
    path.write_bytes(path.read_bytes()[:-20])
    assert [list(stream) for stream in streams(xs.Replayed(tmp_path), 2)] == [own[0][:3] for own in seen]


@pytest.mark.parametrize("replayed", [False, True])
def test_a_short_last_batch_on_every_rank_suits_index_samplers_and_pad_full(tmp_path, replayed):
    seen = recorded(tmp_path)
    plan = xs.Replayed(tmp_path) if replayed else xs.TorchShuffled(103, 4, world_size=4)
    for rank in range(4):
        sampler = xt.Sampler(plan, rank=rank, world_size=4)
        loader = DataLoader(range(103), sampler.batch_size, sampler=sampler)
        assert [batch.tolist() for _, batch in sampler.run(loader, epochs=2)] == flat(seen[rank])
        steps = list(streams(plan, 4, tail="pad_full")[rank].steps())
        assert [batch[: step.num_real] for step, batch in steps] == seen[rank][0]
        assert {len(batch) for _, batch in steps} == {4}
    step, batch = list(streams(plan, 2, tail="pad_full", merge=2)[1].steps())[-1]
    assert len(batch) == 8 and batch[: step.num_real] == seen[2][0][-1] + seen[3][0][-1]

    for options, words in (({"world_size": 2}, "comes before the last step"), ({"world_size": 4, "echo": 2}, "echo=2")):
        with pytest.raises(ValueError, match=f"{words}.*pad_full"):
            list(DataLoader(range(103), 4, sampler=xt.Sampler(plan, rank=0, **options)))
        sampler = xt.Sampler(plan, rank=0, tail="pad_full", **options)
        loaded = DataLoader(range(103), 4, sampler=sampler, drop_last=True)
        assert [batch.tolist() for batch in loaded] == list(xs.Stream(plan, tail="pad_full", **options))
    with pytest.raises(ValueError, match=r"would drop.*pad_full"):
        list(DataLoader(range(103), 4, sampler=xt.Sampler(plan, rank=0, world_size=4), drop_last=True))


def test_a_watched_loader_is_recorded_through_accelerate(tmp_path):
    from accelerate.data_loader import prepare_data_loader

    def prepared(loader):
        return prepare_data_loader(loader, num_processes=2, process_index=1)

    loader = DataLoader(np.arange(16), 2, shuffle=True)
    for name in ("before", "after"):
        trace = xs.Trace(tmp_path / name)
        watched = prepared(trace.watch(loader)) if name == "before" else trace.watch(prepared(loader))
        seen = [batch.tolist() for batch in watched]
        assert len(seen) == 4 and list(xs.Replayed(tmp_path / name).batches(0)) == seen


def test_a_watched_stream_is_recorded_when_accelerate_shards_it(tmp_path):
    from accelerate.data_loader import prepare_data_loader

    loader = xs.Trace(tmp_path).watch(DataLoader(Lines(), 1))
    seen = list(prepare_data_loader(loader, num_processes=2, process_index=1, dispatch_batches=False))
    assert len(seen) == len(ranks_in(tmp_path)[0].records) == 3


def test_a_watched_loader_is_recorded_when_lightning_has_replaced_its_sampler(tmp_path):
    from lightning.fabric.wrappers import _FabricDataLoader
    from lightning.pytorch.utilities.data import _update_dataloader

    loader = xs.Trace(tmp_path).watch(DataLoader(range(16), 2, shuffle=True))
    sharded = _FabricDataLoader(_update_dataloader(loader, DistributedSampler(range(16), 2, 1)))
    seen = [batch.tolist() for batch in sharded]
    assert len(seen) == 4 and list(xs.Replayed(tmp_path).batches(0)) == seen


def test_workers_summarise_as_the_main_process_does_and_their_batches_can_be_pinned(tmp_path):
    from torch.utils.data._utils.pin_memory import pin_memory
    from torchdata.stateful_dataloader import StatefulDataLoader

    from xsampler_torch.watching import _collate

    rows = [(np.full(40_000, n, np.float32), str(n)) for n in range(6)]
    list(xs.Trace(tmp_path / "main").watch(DataLoader(rows, 2)))
    loaded = list(xs.Trace(tmp_path / "workers").watch(StatefulDataLoader(rows, 2, num_workers=1)))
    assert [list(names) for _, names in loaded] == [["0", "1"], ["2", "3"], ["4", "5"]]
    assert xs.Trace(tmp_path / "main").diff(tmp_path / "workers").steps == 3
    sent = _collate(list, Recorder.summarise, "ab")
    assert type(pin_memory(sent)) is type(sent) and pin_memory(sent) == sent
