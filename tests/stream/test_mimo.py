import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import xsampler as xs
from tests.catalog import streams
from tests.statistics import assert_fits

PLAN = xs.Sequential(4000, 2)


@given(st.integers(1, 4), st.integers(1, 3), st.floats(0, 1), st.integers(1, 9))
def test_each_column_holds_each_position_and_the_last_rows_are_shared(members, repetitions, shared, batch_size):
    mimo = xs.Mimo(members, batch_repetitions=repetitions, input_repetition=shared)
    positions, rows = mimo.positions(batch_size, xs.Stream(PLAN).step(0)), batch_size * repetitions
    assert positions.shape == (rows, members) and positions.dtype == np.int64
    assert (np.repeat(np.arange(batch_size), repetitions) == np.sort(positions, axis=0).T).all()
    assert not np.ptp(positions[rows - round(rows * shared) :], axis=1).any()


def test_positions_are_keyed_by_seed_epoch_index_and_rank():
    steps = [stream.step(index) for epoch in (0, 1) for stream in streams(PLAN, 2, epoch) for index in (0, 1)]
    drawn = [xs.Mimo(2, seed=seed).positions(32, step).tobytes() for seed in (0, 1, 0) for step in steps]
    assert len(set(drawn)) == 16 and drawn[:8] == drawn[16:]


def test_members_are_shuffled_independently():
    firsts = np.array([xs.Mimo(2).positions(4, step)[0] for step, _ in xs.Stream(PLAN).steps()])
    assert_fits(np.bincount(firsts[:, 0] * 4 + firsts[:, 1]), 125)
