import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import xsampler as xs
from tests.catalog import ANY_LAYOUT, LABELS, PLANS, example, flat, streams

pytestmark = pytest.mark.filterwarnings("ignore:The state was saved")


def run(stream, epochs=2):
    return [(step, batch) for _ in stream.epochs(epochs) for step, batch in stream.steps()]


def told(steps):
    return [(step.epoch, step.index, step.num_real, batch) for step, batch in steps]


@ANY_LAYOUT
@pytest.mark.parametrize("name", PLANS)
@pytest.mark.parametrize("options", [{}, {"tail": "drop"}, {"tail": "uneven"}, {"echo": 2}])
def test_a_resume_from_any_step_is_the_rest_of_the_unbroken_run(name, options):
    unbroken = run(xs.Stream(example(name), rank=2, world_size=3, **options))
    for done, (step, _) in enumerate(unbroken, 1):
        stream = xs.Stream(step._share.plan, rank=2, world_size=3, **options)
        stream.restore(json.loads(json.dumps(step.checkpoint())))
        assert told(run(stream)) == told(unbroken[done:])


@ANY_LAYOUT
@settings(max_examples=150)
@given(
    st.sampled_from(list(PLANS)),
    st.lists(st.tuples(st.integers(1, 8), st.integers(1, 3)), min_size=1, max_size=4),
    st.sampled_from(["even", "pad"]),
)
def test_resumes_across_world_sizes_lose_and_repeat_nothing(name, legs, tail):
    plan, state, real = example(name), None, []
    for world_size, steps in [*legs, (3, 99)]:
        ranks = streams(plan, world_size, tail=tail)
        for stream in ranks if state else ():
            stream.restore(state)
        rows = list(zip(*(stream.steps() for stream in ranks)))[:steps]
        real += [batch[: step.num_real] for row in rows for step, batch in row if step.num_real]
        if rows:
            state = rows[-1][0][0].checkpoint()
            assert all(step.checkpoint() == state for step, _ in rows[-1])
    assert sorted(flat(real)) == sorted(flat(plan.batches(0)))
    assert tail == "even" or sorted(real) == sorted(plan.batches(0))


def test_a_state_is_a_small_dict_of_int_and_str():
    state = xs.Stream(example("balanced")).step(3).checkpoint()
    assert {type(value) for value in state.values()} == {int, str} and len(json.dumps(state)) < 600


def test_the_position_after_a_restore():
    stream = xs.Stream(xs.Shuffled(20, 2))
    stream.set_epoch(4)
    state, last = stream.step(2).checkpoint(), stream.step(9).checkpoint()
    stream = xs.Stream(stream.plan)
    stream.restore(state)
    stream.set_epoch(4)
    assert (stream.epoch, stream.start_step, len(stream), len(list(stream))) == (4, 3, 10, 7)
    stream.set_epoch(5)
    assert stream.start_step == 0
    stream.restore(last)
    assert list(stream) == [] and list(stream.epochs(6)) == [5]


def test_in_mid_echo_on_another_world_size_the_step_starts_again():
    plan = xs.Sequential(8, 1)
    stream = xs.Stream(plan, echo=2)
    with pytest.warns(UserWarning, match="world_size=2.*world_size=1"):
        stream.restore(xs.Stream(plan, world_size=2, echo=2).step(2).checkpoint())
    assert flat(stream)[:4] == [2, 2, 3, 3]


@pytest.mark.filterwarnings("error")
def test_the_same_global_batch_does_not_warn():
    stream = xs.Stream(xs.Sequential(32, 1), world_size=4, merge=2)
    stream.restore(xs.Stream(stream.plan, world_size=8).step(0).checkpoint())
    assert next(iter(stream)) == [8, 9]


def state_of(plan):
    stream = xs.Stream(plan)
    stream.set_epoch(1)
    return stream.step(1).checkpoint()


GOOD = state_of(xs.Balanced(LABELS, 4))
NEEDED = [key for key in GOOD if key != "sampler_defaults"]  # Older releases did not write that one.


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (state_of(xs.Balanced(LABELS, 4, seed=1)), "seed is 1 there and 0 here"),
        (state_of(xs.Balanced(LABELS, 5)), "batch_size is 5 there and 4 here"),
        (state_of(xs.Balanced(LABELS[::-1], 4)), "another plan: labels is"),
        (state_of(xs.Shuffled(74, 4)), "kind is shuffled there and balanced here"),
        ({**GOOD, "format": 5}, "format 5, newer"),
        ({**GOOD, "batches": 3}, "damaged.*checksum"),
        ({**GOOD, "epoch": "1"}, "damaged.*'epoch' is '1'"),
        *(({key: GOOD[key] for key in GOOD if key != lost}, f"damaged.*no '{lost}'") for lost in NEEDED),
        (None, "must be the dict"),
    ],
)
def test_a_refused_state_changes_nothing(state, message):
    stream = xs.Stream(xs.Balanced(LABELS, 4))
    stream.restore(GOOD)
    before = list(stream)
    with pytest.raises((TypeError, ValueError), match=message):
        stream.restore(state)
    assert (stream.epoch, stream.start_step, list(stream)) == (1, 2, before)


def test_a_changed_function_of_the_epoch_is_another_plan():
    one, other = (xs.Balanced(LABELS, 4, proportions=lambda e, at=at: "sqrt" if e < at else "uniform") for at in (1, 2))
    with pytest.raises(ValueError, match="something else for epoch 1"):
        xs.Stream(other).restore(state_of(one))


@pytest.mark.parametrize(("at", "runs_on"), [(0, False), (2, False), (2, True)])
def test_a_rollback_inside_the_loop_is_followed(at, runs_on):
    stream, seen = xs.Stream(xs.Shuffled(6, 2)), []
    state = stream.step(0).checkpoint()
    for epoch in stream.epochs(3):
        if epoch == at and state:
            stream.restore(state)
            state, seen = None, []
            if not runs_on:
                continue
        seen += [(step.epoch, step.index) for step, _ in stream.steps()]
    assert seen == [(epoch, index) for epoch in range(3) for index in range(3)][1:]


def test_setting_an_epoch_before_the_restored_one_is_refused():
    stream = xs.Stream(xs.Sequential(6, 2))
    stream.set_epoch(2)
    state = stream.step(0).checkpoint()
    stream.restore(state)
    with pytest.raises(RuntimeError, match="would go back to trained data"):
        stream.set_epoch(0)
    stream.set_epoch(stream.epoch)
    assert [batch for _, batch in stream.steps()] == [[2, 3], [4, 5]]


def test_a_state_inside_a_larger_checkpoint_is_told_apart_from_damage():
    stream = xs.Stream(xs.Sequential(6, 2))
    with pytest.raises(ValueError, match=r"its keys are \['epoch', 'sampler'\]"):
        stream.restore({"epoch": 0, "sampler": stream.step(0).checkpoint()})


def test_rolling_back_to_one_position_again_and_again_is_refused():
    stream = xs.Stream(xs.Shuffled(6, 2))
    state = stream.step(2).checkpoint()
    with pytest.raises(RuntimeError, match="may never end"):
        for _ in zip(range(1000), stream.epochs(2)):
            stream.restore(state)
