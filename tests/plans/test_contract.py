"""What every plan promises."""

import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import example as always_try
from hypothesis import given, settings
from hypothesis import strategies as st

import xsampler as xs
from tests.catalog import ANY_LAYOUT, ENDING, LABELS, PLANS, example, labels_of
from xsampler.config import plan_classes
from xsampler.testing import check_plan

every_plan = pytest.mark.parametrize("name", PLANS)


@ANY_LAYOUT
@every_plan
@settings(max_examples=5)
@given(
    st.lists(st.integers(1, 14), min_size=1, max_size=12),
    st.integers(1, 9),
    st.integers(0, 2**64 - 1),
    st.sampled_from([3, 2, 8, 1]),
)
@always_try([1], 1, 0, 2)  # one sample
@always_try([2, 1], 2, 0, 8)  # fewer samples than ranks
@always_try([5, 2], 3, 0, 1)  # one rank
@always_try([9, 9, 1], 4, 0, 3)  # a class of one
@always_try([3] * 20, 2, 0, 8)  # more classes than slots
def test_the_contract_holds(name, counts, batch_size, seed, world_size):
    try:
        plan = PLANS[name](labels_of(counts), batch_size, seed)
    except ValueError as error:
        assert "cannot alternate" in str(error) or "leaves no batch" in str(error)
    else:
        check_plan(plan, world_sizes=[world_size])


def test_the_catalog_has_every_public_plan():
    assert {type(example(name)) for name in PLANS} == set(plan_classes().values()) - ENDING


@every_plan
def test_batches_are_fresh_lists_of_python_ints(name):
    plan = example(name)
    first = plan.batch(0, 0)
    kind = xs.Draw if plan.traits.fields else int
    assert type(first) is list and {type(index) for batch in plan.batches(0) for index in batch} == {kind}
    first.clear()
    assert plan.batch(0, 0) == next(plan.batches(0)) != []


@every_plan
def test_a_used_plan_pickles(name):
    plan = example(name)
    batches = list(plan.batches(2))
    assert list(pickle.loads(pickle.dumps(plan)).batches(2)) == batches


@every_plan
def test_the_fingerprint_changes_whenever_the_batches_do(name):
    plans = [
        PLANS[name](*arguments) for arguments in ((LABELS, 4, 3), (LABELS, 4, 4), (LABELS, 6, 3), (LABELS[::-1], 4, 3))
    ]
    assert plans[0].fingerprint == example(name).fingerprint
    for other in plans[1:]:
        assert (other.fingerprint == plans[0].fingerprint) == (list(other.batches(1)) == list(plans[0].batches(1)))


@every_plan
def test_threads_on_different_epochs_do_not_disturb_each_other(name):
    plan, epochs = example(name), [0, 1, 2, 2**40] * 4
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda e: list(plan.batches(e)), epochs)) == [list(plan.batches(e)) for e in epochs]


@every_plan
def test_global_generators_are_left_alone(name):
    before = random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]
    list(example(name).batches(0))
    assert before == (random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2])


@pytest.mark.parametrize(
    "make", [lambda a: xs.Balanced(a, 2), lambda a: xs.Weighted(a, 2), lambda a: xs.FromSampler(a, 2)]
)
def test_a_plan_keeps_nothing_of_an_array_that_may_change(make):
    array = np.array([1, 2, 1, 2, 3, 3])
    plan, twin = make(array), make(array.copy())
    array[:] = 1
    assert list(plan.batches(1)) == list(twin.batches(1))


def test_a_subclass_has_its_parents_fingerprint():
    assert type("Renamed", (xs.Shuffled,), {})(9, 2).fingerprint == xs.Shuffled(9, 2).fingerprint
