from collections import Counter

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import xsampler as xs
from tests.catalog import flat, labels_of, streams
from tests.statistics import assert_fits

pytestmark = pytest.mark.filterwarnings("ignore:The plan has only")
counts = st.lists(st.integers(1, 30), min_size=2, max_size=6)


def classes_of(batches, labels):
    found = [{labels[i] for i in batch} for batch in batches]
    assert all(len(one) == 1 for one in found)
    return [min(one) for one in found]


def alternates(classes):
    return all(one != other for one, other in zip(classes, classes[1:]))


def can_alternate(turns):
    return 0 < 2 * max(turns) <= sum(turns) + 1


@settings(max_examples=300)
@given(counts, st.integers(1, 5), st.integers(1, 9), st.sampled_from(["pad", "pad_full", "uneven"]), st.integers(0, 99))
def test_neighbours_differ_on_every_rank_fillers_included(counts, batch_size, world_size, tail, epoch):
    assume(can_alternate([-(-count // batch_size) for count in counts]))
    labels = labels_of(counts)
    plan = xs.Tiled(xs.Remapped(xs.SingleClass(labels, batch_size), range(len(labels))), 2)
    assert alternates(classes_of(plan.batches(epoch), labels))
    for stream in streams(plan, world_size, epoch, tail=tail):
        assert alternates(classes_of(stream, labels))


@given(counts, st.integers(1, 5), st.sampled_from(["fill", "short", "drop"]))
def test_the_remainder_is_filled_left_short_or_dropped(counts, batch_size, remainder):
    turns = [count // batch_size if remainder == "drop" else -(-count // batch_size) for count in counts]
    labels = labels_of(counts)
    if not can_alternate(turns):
        with pytest.raises(ValueError, match=r"cannot alternate|leaves no batch"):
            xs.SingleClass(labels, batch_size, remainder=remainder)
        return
    batches = list(xs.SingleClass(labels, batch_size, remainder=remainder).batches(1))
    assert Counter(classes_of(batches, labels)) == +Counter(dict(enumerate(turns)))
    assert len(set(flat(batches))) == (sum(turns) * batch_size if remainder == "drop" else len(labels))
    assert len(flat(batches)) == (len(labels) if remainder == "short" else sum(turns) * batch_size)
    for batch in batches:
        assert len(set(batch)) == min(len(batch), counts[labels[batch[0]]])


@given(counts, st.integers(1, 5), st.integers(1, 8))
def test_balance_gives_equal_turns(counts, batch_size, world_size):
    labels = labels_of(counts)
    plan = xs.SingleClass(labels, batch_size, balance=True)
    turns = [classes_of(plan.batches(0), labels).count(label) for label in range(len(counts))]
    assert sum(turns) == max(1, len(labels) // batch_size) and max(turns) - min(turns) <= 1
    assert all(alternates(classes_of(stream, labels)) for stream in streams(plan, world_size))


def test_no_class_is_favoured_to_come_first():
    labels = labels_of([8] * 5)
    plan = xs.SingleClass(labels, 4)
    assert_fits(list(Counter(labels[plan.batch(epoch, 0)[0]] for epoch in range(500)).values()), 100)
