import pickle

import pytest

import xsampler as xs
from tests.catalog import ANY_LAYOUT, PLANS, example, flat, streams

pytestmark = pytest.mark.filterwarnings("ignore:The state was saved|merge=")


def pairs(batch):
    return [(int(draw), draw.seed) for draw in batch]


def parts(plan, world_size, **options):
    """Each of the plan's batches with its seeds, and the first number of its generator, wherever it was dealt."""
    steps = flat(rank.steps() for rank in streams(plan, world_size, 1, seeded=True, tail="uneven", **options))
    return sorted((pairs(batch[part.rows]), part.rng().rand()) for step, batch in steps for part in step.parts)


@ANY_LAYOUT
@pytest.mark.parametrize("name", PLANS)
def test_seeds_depend_on_neither_rank_nor_world_size_nor_merge(name):
    plan = example(name)
    alone = parts(plan, 1)
    assert len(alone) == len(plan) and parts(plan, 3) == parts(plan, 8) == alone
    if not any(objection.fatal for objection in plan.traits.objections):
        assert parts(plan, 2, merge=3) == alone


@ANY_LAYOUT
@pytest.mark.parametrize("name", PLANS)
def test_every_copy_rank_and_epoch_has_a_seed_of_its_own(name):
    ranks = flat(streams(example(name), 2, epoch, seeded=True, echo=2, tail="uneven") for epoch in range(3))
    seeds = [draw.seed for rank in ranks for draw in flat(rank)]
    assert len(set(seeds)) == len(seeds) and 0 <= min(seeds) < 2**31 < max(seeds) < 2**32


@pytest.mark.parametrize("tail", ["pad", "pad_full", "drop", "uneven"])
def test_a_step_knows_its_seeds_and_a_resume_keeps_them(tail):
    plan, options = example("shuffled"), {"rank": 0, "world_size": 3, "tail": tail, "echo": 2}
    steps = list(xs.Stream(plan, seeded=True, **options).steps())
    assert [batch for _, batch in steps] == list(xs.Stream(plan, **options))
    assert all(pairs(batch) == list(zip(step.indices, step.seeds)) for step, batch in steps)
    resumed = xs.Stream(plan, seeded=True, **options)
    resumed.restore(steps[2][0].checkpoint())
    assert list(map(pairs, resumed)) == [pairs(batch) for _, batch in steps[3:]]
    assert len({step.rng().rand() for step, _ in steps}) == len(steps)


def test_another_plan_has_other_seeds():
    one, other = (xs.Stream(xs.Shuffled(9, 3, seed=seed)).step(0).seeds for seed in (0, 1))
    assert not set(one) & set(other)


def test_a_draw_and_a_step_pickle_with_their_seeds():
    step, batch = next(xs.Stream(example("shuffled"), seeded=True).steps())
    twin, twin_batch = pickle.loads(pickle.dumps((step, batch)))
    assert (pairs(twin_batch), twin.seeds, twin.rng().rand()) == (pairs(batch), step.seeds, step.rng().rand())
    with pytest.raises(ValueError, match="past the limit"):
        xs.Draw(0, 2**32)


def test_one_generator_for_a_merged_step_warns():
    with pytest.warns(UserWarning, match=r"loop over step\.parts"):
        xs.Stream(example("shuffled"), merge=2).step(0).rng()


@pytest.mark.parametrize("of", [lambda step: step, lambda step: pickle.loads(pickle.dumps(step)).parts[0]])
def test_a_generator_for_a_batch_that_is_cut_warns(of):
    with pytest.warns(xs.SamplerWarning, match="With split, each part of a batch gets the same generator"):
        cut = of(xs.Stream(xs.Shuffled(8, 4), world_size=2, split=2).step(0)).rng().rand()
    assert cut == xs.Stream(xs.Shuffled(8, 4)).step(0).rng().rand()
