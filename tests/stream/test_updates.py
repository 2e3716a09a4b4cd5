"""Updates hold the same samples on any layout, and are counted truly."""

import itertools
import json
import pickle
import warnings

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import xsampler as xs
from tests.catalog import PLANS, example, flat, streams

PLAN = xs.Shuffled(90, 4)  # 23 batches, of which the last has 2 samples
RAMP = {0: 4, 3: 8}
pytestmark = pytest.mark.filterwarnings("error")


def slowly(plan, ramp, epochs, drop=False):
    """Each update's epoch and samples."""
    ramp, updates = ramp if isinstance(ramp, dict) else {0: ramp}, []
    for epoch in range(epochs):
        batches = list(plan.batches(epoch))
        while batches:
            size = ramp[max(first for first in ramp if first <= len(updates))]
            own, batches = batches[:size], batches[size:]
            if not drop or (len(own) == size and len(own[-1]) == (plan.batch_size or len(own[-1]))):
                updates.append((epoch, flat(own)))
    return updates


def ranks_of(plan, world_size, state=None, **options):
    ranks = streams(plan, world_size, **options)
    for rank in ranks if state else ():
        rank.restore(json.loads(json.dumps(state)))
    return ranks


def trained(ranks, **limits):
    """Each update's number, and the samples that the ranks really got. The steps' own claims are checked too."""
    got, claimed = {}, {}
    for rank in ranks:
        steps = list(rank.run(**limits))
        for (step, batch), later in itertools.zip_longest(steps, steps[1:]):
            got.setdefault(step.update, []).extend(batch[: step.num_real])
            assert claimed.setdefault(step.update, step.update_indices) == step.update_indices
            assert step.ends_update == (not later or later[0].update != step.update)
    assert all(sorted(got[number]) == sorted(claimed[number]) for number in got)
    return claimed


def state_after(stream, **limits):
    return list(stream.run(**limits))[-1][0].checkpoint()


layouts = st.tuples(st.integers(1, 4), st.integers(1, 2), st.integers(1, 3))
tails = st.sampled_from(["pad", "pad_full", "drop", "uneven"])


@given(st.integers(60, 200), layouts, layouts, tails, st.booleans(), st.integers(1, 9))
def test_updates_are_the_same_on_any_layout_and_through_a_resume(size, before, after, tail, ramps, stop):
    plan, ramp = xs.Shuffled(size, 6), {0: 4, 2: 12, 5: 8} if ramps and tail != "drop" else 8
    assume(all(4 * split % (world_size * merge) == 0 for world_size, merge, split in (before, after)))
    wanted = dict(enumerate(samples for _, samples in slowly(plan, ramp, 12, tail == "drop")[:12]))

    def ranks(layout, state=None):
        return ranks_of(plan, layout[0], state, merge=layout[1], split=layout[2], tail=tail, batches_per_update=ramp)

    state = state_after(ranks(before)[0], updates=stop)
    assert {**trained(ranks(before), updates=stop), **trained(ranks(after, state), updates=12)} == wanted


@pytest.mark.parametrize("name", PLANS)
def test_every_plan_has_the_same_updates_on_one_rank_and_on_two(name):
    plan = example(name)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        runs = [trained(ranks_of(plan, size, batches_per_update={0: 2, 2: 4}), epochs=2) for size in (1, 2)]
    assert runs[0] == runs[1] == dict(enumerate(samples for _, samples in slowly(plan, {0: 2, 2: 4}, 2)))


@given(layouts, tails, st.integers(1, 2))
def test_without_the_option_each_step_is_an_update(layout, tail, echo):
    assume(tail != "uneven")
    options = {"merge": layout[1], "split": layout[2], "tail": tail, "echo": echo}
    ranks = ranks_of(xs.Shuffled(100, 6), layout[0], **options)
    assert list(trained(ranks, epochs=2)) == list(range(2 * len(ranks[0])))


def test_echoes_stay_inside_their_update():
    updates = trained(ranks_of(PLAN, 2, echo=2, batches_per_update=4), epochs=1)
    assert list(updates.values()) == [samples * 2 for _, samples in slowly(PLAN, 4, 1)]


def test_a_pickled_step_knows_its_update():
    step = xs.Stream(PLAN, world_size=2, batches_per_update=RAMP).step(7)
    twin = pickle.loads(pickle.dumps(step))
    assert (twin.update, twin.ends_update, twin.update_indices) == (3, False, slowly(PLAN, RAMP, 1)[3][1])


def test_a_far_update_is_found_without_those_before_it():
    stream = xs.Stream(xs.Shuffled(10**6, 10), batches_per_update={0: 16, 1000: 64})
    stream.skip(10**12)
    # Epoch 0 has 1,000 updates of 16 and 1,313 of 64. Every later one has 1,563.
    epochs, later = divmod(10**12 - 2313, 1563)
    assert (stream.epoch, stream.start_step, stream.step(later * 64).update) == (1 + epochs, later * 64, 10**12)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"batches_per_update": 12, "world_size": 8}, "these world sizes do: 1, 2, 3, 4, 6, 12\\."),
        ({"batches_per_update": {0: 8, 5: 12}, "world_size": 8}, "batches_per_update=12.* do: 1, 2, 4\\."),
        ({"batches_per_update": 3, "merge": 2}, "With merge=1 and split=1, these world sizes do: 1, 3\\."),
        ({"batches_per_update": RAMP, "tail": "drop"}, "With a ramp"),
        ({"batches_per_update": 23, "tail": "drop"}, "leaves no update"),
        ({"batches_per_update": {1: 4}}, "one key must be 0"),
        ({"batches_per_update": {0: 4, "0": 8}}, "first update of one stage"),
        ({"batches_per_update": 0}, "at least 1"),
        ({"batches_per_update": 2**24}, "past the limit"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(ValueError, match=words):
        xs.Stream(PLAN, **options)


def test_a_state_from_inside_an_update_resumes_only_on_its_layout():
    first, same = (xs.Stream(PLAN, world_size=2, batches_per_update=RAMP) for _ in range(2))
    state = state_after(first, steps=7)
    same.restore(state)
    assert [(step.update, batch) for step, batch in same.run(epochs=2)] == [
        (step.update, batch) for step, batch in first.run(epochs=2)
    ]
    others = [{"world_size": 4}, {"world_size": 1, "merge": 2}, {"batches_per_update": 4}, {"batches_per_update": None}]
    for options in others:
        with pytest.raises(ValueError, match=r"inside update 3.*ends_update"):
            xs.Stream(PLAN, **{"world_size": 2, "batches_per_update": RAMP, **options}).restore(state)
    with pytest.raises(ValueError, match="ends_update"):
        xs.Stream(xs.Shuffled(80, 4), world_size=2, batches_per_update=RAMP).restore(state, strict=False)


@pytest.mark.parametrize("tail", ["pad", "drop"])
@pytest.mark.parametrize("before", [None, 3])
def test_another_size_of_update_begins_at_the_position_and_warns(before, tail):
    state = state_after(xs.Stream(PLAN, world_size=3, batches_per_update=before, tail=tail), updates=3)
    with pytest.warns(xs.SamplerWarning, match="had 3 batches .* now has 4"):
        ranks = ranks_of(PLAN, 2, state, batches_per_update=4, tail=tail)
    batches = list(PLAN.batches(0))
    wanted = [flat(batches[k : k + 4]) for k in range(9, 18 if tail == "drop" else 23, 4)]
    wanted += [samples for epoch, samples in slowly(PLAN, 4, 2, tail == "drop") if epoch]
    updates = trained(ranks, updates=4)
    later = ranks_of(PLAN, 4, ranks[0].checkpoint(), batches_per_update=4, tail=tail)
    assert {**updates, **trained(later, epochs=2)} == dict(enumerate(wanted, 3))


def test_a_state_without_the_option_goes_on_with_the_same_global_batch_silently():
    state = state_after(xs.Stream(PLAN, world_size=4), steps=8)
    assert trained(ranks_of(PLAN, 2, state, batches_per_update=4), updates=9) == {8: slowly(PLAN, 4, 2)[8][1]}


@pytest.mark.parametrize("ramp", [None, RAMP])
@pytest.mark.parametrize("count", [0, 1, 3, 4, 17])
def test_skip_gives_what_follows_the_skipped_updates(ramp, count):
    unbroken = trained(ranks_of(PLAN, 2, batches_per_update=ramp), updates=30)
    ranks = ranks_of(PLAN, 2, batches_per_update=ramp)
    for rank in ranks:
        list(rank.run(updates=2))
        rank.skip(count)
    state = ranks[0].checkpoint()
    wanted = {number: unbroken[number] for number in range(2 + count, 30)}
    assert (
        trained(ranks, updates=30) == trained(ranks_of(PLAN, 2, state, batches_per_update=ramp), updates=30) == wanted
    )


def test_run_follows_a_skip():
    stream, seen = xs.Stream(PLAN, world_size=2, batches_per_update=4), []
    for step, _ in stream.run(updates=15):
        seen.append(step.update)
        if step.update in (1, 5, 13) and step.ends_update:
            stream.skip(1)
            stream.skip(1)
        if step.update == 9:  # Its second step is the first update that is skipped.
            stream.skip(2)
    assert seen == [0, 0, 1, 1, 4, 4, 5, 5, 8, 8, 9, 11, 11, 12, 12, 13, 13]


def test_a_skip_that_no_loop_can_follow_is_an_error():
    stream = xs.Stream(PLAN)
    with pytest.raises(RuntimeError, match="break after skip"):
        for _ in stream.steps():
            stream.skip(3)
    stream = xs.Stream(PLAN)
    with pytest.raises(RuntimeError, match="cannot tell how many were trained on"):
        for _ in stream:
            stream.skip(3) if _ == PLAN.batch(0, 4) else None


def test_with_an_uneven_tail_the_ranks_agree_at_the_end_of_an_update():
    ranks = streams(xs.Sequential(9, 1), 2, tail="uneven", batches_per_update=6)
    states = [[step.checkpoint() for step, _ in rank.run(updates=2) if step.ends_update] for rank in ranks]
    assert states[0] == states[1] and states[0][-1] == ranks[1].checkpoint()
    for rank in ranks:
        rank.skip(1)
        assert next(rank.run(updates=9))[0].update == 3


def test_a_skip_is_never_lost_or_misplaced_silently():
    stream = xs.Stream(xs.Sequential(10, 1))
    next(stream.run(steps=5))
    with pytest.raises(RuntimeError, match="cannot tell how many"):
        stream.skip(2)
    stream = xs.Stream(xs.Sequential(10, 1))
    stream.skip(12)
    with pytest.raises(RuntimeError, match="would go back to trained data"):
        stream.set_epoch(0)


def test_a_subclass_may_keep_its_own_history_and_a_pickled_step_stays_small():
    stream = xs.Stream(xs.Shuffled(10**6, 64), world_size=1024)
    stream.history = []
    pickled = pickle.dumps(stream.step(0))
    assert len(pickled) < 3000
    with pytest.raises(ValueError, match="batches_per_update"):
        pickle.loads(pickled).update_indices  # noqa: B018
