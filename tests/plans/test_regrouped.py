import collections

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import xsampler as xs
from tests.catalog import LABELS, flat
from tests.fielded import Tagged, has_its_tags

KEYS = st.lists(st.integers(0, 4), min_size=1, max_size=80)


@given(KEYS, st.integers(1, 5), st.integers(1, 3), st.booleans(), st.integers(0, 5))
def test_runs_are_full_and_pure_and_only_repeat_what_was_drawn(keys, size, align, weighted, epoch):
    inner = xs.Weighted([(row + 1) % 3 for row in range(len(keys))], size) if weighted else xs.Shuffled(keys, size)
    plan = xs.Regrouped(inner, keys, align=align)
    batches = list(plan.batches(epoch))
    assert set(map(len, batches)) == {size} and len(batches) % align == 0
    assert all(len({keys[i] for i in flat(batches[k : k + align])}) == 1 for k in range(0, len(plan), align))
    before, after = collections.Counter(flat(inner.batches(epoch))), collections.Counter(flat(batches))
    assert not before - after and set(after) == set(before)
    assert sum((after - before).values()) < len(set(keys)) * size * align
    if not weighted:
        added = collections.Counter(keys[index] for index in (after - before).elements())
        assert all(count < size * align for count in added.values())


def test_a_key_gets_at_most_one_run_beyond_its_top_up():
    keys = np.arange(900) % 7
    inner = xs.Weighted(np.ones(900), 8)
    for epoch in range(30):
        before, after = (np.bincount(keys[flat(p.batches(epoch))]) for p in (inner, xs.Regrouped(inner, keys)))
        assert set((after // 8 - -(-before // 8)).tolist()) <= {0, 1}


def test_the_inner_order_is_roughly_kept():
    batches = list(xs.Regrouped(xs.Sequential(1000, 4), np.arange(1000) % 2).batches(0))
    assert all(abs(batch[0] - 4 * k) <= 8 for k, batch in enumerate(batches))


def test_fields_follow_their_samples():
    inner = Tagged(xs.Shuffled(LABELS, 4))
    for plan in (xs.Regrouped(inner, LABELS), xs.Distinct(inner, np.arange(74) % 9)):
        assert all(map(has_its_tags, flat(plan.batches(1))))


@pytest.mark.filterwarnings("ignore:With .* keys, topping up")
@pytest.mark.parametrize("kind", [xs.Regrouped, xs.Distinct])
@pytest.mark.parametrize(
    ("inner", "message"),
    [
        (xs.SingleClass(LABELS, 4), '"one key"'),
        (xs.Packed([1] * 74, 4), '"rows that fit"'),
        (xs.FromSampler([[0], [1, 73]]), "one batch size"),
        (xs.Shuffled(75, 4), "keys has 74 entries"),
    ],
)
def test_plans_that_cannot_be_regrouped(kind, inner, message):
    with pytest.raises(ValueError, match=message):
        kind(inner, range(74))


def test_keys_that_multiply_the_epoch_get_a_warning():
    with pytest.warns(xs.SamplerWarning, match="32 times as long"):
        xs.Regrouped(xs.Shuffled(100, 4), range(100), align=8)
