import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import xsampler as xs
from tests.catalog import flat


def factors(label_sets, threshold):
    def of_class(label):
        return math.sqrt(threshold / (sum(label in labels for labels in label_sets) / len(label_sets)))

    return np.array([max([1, *map(of_class, labels)]) for labels in label_sets])


def copies(plan, epoch):
    return np.bincount(flat(plan.batches(epoch)), minlength=plan.dataset_size)


@given(st.lists(st.lists(st.integers(2, 9), max_size=3), min_size=1, max_size=40), st.floats(0, 1), st.integers(0, 9))
def test_a_sample_comes_the_floor_or_the_ceiling_of_its_factor(label_sets, threshold, epoch):
    r, seen = factors(label_sets, threshold), copies(xs.RepeatFactor(label_sets, 4, threshold=threshold), epoch)
    assert seen.sum() == round(math.fsum(r)) and (np.floor(r) <= seen).all() and (seen <= np.ceil(r)).all()


def test_the_average_is_the_factor():
    label_sets = [["a"]] * 20 + [["a", "b"]] * 7 + [["c"]] * 3 + [["d", "a"], []]
    plan, r = xs.RepeatFactor(label_sets, 8, threshold=0.4), factors(label_sets, 0.4)
    assert np.abs(np.mean([copies(plan, epoch) for epoch in range(1000)], axis=0) - r).max() < 0.1
