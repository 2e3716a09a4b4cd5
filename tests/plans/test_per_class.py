import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import xsampler as xs
from tests.catalog import labels_of


@pytest.mark.parametrize("version", [1, 2])
@given(st.lists(st.integers(1, 20), min_size=1, max_size=20), st.integers(1, 20), st.integers(1, 5), st.integers(0, 9))
def test_p_classes_with_k_samples_take_equal_turns(version, counts, p, k, epoch):
    labels, p, turns = labels_of(counts), min(p, len(counts)), Counter()
    plan = xs.PerClass(labels, p, k, version=version)
    assert len(plan) == max(1, len(labels) // (p * k))
    for batch in plan.batches(epoch):
        groups = [batch[start : start + k] for start in range(0, len(batch), k)]
        classes = [labels[group[0]] for group in groups]
        assert len(set(classes)) == p and [labels[i] for i in batch] == np.repeat(classes, k).tolist()
        assert [len(set(group)) for group in groups] == [min(k, counts[label]) for label in classes]
        turns.update(classes)
    assert np.ptp([turns[label] for label in range(len(counts))]) <= 1


@pytest.mark.parametrize("version", [1, 2])
def test_every_pair_of_classes_meets_about_equally_often(version):
    labels = np.arange(240) % 12
    batches = xs.PerClass(labels, 4, 1, num_batches=6600, version=version).batches(0)
    meetings = Counter(pair for batch in batches for pair in itertools.combinations(sorted(labels[batch]), 2))
    assert len(meetings) == 66 and max(abs(count - 600) for count in meetings.values()) < 110
