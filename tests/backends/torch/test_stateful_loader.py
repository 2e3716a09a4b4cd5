import pytest
from torchdata.stateful_dataloader import StatefulDataLoader

import xsampler as xs
import xsampler_torch as xt
from tests.catalog import OwnIndices, expected, flat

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
