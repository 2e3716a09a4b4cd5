"""A source that has grown, or is cut in another way, goes on with what it has left."""

import collections
import json
import pickle

import numpy as np
import pytest

import xsampler as xs
from tests.catalog import flat

LENGTHS = np.random.RandomState(0).randint(1, 120, 600)
pytestmark = pytest.mark.filterwarnings("error")


def trained(plan, steps, **options):
    stream = xs.Stream(plan, **options)
    return flat(batch for _, batch in stream.run(steps=steps)), json.loads(json.dumps(stream.checkpoint()))


def restored(plan, state, **how):
    stream = xs.Stream(plan)
    stream.restore(state, **how)
    return stream


def tokens(draws):
    return [(int(draw), token) for draw in draws for token in range(draw.span.start, draw.span.stop)]


def test_a_child_that_has_grown_needs_adapt_and_repeats_nothing():
    old, new = (xs.Interleaved([xs.Shuffled(80, 8, seed=1), xs.Shuffled(n, 8)], proportions=[0, 1]) for n in (800, 808))
    before, state = trained(old, 50)
    for how in ({}, {"reblend": True}):
        with pytest.raises(ValueError, match="adapt=True"):
            restored(new, state, **how)
    after = flat(batch for _, batch in restored(new, state, adapt=True).run(steps=101))
    assert sorted(before + after) == list(range(80, 888))


def test_longer_rows_repeat_no_token_and_lose_only_a_tail():
    before, state = trained(xs.Chunked(LENGTHS, 128), LENGTHS.sum() // 256)
    plan = xs.Chunked(LENGTHS, 256)
    stream = restored(plan, state, adapt=True)
    again = restored(plan, stream.checkpoint())
    every = tokens(before + flat(stream))
    assert len(set(every)) == len(every) > LENGTHS.sum() - 256
    assert list(pickle.loads(pickle.dumps(stream))) == list(again) == list(stream)
    stream.set_epoch(1)
    assert list(stream) == list(plan.batches(1))


@pytest.mark.parametrize(
    "make",
    [lambda n: xs.Shuffled(n, 4), lambda n: xs.Packed(LENGTHS[:n], 128), lambda n: xs.Chunked(LENGTHS[:n], 128)],
)
def test_the_new_samples_are_spread_evenly(make):
    draws = np.array(flat(restored(make(600), trained(make(400), 30)[1], adapt=True)))
    shares = [np.mean(part >= 400) for part in np.array_split(draws, 3)]
    assert max(shares) - min(shares) < 0.15


def test_an_epoch_too_large_to_list_adapts():
    old, new = xs.Shuffled(10**17, 4), xs.Shuffled(2 * 10**17, 4)
    batch = next(iter(restored(new, xs.Stream(old).step(10**15).checkpoint(), adapt=True)))
    assert batch[::2] == old.batch(0, 10**15 + 1)[:2] and min(batch[1::2]) >= 10**17


def test_pieces_that_pack_worse_alone_still_fit_the_epoch():
    is_left = np.arange(600) % 2 == 0
    wide = xs.Packed(LENGTHS, 128, rows=8)
    wide._like = lambda lengths: xs.Packed(lengths, 128, rows=8 if len(lengths) == 600 else 1)
    count, take = wide._packed_anew(LENGTHS, is_left, len(wide), 0)
    assert count <= len(wide) and sorted(take(np.arange(count)).indices) == list(range(0, 600, 2))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (xs.Shuffled(40, 4), xs.Shuffled(39, 4), "dataset_size is 40"),
        (xs.Shuffled(40, 4), xs.Shuffled(44, 4, seed=1), "seed is 0"),
        (xs.Sequential(40, 4), xs.Sequential(44, 4), "needs Shuffled, Packed or Chunked"),
        (xs.Packed(LENGTHS, 128), xs.Packed(LENGTHS, 256), "max_tokens is 128"),
        (xs.Chunked(LENGTHS[1:], 128), xs.Chunked(LENGTHS, 128), "lengths is"),
        (*(xs.Interleaved([xs.Weighted([1] * n, 4)]) for n in (40, 44)), "takes only these changes"),
        (xs.Interleaved([xs.Shuffled(n, 4) for n in (40, 50)]), xs.Interleaved([xs.Shuffled(60, 4)]), "told apart"),
        (*(xs.Interleaved([xs.Shuffled(n, 4), xs.Shuffled(n + 20, 4)]) for n in (20, 40)), "told apart"),
    ],
)
def test_any_other_change_is_an_error(old, new, words):
    with pytest.raises(ValueError, match=words):
        restored(new, trained(old, 3)[1], adapt=True)


@pytest.mark.filterwarnings("ignore:After this resume")
@pytest.mark.parametrize("proportions", [[1, 3], [3, 1], [0, 1], [1, 0]])
def test_a_reblend_inside_a_run_keeps_the_keys_distinct(proportions):
    keys = np.arange(256) // 4
    children = [xs.Distinct(xs.Shuffled(256, 2, seed=seed), keys, align=8) for seed in range(2)]
    before, state = trained(xs.Interleaved(children, align=8), 20)
    plan = xs.Interleaved(children, proportions=proportions, align=8)
    stream = restored(plan, state, reblend=True)
    after = flat(batch for _, batch in stream.run(steps=22))
    after += flat(batch for _, batch in restored(plan, stream.checkpoint()).run(steps=400))
    assert all(
        len(set(run // 4)) == 16 == len(run) * len(set(run // 256)) for run in np.reshape(before + after, (-1, 16))
    )
    with pytest.raises(ValueError, match="Train 4 more batches"):
        restored(xs.Interleaved([children[before[-1] < 256]], align=8), state, reblend=True)


@pytest.mark.filterwarnings("ignore:After this resume")
def test_an_aligned_child_does_not_come_back_inside_a_run():
    child, other = xs.Distinct(xs.Shuffled(256, 2), np.arange(256) // 4, align=8), xs.Shuffled(256, 2, seed=1)
    alone, paused, both = (xs.Interleaved([child, other], proportions=p, align=8) for p in ([1, 0], [0, 1], [1, 1]))
    _, state = trained(alone, 20)
    removed, kept = (restored(plan, state, reblend=True) for plan in (xs.Interleaved([other], align=8), paused))
    for stream in (removed, kept):
        collections.deque(stream.run(steps=32))
    with pytest.raises(ValueError, match="keep the child with the proportion 0"):
        restored(both, removed.checkpoint(), reblend=True)
    runs = np.reshape(flat(restored(both, kept.checkpoint(), reblend=True)), (-1, 16))
    assert all(len(set(run // 4)) == 16 for run in runs if run[0] < 256)


def test_a_child_that_has_grown_while_it_was_away_repeats_nothing():
    other, old, new = xs.Shuffled(80, 8, seed=1), xs.Shuffled(800, 8), xs.Shuffled(808, 8)
    both, grown = (xs.Interleaved([other, child], proportions=[0, 1]) for child in (old, new))
    before, state = trained(both, 5)
    for how in ({"reblend": True}, {}):
        state = restored(xs.Interleaved([other]), state, **how).checkpoint()
    with pytest.raises(ValueError, match="first reblend with that child as it was"):
        restored(grown, state, adapt=True)
    stream = restored(grown, restored(both, state, reblend=True).checkpoint(), adapt=True)
    assert sorted(before + flat(batch for _, batch in stream.run(steps=101))) == list(range(80, 888))


def test_a_child_that_cannot_adapt_is_not_told_to():
    def blend(**inner):
        return xs.Interleaved([xs.Interleaved([xs.Shuffled(80, 8)], **inner), xs.Shuffled(80, 8, seed=1)])

    _, state = trained(blend(), 5)
    with pytest.raises(ValueError, match=r"as it was\. To go on with this plan from the next epoch"):
        restored(blend(num_batches=7), state)
    with pytest.raises(ValueError, match="takes only these changes"):  # That seed does not make its source new.
        restored(blend(seed=1), state, reblend=True)


def test_explain_names_the_first_known_batch():
    stream = xs.Stream(xs.Shuffled(80, 4))
    collections.deque(stream.run(epochs=1))
    stream.set_plan(xs.Shuffled(88, 4))
    with pytest.raises(ValueError, match="before batch 0 of epoch 1"):
        stream.explain(update=3)


@pytest.mark.parametrize("measures", [False, True])
def test_set_plan_reblends(measures):
    children = [xs.Shuffled(4000, 8, seed=seed) for seed in range(2)]
    stream = xs.Stream(xs.Interleaved(children, proportions=[3, 1], num_batches=100))
    seen = flat(batch for _, batch in stream.run(epochs=1))
    if measures:
        stream.set_epoch(1)
        list(stream.steps())
    stream.set_plan(xs.Interleaved(children, proportions=[1, 3], num_batches=100))
    again = restored(stream.plan, stream.checkpoint())
    seen += flat(batch for _, batch in stream.run(epochs=2))
    assert flat(batch for _, batch in again.run(epochs=2)) == seen[800:]
    assert [index for index in seen if index < 4000] == flat(children[0].batches(0))[:800]
    assert len(seen) == len(set(seen)) == 1600
    assert [entry.index for update in range(200) for entry in stream.explain(update=update)] == seen


def test_set_plan_starts_a_mix_anew_only_with_other_seeds():
    stream = xs.Stream(xs.Mixture([4000] * 2, 8, proportions=[3, 1], num_batches=100))
    collections.deque(stream.run(epochs=1))
    with pytest.raises(ValueError, match="other seeds"):
        stream.set_plan(xs.Mixture([4000] * 2, 8, proportions=[1, 3], num_batches=100))
    with pytest.warns(xs.SamplerWarning):
        stream.set_plan(xs.Mixture([4000] * 2, 8, proportions=[1, 3], num_batches=100, seed=1))


def test_set_plan_to_one_child_alone_must_not_repeat_its_batches():
    children = [xs.Shuffled(40, 4), xs.Shuffled(40, 4, seed=1)]
    stream = xs.Stream(xs.Interleaved(children, proportions=[3, 1], num_batches=16))
    list(stream.run(epochs=1))
    with pytest.raises(ValueError, match="give the other children the proportion 0"):
        stream.set_plan(children[0])
    stream.set_plan(xs.Interleaved(children, proportions=[1, 0], num_batches=8))
    assert [batch for _, batch in stream.run(epochs=2)] == list(children[0].batches(1))[2:]
