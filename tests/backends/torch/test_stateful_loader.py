from itertools import islice

import pytest
from torchdata.stateful_dataloader import StatefulDataLoader

import xsampler as xs
import xsampler_torch as xt
from tests.catalog import OwnIndices, expected, flat
from tests.noisy import Noisy, loaded

PLAN = xs.Shuffled(40, 4)
UNBROKEN = flat(expected(PLAN, epoch, rank=1, world_size=2) for epoch in range(3))


def train(state, stop, workers, with_steps):
    sampler = xt.BatchSampler(PLAN, rank=1, world_size=2)
    loader, seen = StatefulDataLoader(OwnIndices(40), batch_sampler=sampler, **workers), []
    if state:
        loader.load_state_dict(state["loader"])
    for epoch in sampler.epochs(3) if with_steps else range(state["epoch"] if state else 0, 3):
        if not with_steps:
            sampler.set_epoch(epoch)
        for batch in (batch for _, batch in sampler.steps(loader)) if with_steps else loader:
            seen.append(batch.tolist())
            if len(seen) == stop and stop % 5:
                return seen, {"loader": loader.state_dict(), "epoch": epoch}
        if len(seen) == stop:
            return seen, {"loader": loader.state_dict(), "epoch": epoch + 1}
    return seen, None


@pytest.mark.parametrize("with_steps", [False, True])
@pytest.mark.parametrize("workers", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}])
@pytest.mark.parametrize("stop", [1, 5, 7, 10])
def test_a_resume_of_a_resume_is_the_unbroken_run(stop, workers, with_steps):
    first, state = train(None, stop, workers, with_steps)
    second, state = train(state, 1, workers, with_steps)
    third, _ = train(state, None, workers, with_steps)
    assert first + second + third == UNBROKEN


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("stop", [2, 4, 6])
def test_a_blend_and_the_counts_come_through_the_loaders_state(stop, workers):
    def plan(proportions):
        return xs.Interleaved([xs.Shuffled(24, 2), xs.Shuffled(16, 2, seed=1)], proportions=proportions, num_batches=8)

    def leg(proportions, state, updates, **options):
        sampler = xt.BatchSampler(plan(proportions), batches_per_update=2, **options)
        loader = StatefulDataLoader(OwnIndices(40), batch_sampler=sampler, num_workers=workers)
        if state:
            loader.load_state_dict(state)
        steps = [
            (step.update, batch.tolist(), loader.state_dict()) for step, batch in sampler.run(loader, updates=updates)
        ]
        return [step[:2] for step in steps], steps[-1][2]

    old, new = (xs.Stream(plan(proportions), batches_per_update=2) for proportions in ([3, 1], [1, 3]))
    list(old.run(updates=1))
    new.restore(old.checkpoint(), reblend=True)
    second, state = leg([1, 3], leg([3, 1], None, 1)[1], stop, reblend=True)
    assert second + leg([1, 3], state, 10)[0] == [(step.update, batch) for step, batch in new.run(updates=10)]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_seeded_dataset_gets_its_draws_after_a_resume(workers):
    dataset = xs.Seeded(Noisy(40))
    first, second = (
        StatefulDataLoader(dataset, batch_sampler=xt.BatchSampler(PLAN), num_workers=workers) for _ in range(2)
    )
    seen = [batch.tolist() for batch in islice(first, 3)]
    second.load_state_dict(first.state_dict())
    assert seen + [batch.tolist() for batch in second] == loaded(dataset, expected(PLAN, seeded=True))


def test_a_skip_is_saved_and_is_never_undone_silently():
    def built():
        sampler = xt.BatchSampler(xs.Sequential(20, 1), batches_per_update=2)
        return sampler, StatefulDataLoader(range(20), batch_sampler=sampler)

    sampler, loader = built()
    for step, _ in sampler.run(loader, updates=3):
        if step.global_index == 1:
            sampler.skip(2)
            state = loader.state_dict()
    sampler, loader = built()
    loader.load_state_dict(state)
    assert next(iter(loader)).tolist() == [6]
    sampler, loader = built()
    loader.load_state_dict(state)
    sampler.skip(2)
    with pytest.raises(RuntimeError, match="would undo the skip"):
        next(sampler.run(loader, updates=9))
    sampler, loader = built()
    with pytest.raises(RuntimeError, match="would go on with the skipped batches"):
        for _ in loader:
            sampler.skip(3)
