"""A plan round another keeps the inner plan's guarantees, or says that it does not."""

import numpy as np
import pytest

import xsampler as xs
from tests.catalog import LABELS, labels_of, streams
from tests.faults import fault
from xsampler.testing import check_plan

FOUR = labels_of([40] * 4)


class Same(xs.WrappingPlan):
    def __init__(self, plan):
        super().__init__("same", plan)

    def rewrite(self, batches, epoch, numbers):
        return batches


class ByHand(xs.Plan):
    """A wrapper that passes on the batches and nothing else."""

    def __init__(self, *plans):
        self.children = list(plans)
        arguments = {"plan": plans[0]} if len(plans) == 1 else {"plans": plans}
        super().__init__("by_hand", arguments, dataset_size=160, num_batches=len(plans[0]), batch_size=4)

    def for_epoch(self, epoch):
        take = self.children[0].for_epoch(epoch)
        return lambda numbers: take(numbers)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("world_size", [2, 4, 7])
def test_a_wrapper_keeps_the_dealing(world_size):
    plan = Same(Same(xs.SingleClass(FOUR, 4)))
    check_plan(plan)
    for rank in streams(plan, world_size):
        assert np.diff([FOUR[batch[0]] for batch in rank]).all()


def test_a_wrapper_that_loses_the_dealing_is_told():
    plan = ByHand(xs.SingleClass(FOUR, 4))
    with pytest.raises(AssertionError, match="Subclass WrappingPlan"):
        check_plan(plan)
    assert "inside ByHand chooses which rank" in fault(plan, 4)


def test_objections_reach_the_stream_through_any_parent():
    single = xs.SingleClass(FOUR, 4)
    with pytest.raises(ValueError, match="merge=2 would put several classes"):
        xs.Stream(Same(single), merge=2)
    with pytest.warns(UserWarning, match="merge=2 would put several classes"):
        xs.Stream(ByHand(xs.Shuffled(160, 4), single), merge=2)


@pytest.mark.parametrize("wrap", [Same, lambda plan: xs.Tiled(plan, 2), lambda plan: xs.Remapped(plan, range(74))])
def test_a_wrapper_passes_on_what_a_function_chose(wrap):
    one, other = (
        xs.Stream(wrap(xs.Balanced(LABELS, 4, proportions=lambda e, at=at: "sqrt" if e < at else "uniform")))
        for at in (1, 2)
    )
    one.set_epoch(1)
    with pytest.raises(ValueError, match="something else for epoch 1"):
        other.restore(one.step(0).checkpoint())


def test_every_child_is_declared_and_in_the_fingerprint():
    first, second = xs.Shuffled(160, 4), xs.Shuffled(160, 4, seed=1)
    assert ByHand(first, second).traits.children == (first, second)
    assert ByHand(first, second).fingerprint != ByHand(first, first).fingerprint


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        (xs.Mixture([50, 50], 4, pure=True), "several sources"),
        (xs.PerClass(FOUR, 2, 2), "class of PerClass twice"),
        (xs.Bucketed([1, 2, 3, 9], max_tokens=9), "max_tokens"),
    ],
)
def test_a_merge_that_breaks_the_guarantee_warns(plan, message):
    with pytest.warns(UserWarning, match=f"merge=2 .*{message}"):
        xs.Stream(plan, merge=2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("plan", [xs.Mixture([50, 50], 4), xs.Mixture([50], 4, pure=True), xs.Balanced(FOUR, 4)])
def test_a_harmless_merge_is_quiet(plan):
    assert len(next(iter(xs.Stream(plan, merge=2)))) == 8


@pytest.mark.parametrize("batches", [xs.Shuffled(40, 4), xs.Stream(xs.Shuffled(40, 4))])
@pytest.mark.parametrize("make", [lambda n: xs.Mixture([n, n], 8), lambda n: xs.Shuffled(n, 8), xs.Interval])
def test_a_count_of_batches_is_never_taken_for_a_size(make, batches):
    with pytest.raises(TypeError, match="counts batches and not samples"):
        make(batches)
