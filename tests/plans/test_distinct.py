import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import xsampler as xs
from tests.catalog import flat, streams
from xsampler.testing import check_plan


def check(plan, keys, epoch=0):
    batches, align = list(plan.batches(epoch)), plan.traits.align
    assert sorted(flat(batches)) == sorted(flat(plan.plan.batches(epoch)))
    assert list(map(len, batches)) == list(map(len, plan.plan.batches(epoch)))
    for start in range(0, len(plan), align):
        held = [key for index in flat(batches[start : start + align]) for key in set(keys[index])]
        assert len(held) == len(set(held))


@given(st.lists(st.integers(1, 6), min_size=1, max_size=12), st.integers(1, 6), st.integers(1, 2), st.integers(0, 99))
def test_single_keys_are_kept_apart_whenever_that_is_possible(counts, size, align, seed):
    keys = np.repeat(np.arange(len(counts)), counts)
    runs = -(-len(keys) // (size * align))
    inner = xs.Shuffled(keys, size, seed=seed)
    if max(counts) <= runs and counts.count(runs) <= len(keys) - (runs - 1) * size * align:
        check(xs.Distinct(inner, keys, align=align), keys[:, None])
    else:
        with pytest.raises(ValueError, match=r"[Tt]he key \d+"):
            xs.Distinct(inner, keys, align=align)


@pytest.mark.parametrize(
    ("keys", "size"),
    [
        ([[k % 64] for k in range(6400)], 64),  # Every batch needs every key.
        ([[k % 100] for k in range(5000)], 64),
        ([("yes" if k < 50 else k, -k - 1) for k in range(1600)], 32),  # one key in every batch
        ([(a, -b - 1) for a in range(20) for b in range(20)], 16),
        ([(k // 5, -(k * k % 1009) - 1, f"t{k % 700}") for k in range(3001)], 50),
        ([("same", "same"), ("a", "b"), (), ("same",)], 2),
    ],
)
def test_hard_cases(keys, size):
    for inner in (xs.Shuffled(keys, size), xs.Sequential(keys, size)):
        check(xs.Distinct(inner, keys), keys, epoch=1)


def test_copies_of_a_weighted_sample_are_kept_apart():
    check(xs.Distinct(xs.Weighted([9] * 20 + [1] * 980, 8), range(1000), align=2), np.arange(1000)[:, None], epoch=2)


def test_few_samples_move():
    keys = np.arange(10_000) // 2
    plan = xs.Distinct(xs.Shuffled(keys, 50), keys)
    assert 0 < np.count_nonzero(np.array(flat(plan.batches(0))) != flat(plan.plan.batches(0))) < 300


@pytest.mark.parametrize("n", range(120, 136))
@pytest.mark.parametrize("world_size", [2, 4])
def test_fillers_repeat_no_key_of_their_step(n, world_size):
    keys = np.arange(n) % 20
    for step in zip(*streams(xs.Distinct(xs.Shuffled(n, 4), keys, align=4), world_size)):
        assert len(set(keys[flat(step)])) == len(flat(step))


@pytest.mark.filterwarnings("error")
def test_a_filler_that_must_repeat_a_key_is_not_real():
    plan = xs.Distinct(xs.Sequential(3, 1), ["a", "b", ("a", "b")], align=2)
    assert [stream.step(1).num_real for stream in streams(plan, 2)] == [1, 0]
    assert [list(stream) for stream in streams(plan, 2, tail="drop")] in ([[[0]], [[1]]], [[[1]], [[0]]])


def test_the_error_names_the_key():
    with pytest.raises(ValueError, match=r"'hello' is drawn 3 times.* only 2 aligned block"):
        xs.Distinct(xs.Shuffled(4, 2), [("hello", 1), (2, "hello"), ("hello", 3), (4, 5)])
    with pytest.raises(ValueError, match=r"no order.* key '[abc]'"):
        xs.Distinct(xs.Shuffled(4, 2), [("a", "b"), ("b", "c"), ("c", "a"), ("d",)])


@pytest.mark.parametrize("bad", [None, float("nan"), [[1, 2]], [object()], {"a": 1}])
def test_values_that_cannot_be_compared_are_refused(bad):
    with pytest.raises(TypeError, match="cannot be a key"):
        xs.Distinct(xs.Shuffled(2, 1), ["a", bad])


def test_sets_of_text_give_one_plan_in_every_process():
    code = "import xsampler as x; print(x.Distinct(x.Shuffled(3, 1), [set('abc'), set('cde'), {'a'}]).fingerprint)"
    run = [sys.executable, "-c", code]
    seeds = [{**os.environ, "PYTHONHASHSEED": seed} for seed in "123"]
    assert len({subprocess.run(run, env=env, capture_output=True, check=True, timeout=60).stdout for env in seeds}) == 1


@pytest.mark.parametrize("parent", [lambda plans: xs.Interleaved(plans, align=2), xs.Zipped])
@pytest.mark.parametrize("size", [50, 52, 55, 56])
def test_as_a_child_it_keeps_keys_apart_in_every_run_of_its_parent(parent, size):
    keys = np.arange(size + 35) // 3 + 100 * (np.arange(size + 35) >= size)
    first = xs.Distinct(xs.Shuffled(size, 4), keys[:size], align=2)
    plan = parent([first, xs.Distinct(xs.Shuffled(35, 4, seed=1), keys[size:], align=2)])
    check_plan(plan, world_sizes=[2])
    for epoch in range(6):
        batches = list(plan.batches(epoch))
        assert set(flat(batches)) >= set(range(size))
        assert all(len(set(keys[one + other])) == len(one + other) for one, other in zip(batches[::2], batches[1::2]))


@pytest.mark.filterwarnings("ignore:The state was saved with")  # It resumes on more ranks.
def test_what_would_repeat_a_key_in_a_step_gets_a_warning():
    plan = xs.Distinct(xs.Shuffled(203, 4), np.arange(203) // 3, align=4)
    with pytest.warns(xs.SamplerWarning, match="twice in the last step"):
        xs.Stream(plan, tail="pad_full")
    with pytest.warns(xs.SamplerWarning, match='break the promise "distinct keys"'):
        xs.Stream(plan, world_size=4).restore(xs.Stream(plan, world_size=2).step(2).checkpoint())


@pytest.mark.parametrize("shape", [(60,), (60, 2)])
def test_an_array_of_keys_gives_the_plan_that_its_lists_give(shape):
    keys = np.random.RandomState(0).randint(-40, 40, shape)
    one, other = (xs.Distinct(xs.Shuffled(60, 4), form) for form in (keys, keys.tolist()))
    assert one.fingerprint == other.fingerprint and list(one.batches(1)) == list(other.batches(1))
