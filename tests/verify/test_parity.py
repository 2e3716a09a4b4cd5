import itertools

import numpy as np
import pytest

import xsampler as xs
from xsampler.verify.parity import ROUTES


class Impure(xs.OrderedPlan):
    """From position 14 of epoch 1 on, it depends on how often it was called."""

    def __init__(self):
        super().__init__("impure", {}, dataset_size=99, num_samples=24, batch_size=2)
        self.calls = itertools.count()

    def order(self, epoch):
        shift = next(self.calls) * epoch
        return lambda positions: positions + shift * (positions >= 14)


@pytest.mark.parametrize("route", ROUTES)
def test_a_sound_plan_agrees_in_every_step(route):
    report = xs.check_parity(xs.Shuffled(50, 4), 3, route=route)
    assert report.ok and report.steps == 2 * 3 * 5


def test_the_first_difference_is_reported():
    where = xs.check_parity(Impure(), 3, raises=False).difference
    assert (where.epoch, where.rank, where.step) == (1, 1, 2) and len(where.left) == 2 and where.left != where.right
    with pytest.raises(AssertionError, match="epoch 1, rank 1, step 2"):
        xs.check_parity(Impure(), 3)


def test_a_huge_plan_is_refused_or_checked_in_part():
    with pytest.raises(ValueError, match="max_steps"):
        xs.check_parity(xs.Shuffled(10**12, 4), 2)
    assert xs.check_parity(xs.Shuffled(10**12, 4), 2, max_steps=3).steps == 12


def test_the_datasets_in_a_concatenated_get_their_seeds():
    dataset = xs.Concatenated([xs.Augmented(range(size), lambda n, rng: np.array(n + rng.rand())) for size in (4, 6)])
    assert xs.check_parity(xs.Zipped([xs.Shuffled(4, 2), xs.Shuffled(6, 2)]), 1, epochs=1, dataset=dataset).steps == 3
