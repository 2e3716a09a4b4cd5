import json

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import xsampler as xs
from tests.catalog import ANY_LAYOUT, LABELS, PLANS, example, flat, streams

pytestmark = pytest.mark.filterwarnings("ignore:The state was saved|merge=|split=|tail=")


def pairs(batch):
    return [(int(draw), draw.seed) for draw in batch]


def test_each_batch_becomes_nearly_equal_parts():
    assert list(xs.Stream(xs.Sequential(12, 10), split=4)) == [[0, 1, 2], [3, 4, 5], [6, 7], [8, 9], [10], [11]]


@pytest.mark.parametrize("name", ["shuffled", "balanced", "single-class", "tiled"])
@pytest.mark.parametrize("tail", ["pad", "drop", "uneven"])
def test_twice_the_ranks_see_the_same_global_batches_and_seeds(name, tail):
    def global_batches(world_size, split):
        ranks = [list(rank) for rank in streams(example(name), world_size, split=split, tail=tail, seeded=True)]
        return [pairs(flat(flat(rank[step : step + 1] for rank in ranks))) for step in range(len(ranks[0]))]

    assert global_batches(8, 2) == global_batches(4, 1)
    if name != "single-class":
        assert flat(global_batches(4, 2))[:64] == flat(global_batches(4, 1))[:64]


legs = st.tuples(st.integers(1, 5), st.integers(1, 3), st.integers(1, 4), st.integers(1, 4))


@ANY_LAYOUT
@settings(max_examples=300)
@given(st.sampled_from(list(PLANS)), st.sampled_from(["pad", "pad_full"]), st.lists(legs, min_size=1, max_size=5))
def test_checkpoints_move_between_any_split_merge_and_world_size(name, tail, legs):
    plan, state, real = example(name), None, []
    assume(not any(one.fatal for one in plan.traits.objections))
    assume(not plan.traits.deals and (plan.batch_size or tail == "pad"))
    for world_size, merge, split, steps in [*legs, (2, 1, 1, 999)]:
        split = 2 if tail == "pad_full" and split == 3 else split
        merge = merge if plan.batch_size or split == 1 else 1
        ranks = streams(plan, world_size, merge=merge, split=split, tail=tail, seeded=True)
        for stream in ranks if state else ():
            stream.restore(state)
        rows = list(zip(*(stream.steps() for stream in ranks)))[:steps]
        real += pairs(flat(batch[: step.num_real] for row in rows for step, batch in row))
        sizes = {len(batch) for row in rows for _, batch in row}
        assert 0 not in sizes and (tail == "pad" or sizes <= {plan.batch_size * merge // split})
        state = json.loads(json.dumps(rows[-1][0][0].checkpoint())) if rows else state
    assert real == pairs(flat(xs.Stream(plan, seeded=True)))


@pytest.mark.parametrize("name", ["shuffled", "from-batch-sampler"])
def test_a_resume_from_any_step_is_the_rest_of_the_unbroken_run(name):
    def run(state=None):
        stream = xs.Stream(example(name), rank=1, world_size=2, split=3, echo=2)
        if state:
            stream.restore(state)
        return [(step.global_index, step.num_real, batch, step.checkpoint()) for step, batch in stream.run(epochs=2)]

    unbroken = run()
    assert all(run(step[3]) == unbroken[done:] for done, step in list(enumerate(unbroken, 1))[:30])


def test_single_class_still_alternates_or_is_refused():
    for rank in streams(example("single-class"), 6, split=2):
        classes = [LABELS[batch[0]] for batch in rank]
        assert all(one != other for one, other in zip(classes, classes[1:]))
    with pytest.raises(ValueError, match="split that divides the world size"):
        xs.Stream(example("single-class"), world_size=3, split=2)


def test_format_1_is_still_written_without_split():
    assert [xs.Stream(example("shuffled"), split=k).step(0).checkpoint()["format"] for k in (1, 2)] == [1, 2]


def test_results_come_back_in_order():
    ranks = streams(xs.Sequential(23, 4), 3, split=2)
    assert xs.in_dataset_order(ranks[0].plan, [flat(rank) for rank in ranks], split=2).tolist() == list(range(23))
