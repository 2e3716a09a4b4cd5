"""After a new blend, every child goes on with its own next batch."""

import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import xsampler as xs
from tests.pinned.streams import deferred, pinned
from xsampler.algorithms.halving import Halving

CHILDREN = [xs.Shuffled(size, 4, seed=size) for size in (30, 100, 8, 57)]
pytestmark = pytest.mark.filterwarnings("error")


def blend(which, proportions, **options):
    return xs.Interleaved([CHILDREN[number] for number in which], proportions=proportions, **options)


def by_child(which, batch):
    """The child that gave a batch, and the batch in that child's own indices."""
    for number in which:
        if batch[0] < CHILDREN[number].dataset_size:
            return number, batch
        batch = [index - CHILDREN[number].dataset_size for index in batch]


def own_batches(number, count):
    return list(itertools.islice(itertools.chain.from_iterable(map(CHILDREN[number].batches, range(999))), count))


def state_after(plan, steps, **options):
    return list(xs.Stream(plan, **options).run(steps=steps))[-1][0].checkpoint()


@given(
    st.lists(
        st.tuples(
            st.permutations(range(1, 4)),
            st.integers(0, 3),
            st.lists(st.integers(1, 9), min_size=4, max_size=4),
            st.integers(2, 12),
            st.sampled_from([1, 2]),
            st.integers(1, 15),
        ),
        min_size=2,
        max_size=5,
    ),
    st.sampled_from([1, 2, 4]),
    st.booleans(),
)
def test_each_child_keeps_its_order_through_blends_and_plain_restores(legs, align, scheduled):
    state, got, numbers, limit = None, {}, [], 0
    for order, count, weights, runs, world_size, updates in legs:
        which = [*order[:count], 0]
        weights = weights[: len(which)]
        proportions = (lambda epoch, own=weights: [own[0] + epoch, *own[1:]]) if scheduled else weights
        for reblend in (True, False):
            plan = blend(which, proportions, num_batches=4 * runs, align=align)
            options = {"world_size": world_size if align > 1 else 1, "batches_per_update": 2}
            ranks = [xs.Stream(plan, rank=rank, **options) for rank in range(options["world_size"])]
            for rank in ranks if state else ():
                rank.restore(state, reblend=reblend)
            limit += updates
            for row in zip(*(list(rank.run(updates=limit)) for rank in ranks)):
                step = row[0][0]
                for _, batch in row:
                    child, own = by_child(which, batch)
                    got.setdefault(child, []).append(own)
                numbers += [step.update] * step.ends_update
            state = json.loads(json.dumps(step.checkpoint()))
    assert numbers == list(range(limit))
    assert all(batches == own_batches(child, len(batches)) for child, batches in got.items())


@pytest.mark.parametrize("num_batches", [10, 20, 40])
@pytest.mark.parametrize("done", [3, 15, 20, 27])
def test_the_steps_have_no_gap_and_the_new_proportions_hold(done, num_batches):
    stream = xs.Stream(blend([0, 1], [1, 4], num_batches=num_batches))
    stream.restore(state_after(blend([0, 1], [4, 1], num_batches=20), done), reblend=True)
    again = xs.Stream(blend([0, 1], [1, 4], num_batches=num_batches))
    again.restore(stream.checkpoint())
    steps = [(step.global_index, batch) for step, batch in stream.run(steps=done + 200)]
    assert steps == [(step.global_index, batch) for step, batch in again.run(steps=done + 200)]
    assert [number for number, _ in steps] == list(range(done, done + 200))
    assert abs(sum(batch[0] < 30 for _, batch in steps) - 40) <= 3


def test_the_same_plan_is_restored_plainly_and_set_plan_keeps_the_blend():
    new = blend([0, 1], [1, 4], num_batches=20)
    first, second = xs.Stream(new), xs.Stream(new, reblend=True)
    first.restore(state_after(blend([0, 1], [4, 1], num_batches=20), 7), reblend=True)
    second.restore(first.checkpoint())
    second.set_plan(blend([0, 1], [1, 4], num_batches=20))
    assert list(first) == list(second) != list(new.batches(0))[7:]


@pytest.mark.parametrize("length", [1, 13, 40_000])
def test_the_turns_before_a_batch_are_those_that_were_taken(length):
    totals = np.diff([0, length // 7, length // 2, length]) * 3
    halving = Halving(totals, length, "key")
    for batch in {0, 1, length // 3, length - 1, length, min(length, 8192)}:
        taken = halving.take(np.arange(batch)) if batch else ([], [], [])
        assert halving.before(batch).tolist() == np.bincount(taken[0], taken[2], 3).tolist()


def test_a_released_state_says_how_to_get_its_counts():
    def plan(schedule):
        children = [xs.Shuffled(10, 4), xs.Mixture([30, 9], 4, proportions=deferred, num_batches=3, version=2)]
        return xs.Interleaved(children, proportions=schedule)

    state, new = pinned()["schedules"]["checkpoint"], xs.Stream(plan([1, 0]), world_size=2)
    with pytest.raises(ValueError, match=r"no counts for the children.*old\.checkpoint\(\)"):
        new.restore(state, reblend=True)
    old = xs.Stream(plan(lambda epoch: [1, 1 + epoch]), world_size=2)
    old.restore(state)
    new.restore(old.checkpoint(), reblend=True)
    earlier = [batch for epoch in range(6) for batch in old.plan.batches(epoch)][: 5 * len(old.plan) + 2]
    assert next(iter(new)) == xs.Shuffled(10, 4).batch(*divmod(sum(batch[0] < 10 for batch in earlier), 3))


TWINS = [xs.Shuffled(40, 4)] * 3


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (xs.Mixture([40, 40], 4), blend([0, 1], [1, 1]), "needs Interleaved before and after"),
        (blend([0, 1], [1, 1]), xs.Tiled(blend([0, 1], [1, 2]), 2), "outermost"),
        (blend([0, 1], [1, 1]), blend([2, 3], [1, 1]), "No child"),
        (xs.Interleaved(TWINS[:2]), xs.Interleaved(TWINS), "cannot be told apart"),
        (
            xs.Interleaved([xs.Bucketed(range(1, 65), batch_size=4, align=4)], align=4),
            xs.Interleaved([xs.Bucketed(range(1, 65), batch_size=4, align=4)], align=2),
            "Keep align=4",
        ),
    ],
)
def test_a_blend_that_cannot_be_exact_is_refused(old, new, words):
    stream = xs.Stream(new)
    with pytest.raises(ValueError, match=words):
        stream.restore(state_after(old, 4), reblend=True)
    assert stream.plan is new and stream.start_step == 0


def test_a_state_from_inside_a_batch_is_refused():
    with pytest.raises(ValueError, match="inside a batch"):
        xs.Stream(blend([0, 1], [1, 2]), split=2).restore(state_after(blend([0, 1], [1, 1]), 3, split=2), reblend=True)


def test_equal_children_are_known_by_their_order():
    stream, state = xs.Stream(xs.Interleaved(TWINS, proportions=[1, 2, 3])), state_after(xs.Interleaved(TWINS), 4)
    stream.restore(state, reblend=True)
    saved, now = (json.loads(one["sampler_run"])["progress"] for one in (state, stream.checkpoint()))
    assert saved == now


def test_a_child_that_looks_like_one_that_is_gone_is_refused():
    state, recut = state_after(blend([0, 1], [1, 1]), 4), xs.Shuffled(100, 8, seed=100)
    with pytest.raises(ValueError, match=r"If it is the same source.*another seed.*proportion 0"):
        xs.Stream(xs.Interleaved([CHILDREN[0], recut])).restore(state, reblend=True)
    for new in (
        xs.Interleaved([CHILDREN[0], xs.Shuffled(100, 8, seed=1)]),
        xs.Interleaved([*CHILDREN[:2], recut], proportions=[1, 0, 1]),
    ):
        stream = xs.Stream(new)
        stream.restore(state, reblend=True)
        assert stream.start_step == 4


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda own: xs.Mixture([10**7] * 2, 8, proportions=own, num_batches=100, version=2), "Interleaved.*reblend"),
        (lambda own: xs.Tiled(xs.Mixture([10**7] * 2, 8, proportions=own, num_batches=100), 2), "Interleaved.*reblend"),
        (lambda own: blend([0, 1], own, num_batches=100), "Interleaved.*reblend"),
        (lambda own: xs.Balanced(np.arange(9000) % 2, 8, proportions=own, num_batches=100), "function of the epoch"),
    ],
)
def test_another_mix_that_would_replay_is_refused_or_warns_if_not_strict(make, words):
    old, new = xs.Stream(make([0.6, 0.4])), make([0.3, 0.7])
    xs.Stream(old.plan).set_plan(new)  # Nothing has been drawn yet.
    list(old.run(epochs=2))
    with pytest.warns(xs.SamplerWarning, match=words):
        xs.Stream(new).restore(old.checkpoint(), strict=False)
    if not isinstance(new, xs.Interleaved):
        with pytest.raises(ValueError, match=words):
            old.set_plan(new)


def test_a_mix_that_uses_up_every_source_in_each_epoch_gets_none():
    stream = xs.Stream(xs.Mixture([80, 40, 40], 8))
    stream.restore(state_after(xs.Mixture([80, 40], 8), 15), strict=False)
    assert stream.epoch == 1


def test_strict_false_still_takes_a_state_that_cannot_be_reblended():
    stream = xs.Stream(xs.Interleaved([xs.Shuffled(8, 2), xs.Shuffled(6, 2)]), reblend=True)
    stream.restore(xs.Stream(xs.Sequential(4, 1)).step(3).checkpoint(), strict=False)
    assert stream.epoch == 1


@pytest.mark.parametrize("wrap", [lambda plan: xs.Tiled(plan, 2), lambda plan: xs.LengthSorted(plan, range(1, 41))])
def test_a_child_that_gets_a_wrapper_does_not_silently_start_again(wrap):
    other = xs.Shuffled(20, 4, seed=9)
    state = xs.Stream(xs.Interleaved([xs.Shuffled(40, 4), other])).step(6).checkpoint()
    with pytest.raises(ValueError, match="another seed"):
        xs.Stream(xs.Interleaved([wrap(xs.Shuffled(40, 4)), other])).restore(state, reblend=True)
    stream = xs.Stream(xs.Interleaved([wrap(xs.Shuffled(40, 4, seed=1)), other]))
    stream.restore(state, reblend=True)
    assert stream.start_step == 7


def test_other_updates_just_after_a_reblend_at_an_epochs_end_keep_the_count_of_steps():
    for step, _ in xs.Stream(blend([0, 1], [1, 1], num_batches=4), batches_per_update=2).run(epochs=1):
        state = step.checkpoint()
    longer = blend([0, 1], [1, 2], num_batches=24)
    reblended, last = xs.Stream(longer), xs.Stream(longer, batches_per_update=12)
    with pytest.warns(xs.SamplerWarning, match="global batch"):
        reblended.restore(state, reblend=True)
        last.restore(reblended.checkpoint())
    step, _ = next(iter(last.run(epochs=2)))
    assert (step.epoch, step.global_index) == (1, 4)
