import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import xsampler as xs
from tests.catalog import flat, streams

FORMS = {
    "rows": lambda run: np.array(flat(batch for _, batch in run)),
    "steps": lambda run: [np.array(batch) for _, batch in run],
    "trimmed steps": lambda run: [np.array(batch[: step.num_real]) for step, batch in run],
    "trimmed rows": lambda run: flat(batch[: step.num_real] for step, batch in run),
}


@settings(max_examples=500)
@given(
    *(st.integers(1, top) for top in (50, 5, 8, 2)),
    st.sampled_from(["even", "pad", "pad_full", "uneven"]),
    st.sampled_from(list(FORMS)),
)
def test_results_come_back_in_dataset_order(n, batch_size, world_size, merge, tail, form):
    plan = xs.Shuffled(n, batch_size)
    results = [FORMS[form](list(stream.steps())) for stream in streams(plan, world_size, 2, tail=tail, merge=merge)]
    assert xs.in_dataset_order(plan, results, epoch=2, merge=merge).tolist() == list(range(n))


def test_the_steps_of_one_tail_are_not_taken_for_the_rows_of_another():
    assert xs.in_dataset_order(xs.Sequential(5, 2), [[[0, 1], [4]], [[2, 3], [4]]]).tolist() == list(range(5))


def test_a_row_may_be_an_array_and_batches_may_vary():
    plan = xs.Bucketed(np.arange(30) % 7 + 1, max_tokens=14)
    results = [[np.outer(batch, [1, 10]) for batch in stream] for stream in streams(plan, 3)]
    assert xs.in_dataset_order(plan, results, epoch=0).tolist() == [[i, 10 * i] for i in range(30)]


def test_a_plan_that_shuffles_needs_the_epoch():
    plan = xs.Shuffled(10, 2)
    results = [flat(stream) for stream in streams(plan, 2, 3)]
    with pytest.raises(ValueError, match="Pass epoch="):
        xs.in_dataset_order(plan, results)
    assert xs.in_dataset_order(plan, results, epoch=3).tolist() == list(range(10))


def test_results_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match=r"results_by_rank\[1\] has 1 results"):
        xs.in_dataset_order(xs.Sequential(4, 2), [[0, 1], [2]])
    with pytest.raises(ValueError, match="more than once"):
        xs.in_dataset_order(xs.Tiled(xs.Sequential(1, 1), 2), [[0, 0]])


def test_a_lone_row_as_wide_as_a_batch_is_not_taken_for_a_step():
    rows = np.arange(72).reshape(9, 8)
    assert np.array_equal(xs.in_dataset_order(xs.Sequential(9, 8), [rows[:8], rows[8:]]), rows)
