"""Bans and adapted sources, in real pipelines."""

import pytest

import xsampler as xs
from tests.backends.mindspore.routes import RESUMING_ROUTES, build
from tests.catalog import flat

pytestmark = pytest.mark.filterwarnings("error::xsampler.SamplerWarning")


@pytest.mark.parametrize("route", RESUMING_ROUTES)
def test_run_follows_a_ban_after_a_growth_on_another_world_size(route):
    old, plan, banned = xs.Shuffled(40, 3), xs.Shuffled(64, 4), range(0, 64, 3)
    state, seen = xs.Stream(old, batches_per_update=2).step(1).checkpoint(), flat(old.batches(0))[:6]
    for shard in range(2):
        sampler, dataset = build(
            plan, route, num_shards=2, shard_id=shard, batches_per_update=2, adapt=True, banned=[63]
        )
        sampler.restore(state)
        for step, batch in sampler.run(dataset, epochs=1):
            assert batch[0].asnumpy().tolist() == step.indices and not set(step.indices) & set(sampler.banned)
            seen += step.indices[: step.num_real]
            if step.update == 2:
                sampler.ban(banned)
    assert len(seen) == len(set(seen)) and set(range(63)) - set(banned) < set(seen) and 63 not in seen
    assert sorted(entry.index for n in range(step.update + 1) for entry in sampler.explain(update=n)) == sorted(seen)
