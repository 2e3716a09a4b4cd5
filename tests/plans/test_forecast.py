import numpy as np
import pytest

import xsampler as xs
from xsampler.plans.forecast import most_pieces, passes

RANDOM = np.random.RandomState(0)
WEB = RANDOM.lognormal(6, 1.2, 300_000).astype(int) + 1
CORPORA = {
    "equal": (np.full(20_000, 45), 1.15),
    "short": (RANDOM.geometric(1 / 45, 50_000), 1.6),
    "web": (np.append(WEB, [0, 1] * 500), 4),
    "short ones stored together": (np.append(WEB[:30_000], np.full(270_000, 8)), 4),
    "one document": (np.array([10**5]), 1),
}


@pytest.mark.parametrize("name", CORPORA)
def test_no_row_of_chunked_has_more_pieces_and_some_come_near(name):
    lengths, slack = CORPORA[name]
    plan = xs.Chunked(lengths, 4096)
    numbers = np.arange(min(len(plan), 1000))
    seen = max(plan.open_epoch(epoch).take(numbers).sizes.max() for epoch in range(3))
    assert seen <= most_pieces(plan) <= seen * slack


def test_a_blend_has_the_most_pieces_of_its_children_with_one_for_padding():
    plan = xs.Interleaved([xs.Packed([3] * 5 + [16], 16), xs.Chunked([100, 100], 16)])
    assert most_pieces(plan) == 6


@pytest.mark.parametrize("epoch", [0, 1])
def test_passes_are_those_that_the_epoch_makes(epoch):
    inner = xs.Interleaved([xs.Shuffled(4, 1), xs.Shuffled(2, 1)], proportions=[1, 1], num_batches=10)
    plan = xs.Interleaved([xs.Shuffled(50, 1), inner], proportions=lambda e: [1, 1 + 2 * e], num_batches=40)
    counts = np.histogram(np.concatenate(list(plan.batches(epoch))), [0, 50, 54, 56])[0]
    assert passes(plan, epoch) == (counts / [50, 4, 2]).tolist()
