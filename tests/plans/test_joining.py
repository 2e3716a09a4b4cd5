"""Batches of varying size may be joined or repeated up to the limit on a batch's size, and no further."""

import numpy as np
import pytest

import xsampler as xs
from tests.memory import peak_of_refusal
from xsampler.plans import joining

BATCHES = [list(range(1000 + number % 2)) for number in range(200)]
VARYING = xs.FromSampler(BATCHES)
JOINS = {
    "times": lambda count: xs.Tiled(VARYING, count).batch(0, 1),
    "merge": lambda count: next(iter(xs.Stream(VARYING, merge=count))),
    "window": lambda count: xs.LengthSorted(VARYING, np.arange(1001), window=count).batch(0, 0),
}


@pytest.mark.parametrize("name", JOINS)
def test_the_limit_is_exact(name, monkeypatch):
    size = 10_010 if name == "times" else 10_005
    monkeypatch.setattr(joining, "MAX_BATCH_SIZE", size)
    assert len(JOINS[name](10)) in ((1000, 1001) if name == "window" else (size,))
    monkeypatch.setattr(joining, "MAX_BATCH_SIZE", size - 1)
    with pytest.raises(ValueError, match=f"{name}=10 would put at least {size:,} samples together"):
        JOINS[name](10)


def test_the_refusal_comes_before_the_memory_is_taken(monkeypatch):
    monkeypatch.setattr(joining, "MAX_BATCH_SIZE", 10**5)
    merged = xs.Stream(VARYING, merge=2**14, rank=0, world_size=2, tail="pad")
    for call in (lambda: JOINS["times"](2**14), lambda: next(iter(merged))):
        assert peak_of_refusal(call, "past the limit") < 10**7


@pytest.mark.parametrize("times", [2, 7])
def test_tiles_are_the_same_for_few_and_for_many_batches(times):
    batches = [[0], [1, 2], [3], [4, 5, 6], [7]]
    assert list(xs.Tiled(xs.FromSampler(batches), times).batches(0)) == [batch * times for batch in batches]
