"""Bucketed and Packed with weights: the right proportions, within the budget, with copies apart."""

import numpy as np
import pytest

import xsampler as xs
from tests.catalog import flat

CLIPS = [12_000, 4000, 915, 85]
LANGUAGES = np.repeat(np.arange(4), CLIPS)
WEIGHTS = (np.array([0.5, 0.25, 0.15, 0.1]) / CLIPS)[LANGUAGES]
MAKERS = {
    "budget": lambda lengths, **how: xs.Bucketed(lengths, max_tokens=120, **how),
    "batch size": lambda lengths, **how: xs.Bucketed(lengths, batch_size=5, **how),
    "rows": lambda lengths, **how: xs.Packed(lengths, 120, **how),
}
every_maker = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)


def beside_a_copy(batches):
    counts = np.concatenate([np.unique(batch, return_counts=True)[1] for batch in batches])
    return counts[counts > 1].sum() / counts.sum()


def copies_in(plan, epoch):
    return np.bincount(flat(plan.batches(epoch)), minlength=plan.dataset_size)


@pytest.mark.parametrize("name", MAKERS)
@pytest.mark.parametrize("seed", range(25))
def test_each_sample_comes_its_share_rounded_and_every_batch_fits(name, seed):
    rng = np.random.RandomState(seed)
    size, draws = rng.randint(1, 300), rng.randint(1, 1500)
    lengths, weights = rng.randint(1, rng.choice([4, 40, 121]), size), rng.pareto(1.5, size) * (rng.rand(size) < 0.8)
    weights[rng.randint(size)] = 1
    plan = MAKERS[name](lengths, weights=weights, num_samples=draws, align=seed % 3 + 1, seed=seed)
    for epoch in (0, 1):
        copies = copies_in(plan, epoch)
        assert copies.sum() == draws and (abs(copies - draws * weights / weights.sum()) < 1).all()
        assert not copies[weights == 0].any() and (plan.traits.repeats or copies.max() == 1)
        own = [lengths[batch] for batch in plan.batches(epoch)]
        assert name == "batch size" or max(one.sum() if name == "rows" else len(one) * one.max() for one in own) <= 120


@every_maker
def test_over_epochs_a_sample_with_a_small_share_gets_it(make):
    lengths, weights = [119, 3, 3, 50, 51, 7, 1], np.array([0.05, 1, 0.3, 2.5, 0.1, 1, 0.05])
    plan = make(lengths, weights=weights, num_samples=5)
    assert np.mean([copies_in(plan, epoch) for epoch in range(600)], axis=0) == pytest.approx(weights, abs=0.05)


@every_maker
@pytest.mark.parametrize("weight", [0.1, 5e-324, 1e308])
def test_equal_weights_give_every_sample_once(make, weight):
    plan = make(1 + np.arange(999) % 97, weights=[weight] * 999)
    assert not plan.traits.repeats and (copies_in(plan, 3) == 1).all()


@every_maker
def test_copies_do_not_make_equal_batches(make):
    lengths = np.random.RandomState(0).randint(10, 30, 2000)
    batches = list(make(lengths, weights=np.ones(2000), num_samples=8000).batches(0))
    assert len(set(map(frozenset, batches))) > 0.98 * len(batches) and beside_a_copy(batches) == 0


def test_speech_has_little_padding_several_languages_and_few_copies_in_a_batch():
    seconds = np.random.RandomState(0).lognormal(np.log(6), 0.5, len(WEIGHTS)).clip(1, 30)
    batches = list(xs.Bucketed(seconds, max_tokens=200, weights=WEIGHTS).batches(0))
    padded = [len(batch) * seconds[batch].max() for batch in batches]
    assert max(padded) <= 200 and seconds[flat(batches)].sum() > 0.96 * sum(padded)
    assert np.mean([len(set(LANGUAGES[batch])) for batch in batches]) > 3 and beside_a_copy(batches) < 0.03


@pytest.mark.parametrize(("max_tokens", "rows"), [(512, 1), (2048, 4), (32_768, 1)])
def test_rows_are_full_and_copies_are_apart(max_tokens, rows):
    lengths = np.ceil(np.random.RandomState(0).lognormal(5.3, 0.9, len(WEIGHTS))).clip(max=max_tokens).astype(int)
    batches = list(xs.Packed(lengths, max_tokens, rows=rows, weights=WEIGHTS).batches(0))
    assert lengths[flat(batches)].sum() > 0.97 * len(batches) * rows * max_tokens and beside_a_copy(batches) < 0.01
    for batch in batches[::7]:
        xs.pack([np.ones(lengths[index], int) for index in batch], max_tokens, rows=rows)


@pytest.mark.parametrize(
    ("too_long", "num_samples", "tokens"),
    [("split", 4, [3, 40, 5]), ("truncate", 4, [3, 16, 5]), ("drop", 4, [6, 0, 10]), ("drop", None, [3, 0, 5])],
)
def test_a_sample_that_is_too_long_keeps_its_weight(too_long, num_samples, tokens):
    lengths = [3, 20, 5]
    plan, found = xs.Packed(lengths, 8, too_long=too_long, weights=[1, 2, 1], num_samples=num_samples), [0, 0, 0]
    for draw in flat(plan.batches(0)):
        found[draw] += len(xs.Sliced([range(length) for length in lengths])[draw])
    assert found == tokens


@every_maker
@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"weights": [1, 2]}, "weights has 2 entries, but lengths has 3"),
        ({"weights": [0, 0, 0]}, "all 0"),
        ({"weights": [1, -1, 1]}, "cannot be negative"),
        ({"weights": [1, 1, 1], "num_samples": 0}, "at least 1"),
        ({"weights": [1, 1, 1], "num_samples": 2**40}, "past the limit"),
        ({"num_samples": 5}, "Pass weights too"),
    ],
)
def test_bad_weights_are_refused(make, how, message):
    with pytest.raises(ValueError, match=message):
        make([1, 2, 3], **how)


def test_weights_on_dropped_samples_alone_are_refused():
    with pytest.raises(ValueError, match="Every sample with a weight is longer"):
        xs.Packed([3, 20], 8, too_long="drop", weights=[0, 1])


@pytest.mark.parametrize(("before", "after"), [(True, True), (False, True), (True, False)])
def test_weighted_draws_cannot_adapt_and_the_advice_works(before, after):
    old, new = (
        xs.Stream(xs.Packed([3, 4] * count, 8, weights=[1, 2] * count if weighted else None))
        for count, weighted in ((20, before), (30, after))
    )
    state = old.step(3).checkpoint()
    with pytest.raises(ValueError, match="and no weights"):
        new.restore(state, adapt=True)
    with pytest.raises(ValueError, match="strict=False") as caught:
        new.restore(state)
    assert "adapt" not in str(caught.value)
    with pytest.warns(xs.SamplerWarning):
        new.restore(state, strict=False)
    assert new.epoch == 1


def test_a_config_must_say_whether_weights_are_meant():
    config, data = {"type": "Packed", "max_tokens": 8}, {"lengths": [3, 4], "weights": [1, 2]}
    with pytest.raises(ValueError, match="'weights: weights' to that plan, or 'weights: null'"):
        xs.from_config(config, **data)
    for value, weights in (("weights", [1, 2]), (None, None)):
        built = xs.from_config({**config, "weights": value}, **data)
        assert built.fingerprint == xs.Packed([3, 4], 8, weights=weights).fingerprint
    blend = xs.from_config({"type": "Interleaved", "plans": [config, {"type": "Weighted", "batch_size": 1}]}, **data)
    assert blend.traits.children[0].fingerprint == xs.Packed([3, 4], 8).fingerprint
