import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import xsampler as xs
from tests.catalog import flat
from tests.faults import fault
from tests.memory import peak_of
from xsampler.algorithms.rounding import ONE, apportion, apportion_by_kind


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


WEIGHTS = st.lists(st.integers(0, 5) | st.integers(0, ONE), min_size=6, max_size=6)


@given(st.integers(0, 50) | st.integers(0, 2**33), WEIGHTS, st.lists(st.integers(0, 5), max_size=40))
def test_apportioning_by_kind_equals_apportioning_sample_by_sample(total, weights, kinds):
    weights, kinds = np.array([*weights, 3]), np.array([*kinds, 6], dtype=np.uint8)
    assert apportion_by_kind(total, weights, kinds).tolist() == apportion(total, weights[kinds].astype(object)).tolist()


HOT = (np.random.RandomState(0).rand(60, 7) < [0.5, 0.3, 0, 0.1, 0.05, 0.05, 0.02]).astype(np.uint8)


def fingerprint(label_sets):
    return xs.RepeatFactor(label_sets, 4, threshold=0.5).fingerprint


LISTED = fingerprint([np.flatnonzero(row).tolist() for row in HOT])


@pytest.mark.parametrize("matrix", [HOT, HOT > 0, HOT / 1, np.asfortranarray(HOT), HOT.tolist(), list(HOT / 1)])
def test_a_multi_hot_matrix_equals_its_lists(matrix):
    assert fingerprint(matrix) == LISTED


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok"])
def test_a_sparse_matrix_of_scipy_equals_its_lists(form):
    sparse = pytest.importorskip("scipy.sparse")
    assert fingerprint(sparse.coo_matrix(HOT * 3).asformat(form)) == LISTED


def test_stored_zeros_and_repeats_in_a_sparse_matrix_add_no_label():
    sparse = pytest.importorskip("scipy.sparse")
    matrix = sparse.coo_matrix(([1, 1, 1, 0, 1], ([2, 0, 0, 1, 1], [5, 2**40, 2**40, 7, 5])), shape=(4, 2**41))
    assert fingerprint(matrix) == fingerprint([[2**40], [5], [5], []])
    for value in (-1, 0.5, np.nan):
        with pytest.raises(ValueError, match=rf"label_sets\[1, 0\] is {value}"):
            fingerprint(sparse.csr_matrix([[0, 1], [value, 0]]))


@pytest.mark.filterwarnings("ignore:Sparse")
def test_a_tensor_equals_its_lists():
    dense = pytest.importorskip("torch").tensor(HOT).float()
    assert {fingerprint(tensor) for tensor in (dense, dense.to_sparse(), dense.to_sparse_csr())} == {LISTED}


def test_other_matrices_hold_class_numbers():
    assert fingerprint(np.array([[0], [1], [1], [1]])) == fingerprint([["a"], ["b"], ["b"], ["b"]])
    assert fingerprint(np.array([[0, 2], [1, 1], [1, 0]])) == fingerprint([["a", "c"], ["b"], ["a", "b"]])
    assert not fault(xs.RepeatFactor(np.array([[0, 2], [1, 2], [1, 0]]), 2))


def test_building_takes_little_memory():
    labels = np.random.RandomState(0).randint(1000, size=50_000)
    assert peak_of(lambda: xs.RepeatFactor(labels, 256, threshold=0.002))[1] < 50 * len(labels)
