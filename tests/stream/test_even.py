"""`tail="even"`, against what one rank gets and against `tail="pad"`."""

import itertools
import pickle

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import xsampler as xs
from tests.catalog import flat, streams

LABELS = np.arange(60) % 3
LENGTHS = 1 + np.arange(60) * 7 % 19


def real_of(batch):
    return [draw for draw in batch if not draw.filler]


def with_seeds(draws):
    return [(int(draw), draw.seed) for draw in draws]


def steps_of(plan, world_size, state=None, tail="even", **options):
    """For each step of an epoch, each rank's `(step, batch)`."""
    ranks = streams(plan, world_size, tail=tail, seeded=True, **options)
    for stream in ranks if state else ():
        stream.restore(state)
    return list(zip(*(list(stream.steps()) for stream in ranks)))


def dealt_one_by_one(draws, slots):
    """The sizes that dealing cards gives, filled in order."""
    sizes = [len(draws[slot::slots]) for slot in range(slots)]
    rest = iter(draws)
    return [list(itertools.islice(rest, size)) for size in sizes]


def test_a_loop_that_ignores_num_real_counts_each_sample_once():
    ranks = streams(xs.Sequential(2100, 256), 8, tail="even")
    assert sorted(flat(flat(ranks))) == list(range(2100))
    assert [len(list(stream)[-1]) for stream in ranks] == [7, 7, 7, 7, 6, 6, 6, 6]
    assert not ranks[0].share().has_fillers


def test_only_a_slot_that_would_still_be_empty_gets_a_filler_of_one_sample():
    last = steps_of(xs.Sequential(18, 4), 4)[-1]
    assert [(batch, step.num_real) for step, batch in last] == [([16], 1), ([17], 1), ([17], 0), ([17], 0)]


@settings(max_examples=300, deadline=None)
@given(*(st.integers(1, top) for top in (70, 7, 5, 3, 3, 2)))
def test_the_last_step_is_dealt_like_cards(n, size, world_size, merge, split, echo):
    assume(split <= size and world_size > 1)
    plan, options = xs.Shuffled(n, size), {"merge": merge, "split": split, "echo": echo}
    even, padded = steps_of(plan, world_size, **options), steps_of(plan, world_size, tail="pad", **options)
    assert len(even) == len(padded)
    for ours, theirs in zip(even, padded):
        expected = [with_seeds(batch) for _, batch in theirs]
        draws = with_seeds(flat(real_of(batch) for _, batch in theirs))
        if any(draw.filler for _, batch in theirs for draw in batch):
            expected = [slot or draws[-1:] for slot in dealt_one_by_one(draws, world_size * merge)]
            parts = [with_seeds(batch[part.rows]) for step, batch in ours for part in step.parts]
            assert parts == expected
            expected = [flat(expected[rank * merge : (rank + 1) * merge]) for rank in range(world_size)]
        assert [with_seeds(batch) for _, batch in ours] == expected
        assert with_seeds(flat(batch[: step.num_real] for step, batch in ours)) == draws
        for (step, batch), (other, _) in zip(ours, theirs):
            assert [draw.filler for draw in batch] == [place >= step.num_real for place in range(len(batch))]
            assert with_seeds(batch) == list(zip(step.indices, step.seeds))
            assert (step.update_indices, step.checkpoint()) == (other.update_indices, other.checkpoint())

    share = xs.Stream(plan, world_size=world_size, tail="even", **options).share()
    batches = [batch for ranks in even for _, batch in ranks]
    assert share.has_fillers == any(draw.filler for draw in flat(batches))
    assert share.ranks_with_samples(len(even) - 1) == sum(step.num_real > 0 for step, _ in even[-1])
    if size % split == 0:
        assert share.has_short_batch >= any(len(batch) < size // split * merge for batch in batches)
        assert max(map(len, batches)) <= size // split * merge


@pytest.mark.parametrize("options", [{}, {"merge": 3}, {"split": 2}])
def test_on_one_rank_nothing_changes(options):
    runs = [steps_of(xs.Shuffled(22, 4), 1, tail=tail, **options) for tail in ("even", "pad")]
    even, padded = ([(with_seeds(batch), step.parts) for ((step, batch),) in run] for run in runs)
    assert even == padded


@pytest.mark.filterwarnings("ignore:A step takes")
@settings(max_examples=100, deadline=None)
@given(st.integers(1, 90), st.integers(1, 5), st.sampled_from([1, 2, 4, 8]))
def test_merge_gives_the_same_pieces_and_never_joins_two_keys(n, size, align):
    keys = np.arange(n) % 3
    plan = xs.Grouped(keys, size, align=align, remainder="fill")
    merge = min(align, 4)

    def pieces(world_size, merge):
        run = steps_of(plan, world_size, merge=merge)
        assert all(len(set(keys[batch])) == 1 for ranks in run[-1:] for _, batch in ranks)
        return [(with_seeds(batch[part.rows]), part.seed) for step, batch in flat(run) for part in step.parts]

    assert pieces(8, 1) == pieces(8 // merge, merge)


@pytest.mark.parametrize("world_size", range(2, 24))
def test_a_token_budget_holds_and_the_largest_piece_is_as_small_as_it_can_be(world_size):
    plan = xs.Bucketed(LENGTHS, max_tokens=60)
    whole = list(plan.batches(0))[(len(plan) - 1) // world_size * world_size :]
    pieces = [real_of(batch) for _, batch in steps_of(plan, world_size)[-1]]
    assert flat(pieces) == flat(whole)
    assert all(any(set(piece) <= set(batch) for batch in whole) for piece in pieces)
    assert sum(map(bool, pieces)) == min(world_size, len(flat(whole)))
    least = next(most for most in itertools.count(1) if sum(-(-len(one) // most) for one in whole) <= world_size)
    assert max(map(len, pieces)) == least


def test_a_batch_keeps_one_scale():
    plan = xs.MultiScale(xs.Shuffled(44, 4), [32, 48, 64])
    run = steps_of(plan, 4)
    assert all(len({draw.scale for draw in batch}) == 1 for _, batch in flat(run))
    assert sorted(flat(batch for _, batch in flat(run))) == list(range(44))


@pytest.mark.parametrize(
    "plan",
    [
        xs.Balanced(LABELS, 6),
        xs.PerClass(LABELS, 2, 2),
        xs.Packed(LENGTHS, 32),
        xs.Zipped([xs.Shuffled(20, 2), xs.Shuffled(30, 3, seed=1)]),
        xs.Tiled(xs.Shuffled(20, 2), 2),
        xs.SingleClass(LABELS, 4),
    ],
    ids=lambda plan: type(plan).__name__,
)
def test_batches_that_must_stay_whole_get_whole_fillers(plan):
    world_size = next(size for size in range(3, 9) if len(plan) % size)
    runs = [flat(steps_of(plan, world_size, tail=tail)) for tail in ("even", "pad")]
    even, padded = ([(with_seeds(batch), step.num_real) for step, batch in run] for run in runs)
    assert even == padded and even[-1][1] == 0


@pytest.mark.filterwarnings("ignore:The state was saved")
@settings(max_examples=200, deadline=None)
@given(st.booleans(), *(st.integers(1, top) for top in (4, 4, 6, 4)), st.data())
def test_a_resume_on_other_ranks_gives_the_rest_with_the_same_seeds(varies, before, split, after, new_split, data):
    plan = xs.Bucketed(LENGTHS[:30], max_tokens=40) if varies else xs.Shuffled(37, 5)
    first = steps_of(plan, before, split=split)
    done = data.draw(st.integers(1, len(first)))
    rest = steps_of(plan, after, first[done - 1][0][0].checkpoint(), split=new_split)
    trained = flat(batch[: step.num_real] for step, batch in flat(first[:done] + rest))
    assert with_seeds(trained) == with_seeds(flat(xs.Stream(plan, seeded=True)))


def test_an_update_holds_the_same_samples_on_any_ranks():
    plan = xs.Shuffled(45, 2)
    for world_size in (1, 2, 4, 8):
        updates = {}
        for step, batch in flat(steps_of(plan, world_size, batches_per_update=8)):
            updates.setdefault(step.update, (step.update_indices, []))[1].extend(real_of(batch))
        assert all(told == given for told, given in updates.values())
        assert [len(told) for told, _ in updates.values()] == [16, 16, 13]


@pytest.mark.parametrize("tail", ["even", "drop", "uneven"])
def test_ends_epoch_marks_each_ranks_last_step(tail):
    for stream in streams(xs.Shuffled(20, 2), 3, tail=tail, echo=2):
        steps = [step for step, _ in stream.run(epochs=2)]
        expected = ([False] * (len(stream) - 1) + [True]) * 2
        assert [step.ends_epoch for step in steps] == expected
        assert [pickle.loads(pickle.dumps(step)).ends_epoch for step in steps] == expected
