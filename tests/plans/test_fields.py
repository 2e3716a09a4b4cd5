"""Fields stay with their samples through every wrapper, parent and stream, or what would lose them is refused."""

import pickle

import numpy as np
import pytest

import xsampler as xs
from tests.catalog import PLANS, example, flat, streams
from tests.fielded import Tagged, facts, has_its_tags, told
from xsampler.testing import check_plan

TAGGED = Tagged(xs.Shuffled(23, 4))
pytestmark = pytest.mark.filterwarnings("ignore::xsampler.SamplerWarning")


def test_batches_still_unpack_as_two():
    batches = xs.Batches(np.array([4, 5]), np.array([2]))
    indices, sizes = tagged = batches.with_fields(scale=np.array([1.5, 2]), tag=((1, 2), (3, 4)))
    assert (indices.tolist(), sizes.tolist(), dict(batches.fields)) == ([4, 5], [2], {})
    assert pickle.loads(pickle.dumps(tagged)).fields["tag"].tolist() == [(1, 2), (3, 4)]
    assert list(map(type, tagged.with_fields(more=[0, 0]).fields["scale"])) == [float, float]


@pytest.mark.parametrize("name", PLANS)
def test_any_plan_takes_fields_and_its_batches_stay(name):
    plan = Tagged(example(name))
    assert list(plan.batches(1)) == list(example(name).batches(1)) and all(map(has_its_tags, flat(plan.batches(1))))


def test_a_plan_with_fields_gives_the_same_draws_everywhere_without_being_asked():
    check_plan(TAGGED)
    (stream,), (seeded,) = streams(TAGGED, 1, epoch=3), streams(TAGGED, 1, epoch=3, seeded=True)
    steps = [pickle.loads(pickle.dumps(step)) for step, _ in stream.steps()]
    ways = [stream, seeded, TAGGED.batches(3), (TAGGED.batch(3, k) for k in range(6)), (one.indices for one in steps)]
    assert stream.seeded and all(told(way) == told(stream) for way in ways)
    assert [[draw.seed for draw in batch] for batch in stream] == [step.seeds for step in steps]
    assert {(draw.epoch, draw.filler) for draw in flat(stream)} == {(3, False)}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda plan: xs.Tiled(plan, 2),
        lambda plan: xs.Tiled(plan, 9),
        lambda plan: xs.LengthSorted(plan, np.arange(23) % 5, window=4),
        lambda plan: xs.LengthSorted(xs.Tiled(plan, 2), np.arange(23) % 5, window=4),
        lambda plan: xs.Zipped([plan], num_batches=13),
        lambda plan: xs.Interleaved([plan, Tagged(xs.Sequential(23, 3))], shared=True, num_batches=30),
    ],
)
def test_wrappers_and_parents_keep_them(wrap):
    plan = wrap(TAGGED)
    check_plan(plan, world_sizes=[2])
    assert plan.traits.fields == ("scale", "span", "tag") and all(map(has_its_tags, flat(plan.batches(1))))


def test_remapped_changes_only_the_index():
    assert all(has_its_tags(draw, 100) for draw in flat(xs.Remapped(TAGGED, range(100, 123)).batches(0)))


@pytest.mark.parametrize("parent", [xs.Zipped, xs.Interleaved])
def test_a_field_is_none_for_a_child_that_lacks_it(parent):
    plan = parent([xs.Shuffled(10, 4), TAGGED])
    for draw in flat(plan.batch(1, k) for k in range(len(plan))) + flat(plan.batches(2)):
        assert has_its_tags(draw, 10) if draw >= 10 else (draw.scale, draw.span, draw.tag) == (None, None, None)


@pytest.mark.parametrize("tail", ["pad", "pad_full", "drop", "uneven"])
@pytest.mark.parametrize("options", [{}, {"merge": 2}, {"split": 2}, {"split": 4, "merge": 3}, {"echo": 2}], ids=str)
@pytest.mark.parametrize("plan", [TAGGED, xs.Shuffled(39, 4)], ids=["fields", "seeded"])
def test_draws_know_their_fields_epoch_and_whether_they_fill_also_after_a_resume(plan, tail, options):
    state = streams(plan, 1, epoch=2, split=2)[0].step(0).checkpoint()
    for stream in streams(plan, 2, tail=tail, seeded=True, **options):
        stream.restore(state)
        for step, batch in stream.run(epochs=4):
            assert [draw.filler for draw in batch] == [place >= step.num_real for place in range(len(batch))]
            assert {draw.epoch for draw in batch} == {step.epoch} and batch == step.indices
            assert all(has_its_tags(draw) if plan is TAGGED else draw.scale is draw.span is None for draw in batch)


def test_a_plan_without_fields_gives_plain_integers():
    stream = xs.Stream(xs.Shuffled(9, 3))
    assert not stream.seeded and {type(index) for index in [*flat(stream), *stream.step(0).indices]} == {int}


def test_datasets_get_the_whole_draw():
    draw = xs.Draw(5, 7, epoch=2, filler=True, scale=(1, 2))
    inner = xs.Augmented(range(9), lambda sample, rng, draw: (sample, facts(draw)), with_draw=True)
    for one in (draw, pickle.loads(pickle.dumps(draw))):
        assert xs.Seeded(xs.Concatenated([range(3), inner]))[one] == (2, [2, 7, 2, 1, 1, 2])


def test_a_trace_sees_other_fields(tmp_path):
    class Other(Tagged):
        def rewrite(self, batches, epoch, numbers):
            return super().rewrite(batches, epoch, numbers).with_fields(tag=batches.indices)

    for name, plan in {"a": TAGGED, "b": TAGGED, "c": Other(TAGGED.plan)}.items():
        xs.Trace(tmp_path / name).record(xs.Stream(plan).step(0))
    trace = xs.Trace(tmp_path / "a")
    assert trace.diff(tmp_path / "b").ok and "other indices or fields" in str(trace.diff(tmp_path / "c"))


class Rewriting(xs.WrappingPlan):
    def __init__(self, plan, change, **traits):
        super().__init__("rewriting", plan, **traits)
        self.change = change

    def rewrite(self, batches, epoch, numbers):
        return self.change(batches)


LOSING = Rewriting(TAGGED, lambda batches: xs.Batches(*batches))
PLAIN = xs.Shuffled(8, 4)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: LOSING, r"Rewriting has the fields \['scale', 'span', 'tag'\], but .* \[\].*batches\.at"),
        (lambda: xs.Zipped([PLAIN, LOSING]), "Rewriting has the fields"),
        (lambda: Rewriting(PLAIN, lambda b: b.with_fields(tag=b.indices)), r"Pass fields=\['tag'\]"),
        (lambda: Rewriting(PLAIN, lambda b: b.with_fields(tag=b.sizes), fields="tag"), r"np\.repeat"),
        (lambda: xs.FromSampler(list(TAGGED.batches(0))), "fields, which would be lost"),
        (lambda: xs.FromSampler(flat(TAGGED.batches(0)), 4), "fields, which would be lost"),
        *((lambda name=name: Rewriting(PLAIN, None, fields=[name]), "cannot be called") for name in ("seed", "real")),
        *((lambda name=name: Rewriting(PLAIN, None, fields=[name]), "cannot be called") for name in ("a b", "_a", 1)),
    ],
)
def test_what_would_lose_or_hide_a_field_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        list(xs.Stream(make()))


def test_check_plan_finds_a_field_that_depends_on_what_is_asked_for():
    with pytest.raises(AssertionError, match="depends on which others are asked for"):
        check_plan(Rewriting(PLAIN, lambda b: b.with_fields(tag=np.arange(len(b.indices))), fields=["tag"]))


def test_a_regrouping_that_loses_them_in_one_window_is_refused():
    class Losing(xs.RegroupingPlan):
        def regroup(self, batches, epoch, window):
            return xs.Batches(*batches) if window else batches

    with pytest.raises(ValueError, match="Losing has the fields"):
        list(Losing("losing", TAGGED, window=2).batches(0))
