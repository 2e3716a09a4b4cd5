"""A banned sample is never loaded again, and nothing else moves. `test_lives.py` has the random chains."""

import json

import numpy as np
import pytest

import xsampler as xs
from tests.catalog import PLANS, example, flat

PLAN = xs.Shuffled(40, 4)
LABELS = np.arange(60) % 5


def without(batches, banned):
    return [[index for index in batch if index not in banned] for batch in batches]


@pytest.mark.filterwarnings("ignore::xsampler.SamplerWarning")
@pytest.mark.parametrize("name", PLANS)
def test_every_plan_keeps_its_other_samples_and_explains_them(name):
    plan = example(name)
    banned, trained = plan.batch(0, 1)[:1] + plan.batch(0, 2)[-1:], []
    for rank in range(2):
        plain, stream = (xs.Stream(plan, rank=rank, world_size=2, seeded=True) for _ in range(2))
        stream.ban(banned)
        for (before, whole), (step, batch) in zip(list(plain.run(epochs=1)), list(stream.run(epochs=1))):
            kept = {(int(draw), draw.seed) for draw in whole[: before.num_real] if draw not in banned}
            real = {(int(draw), draw.seed) for draw in batch[: step.num_real]}
            assert batch and not set(batch) & set(banned) and kept <= real
            assert real == kept or len(batch) == len(whole)
            trained += [(step.update, rank, int(draw)) for draw in batch[: step.num_real]]
    explained = flat(stream.explain(update=update) for update in range(step.update + 1))
    assert [(e.update, e.rank, e.index) for e in explained] == sorted(trained, key=lambda one: one[:2])


def test_it_counts_from_the_next_step_and_is_saved():
    stream, seen, banned = xs.Stream(PLAN), [], [PLAN.batch(0, k)[0] for k in (1, 3, 9)]
    for step, batch in stream.run(epochs=1):
        seen.append(batch)
        if step.index == 1:
            stream.ban(set(banned))
    assert seen == [*list(PLAN.batches(0))[:2], *without(PLAN.batches(0), banned)[2:]]
    state, later = stream.checkpoint(), xs.Stream(PLAN)
    later.restore(json.loads(json.dumps(state)))
    assert {type(value) for value in state.values()} == {int, str} and later.banned == sorted(banned)
    assert [batch for _, batch in later.run(epochs=2)] == without(PLAN.batches(1), banned)


@pytest.mark.parametrize("last", [3, 9])
def test_the_checkpoint_of_the_last_step_has_the_ban(last):
    stream, later = xs.Stream(PLAN), xs.Stream(PLAN)
    for step, batch in stream.run(epochs=2):
        if step.index == last:
            stream.ban(batch[:1])
            stream.ban({batch[1]: "corrupt"}.keys())
            assert step.checkpoint() == stream.checkpoint() and step.indices == batch
            break
    stream.ban(batch[2:3])
    later.restore(step.checkpoint())
    assert later.banned == sorted(batch[:3]) and [entry.index for entry in later.explain(update=last)] == batch


def test_many_bans_in_a_long_epoch():
    for plan in (xs.Shuffled(20_001, 7), xs.Bucketed(1 + np.arange(20_001) % 9, max_tokens=64)):
        banned = {*range(0, 20_001, 300), *plan.batch(0, 900)[1:], plan.batch(0, len(plan) - 2)[0]}
        assert list(xs.Stream(plan, banned=banned)) == without(plan.batches(0), banned)


def test_a_sampler_keeps_its_bans_when_it_goes_back_to_a_state():
    stream = xs.Stream(PLAN, banned=PLAN.batch(0, 0)[:1] + PLAN.batch(0, 5)[:1])
    stream.restore(xs.Stream(PLAN).step(2).checkpoint())
    assert list(stream) == without(PLAN.batches(0), stream.banned)[3:] and len(stream.banned) == 2
    assert len(stream.explain(update=0)) == 4


@pytest.mark.parametrize(("tail", "size"), [("even", 1), ("pad_full", 4), ("drop", 4)])
def test_a_batch_that_would_be_empty_or_must_keep_its_size_gets_fillers(tail, size):
    stream = xs.Stream(xs.Sequential(12, 4), tail=tail, banned=[0, 1, 2, 3, 5])
    steps = [(batch, step.num_real, step.update_indices) for step, batch in stream.steps()]
    assert steps[:2] == [([4] * size, 0, []), ([4, 6, 7, 4][: max(3, size)], 3, [4, 6, 7])]


def test_the_parts_of_a_merged_batch_shrink():
    step = xs.Stream(xs.Sequential(12, 4), merge=3, banned=[1, 4, 5, 6, 7]).step(0)
    assert [step.indices[part.rows] for part in step.parts] == [[0, 2, 3], [8, 9, 10, 11]]


def test_another_open_pass_raises():
    stream = xs.Stream(PLAN)
    for pairs in (iter(stream), stream.steps()):
        next(pairs)
        stream.ban([len(stream.banned)])
        with pytest.raises(RuntimeError, match=r"ban.* was called"):
            next(pairs)


def test_a_ban_between_epochs_loses_no_epoch_and_keeps_the_past():
    stream, first = xs.Stream(PLAN), PLAN.batch(0, 0)[0]
    for epoch in stream.epochs(2):
        assert list(stream) == without(PLAN.batches(epoch), stream.banned)
        stream.ban([first])
    assert epoch == 1 and [entry.update for entry in stream.explain(sample=first)] == [0]


def test_a_pass_that_looks_for_bad_samples_is_not_the_training():
    stream = xs.Stream(PLAN)
    stream.ban([batch[0] for batch in stream][:3])
    steps = list(stream.run(epochs=1))
    assert [batch for _, batch in steps] == without(PLAN.batches(0), stream.banned)
    assert stream.explain(sample=stream.banned[0]) == []


@pytest.mark.parametrize(
    "wrap", [lambda plan: plan, lambda plan: xs.Interleaved([plan]), lambda plan: xs.Zipped([plan])]
)
def test_a_sample_of_the_same_class_takes_the_place(wrap):
    plan, banned = wrap(xs.PerClass(LABELS, 3, 4)), range(20)
    stream = xs.Stream(plan, banned=banned)
    for step, batch in list(stream.run(epochs=1)):
        whole = plan.batch(0, step.index)
        assert (LABELS[batch] == LABELS[whole]).all() and min(batch) >= 20
        assert all(new == old for new, old in zip(batch, whole) if old >= 20)
        assert [entry.index for entry in stream.explain(update=step.update)] == batch
    assert len(stream.explain(sample=59)) == flat(xs.Stream(plan, banned=banned)).count(59)
    with pytest.raises(ValueError, match="Every sample of the class 0"):
        stream.ban(range(0, 60, 5))
    assert stream.banned == list(banned)


def test_a_sample_of_the_same_child_takes_the_place():
    even = xs.Remapped(xs.Shuffled(10, 2), range(0, 20, 2), dataset_size=20)
    for batch in xs.Stream(xs.Zipped([even, xs.Shuffled(30, 3, seed=1)]), banned=[0, 2, 4, 25]):
        assert set(batch[:2]) <= set(range(6, 20, 2)) and len(batch) == 5 and min(batch[2:]) >= 20 and 25 not in batch


@pytest.mark.parametrize(
    "plan", [xs.Tiled(xs.Zipped([PLAN, xs.Shuffled(9, 2, seed=1)]), 1), xs.Zipped([xs.Packed([3] * 9, 8), PLAN])]
)
def test_where_no_sample_can_take_the_place_it_raises(plan):
    with pytest.raises(ValueError, match="Remapped"):
        xs.Stream(plan).ban([1])


@pytest.mark.parametrize("kind", [xs.Packed, xs.Chunked])
def test_the_rows_still_fit(kind):
    lengths = 1 + np.arange(200) * 7 % 16
    data = xs.Sliced([np.ones(length, dtype=np.int64) for length in lengths])
    for batch in xs.Stream(kind(lengths, 16, rows=3), banned=range(0, 200, 3)):
        samples = [data[draw] if kind is xs.Chunked else np.ones(lengths[draw], dtype=np.int64) for draw in batch]
        assert xs.pack(samples, 16, rows=3)["tokens"].sum() == sum(map(len, samples))


def test_it_keeps_its_index_under_a_plan_that_is_no_blend():
    stream = xs.Stream(PLAN, banned=[7])
    stream.set_plan(xs.Interleaved([xs.Sequential(5, 5), xs.Sequential(35, 5)]))
    assert stream.banned == [7] and 7 not in flat(stream)


def test_bad_indices_and_the_limit():
    stream = xs.Stream(xs.Shuffled(10**7, 4))
    for indices, words in [([10**7], "has 10000000 samples"), ([-1], "negative"), (range(10**7), "limit of 1,000,000")]:
        with pytest.raises(ValueError, match=words):
            stream.ban(indices)
    stream.ban([])
    assert stream.checkpoint() == xs.Stream(stream.plan).checkpoint()
    stream.ban(np.random.RandomState(0).randint(0, 10**7, 100_000))
    assert len(json.dumps(stream.checkpoint())) < 300_000
    assert next(iter(stream)) == without([stream.plan.batch(0, 0)], set(stream.banned))[0]
    stream = xs.Stream(stream.plan, banned=stream.plan.batch(0, 0)[1:])
    assert max(stream.banned) > 2**22 and next(iter(stream)) == stream.plan.batch(0, 0)[:1]
    with pytest.raises(ValueError, match="Every sample of epoch 0 is banned"):
        list(xs.Stream(PLAN, banned=range(40)))
