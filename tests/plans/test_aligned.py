import numpy as np
import pytest

import xsampler as xs
from tests.catalog import PLANS, example, flat, streams
from xsampler.draw import fields_of
from xsampler.testing import check_plan

LENGTHS = np.ceil(np.random.RandomState(0).lognormal(3, 1.2, 6000)).astype(np.int64)
SHORT = LENGTHS.clip(max=256)


def contents(batches):
    return [[(int(draw), repr(fields_of(draw))) for draw in batch] for batch in batches]


def busy(plan, lengths, world_size):
    def piece(draw):
        return len(range(lengths[draw])[getattr(draw, "span", None) or slice(None)])

    work = [sum(piece(draw) ** 2 for draw in batch) for batch in plan.batches(1)]
    work = np.reshape(work[: len(work) // world_size * world_size], (-1, world_size))
    return work.mean() / work.max(axis=1).mean()


@pytest.mark.parametrize("name", PLANS)
def test_any_plan_keeps_its_batches_and_promises_or_is_refused(name):
    inner = example(name)
    needs_order = inner.traits.deals or any(one.run > 1 for one in inner.traits.promises)
    if needs_order:
        with pytest.raises(ValueError, match="without Aligned"):
            xs.Aligned(inner, 3, costs=SHORT[: inner.dataset_size])
        return
    plan = xs.Aligned(inner, 3, costs=SHORT[: inner.dataset_size])
    assert sorted(contents(plan.batches(1))) == sorted(contents(inner.batches(1)))
    assert plan.traits._replace(children=(), fingerprint_parts={}, depth=0, align=0) == inner.traits._replace(
        children=(), fingerprint_parts={}, depth=0, align=0
    )


def test_one_reader_of_files_keeps_its_order_too():
    with pytest.raises(ValueError, match="few files"):
        xs.Aligned(xs.BlockShuffled([9, 9], 2, readers=1), 2, costs=SHORT[:18])


@pytest.mark.parametrize("size", [1, 3, 511, 512, 513, 1023, 1025, 1400])
def test_batches_stay_in_their_window_and_a_short_one_stays_last(size):
    plan = xs.Aligned(xs.Sequential(size, 2), 2, costs=SHORT[:size])
    last = max(0, len(plan) // 128 - 1)
    windows = [min(batch[0] // 2 // 128, last) for batch in plan.batches(0)]
    assert windows == sorted(windows) and not plan.traits.shuffles
    check_plan(plan, world_sizes=[2], epochs=2)


@pytest.mark.parametrize(
    ("inner", "lengths"),
    [
        (xs.Chunked(LENGTHS, 256), LENGTHS),
        (xs.Packed(SHORT, 256), SHORT),
        (xs.Packed(LENGTHS, 256, too_long="drop"), LENGTHS),
        (xs.Packed(LENGTHS, 256, too_long="truncate", weights=1 / LENGTHS**0.2), LENGTHS),
        (
            xs.Interleaved([xs.Chunked(LENGTHS[:3000], 256), xs.Packed(SHORT[3000:], 256)]),
            [*LENGTHS[:3000], *SHORT[3000:]],
        ),
    ],
)
def test_by_default_rows_need_equal_work_for_attention(inner, lengths):
    assert busy(inner, lengths, 8) < 0.6 and busy(xs.Aligned(inner, 8), lengths, 8) > 0.96


@pytest.mark.parametrize("scale", [1, 1e-300, 1e300])
def test_runs_cost_alike_and_come_in_no_order(scale):
    plan = xs.Aligned(xs.Shuffled(len(SHORT), 4), 4, costs=SHORT * scale)
    work = np.reshape([SHORT[batch].sum() for batch in plan.batches(0)], (-1, 4))
    assert work.mean() > 0.97 * work.max(axis=1).mean()
    assert abs(np.corrcoef(work.max(axis=1)[:320], np.arange(320) % 64)[0, 1]) < 0.2
    assert np.ptp(work.mean(axis=0)) < 0.03 * work.mean()  # No rank always has the heaviest batch.


def test_a_batch_needs_only_its_own_window():
    asked = []

    class Noting(xs.WrappingPlan):
        def rewrite(self, batches, epoch, numbers):
            asked.extend(numbers.tolist())
            return batches

    xs.Aligned(Noting("noting", xs.Shuffled(6000, 1)), 2, costs=SHORT).batch(0, 3000)
    assert set(asked) == set(range(2944, 3072))


def test_as_a_child_it_keeps_its_runs():
    plan = xs.Interleaved([xs.Aligned(xs.Chunked(half, 256), 8) for half in np.split(LENGTHS, 2)], align=8)
    assert busy(plan, LENGTHS, 8) > 0.95


def test_explain_finds_a_document():
    plan = xs.Aligned(xs.Chunked(LENGTHS[:2000], 256), 2)
    stream, sample = xs.Stream(plan), int(np.argmax(LENGTHS[:2000]))
    wanted = [(step.update, draw.span) for step, batch in stream.run(epochs=1) for draw in batch if draw == sample]
    assert len(wanted) > 2 and [(entry.update, entry.span) for entry in stream.explain(sample=sample)] == wanted


def test_a_banned_sample_gives_its_place_to_one_of_its_class():
    stream = xs.Stream(xs.Aligned(xs.PerClass(np.arange(60) % 5, 2, 2), 2, costs=SHORT[:60]), banned=[7])
    assert 7 not in flat(stream) and all(a % 5 == b % 5 and c % 5 == d % 5 for a, b, c, d in stream)


def test_the_last_step_does_not_join_batches_that_differ_for_an_unknown_reason():
    batches = [[0, 1, 2, 3, 4], [5], [6, 7, 8, 9, 10, 11, 12]]
    plan = xs.Aligned(xs.FromSampler(batches), 4, costs=[1] * 13)
    assert all(any({*own} <= {*batch} for batch in batches) for own in flat(streams(plan, 4)))


def test_it_cannot_adapt_alone_or_as_a_child():
    old, new = (xs.Aligned(xs.Chunked(LENGTHS[:size], 64), 2) for size in (100, 150))
    for wrap in (lambda plan: plan, lambda plan: xs.Interleaved([plan], align=2)):
        with pytest.raises(ValueError, match=r"adapt=True (needs|takes only)"):
            xs.Stream(wrap(new)).restore(xs.Stream(wrap(old)).step(3).checkpoint(), adapt=True)


@pytest.mark.parametrize("call", ["reblend", "adapt"])
@pytest.mark.parametrize("direction", [1, -1])
def test_a_source_does_not_start_again_because_it_is_wrapped_or_unwrapped(call, direction):
    source, other = xs.Chunked(LENGTHS[:100], 64), xs.Shuffled(50, 2)
    old, new = [xs.Stream(xs.Interleaved([one, other], align=2)) for one in (source, xs.Aligned(source, 2))][
        ::direction
    ]
    with pytest.raises(ValueError, match="might be repeated"):
        new.restore(old.step(9).checkpoint(), **{call: True})


@pytest.mark.parametrize(
    ("costs", "message"), [(None, "Pass costs"), ([1] * 5, "costs has 5 entries"), ([1, 1, 1, -1], "negative")]
)
def test_bad_costs_are_refused(costs, message):
    with pytest.raises(ValueError, match=message):
        xs.Aligned(xs.Shuffled(4, 2), 2, costs=costs)


def test_a_subset_of_documents_is_aligned_inside_remapped():
    plan, subset = xs.Chunked([3, 9, 4, 8], 4), [1, 3, 5, 7]
    with pytest.raises(ValueError, match="put Aligned directly around"):
        xs.Aligned(xs.Remapped(plan, subset), 2)
    batches = xs.Remapped(xs.Aligned(plan, 2), subset).batches(0)
    assert sorted(batches) == sorted(xs.Remapped(plan, subset).batches(0))
