"""Ops that run on the card (DVPP). A CPU cannot run them, so this shows the error and its advice."""

import mindspore.dataset as ds
import numpy as np
import pytest
from mindspore.dataset import vision

import xsampler as xs
import xsampler_mindspore as xm
from tests.backends.mindspore.routes import rows

pytestmark = pytest.mark.skipif(
    not hasattr(ds.config, "set_multiprocessing_start_method"), reason="this MindSpore cannot spawn"
)
IMAGES = [np.arange(8 * 8 * 3, dtype=np.uint8).reshape(8, 8, 3) + number for number in range(8)]


def load(transform):
    sampler = xm.BatchSampler(xs.Shuffled(8, 4))
    return rows(xm.batched_dataset(xs.Seeded(IMAGES), "image", sampler, transform=transform, num_parallel_workers=2))


@pytest.mark.parametrize("hidden", [False, True])
def test_in_a_forked_worker_such_an_op_is_an_error_at_the_first_batch(hidden):
    op = vision.Resize(6).device("Ascend")
    with pytest.raises(RuntimeError, match=r'Resize runs on the card.*"spawn"'):
        load((lambda image: op(image)) if hidden else [op])


class OnlyIfTheCardIsUsable(vision.RandomCrop):
    """It is marked for the card, so it meets the same check. But it runs on the CPU."""

    def __init__(self):
        super().__init__(4)
        self.device_target = "Ascend"


@pytest.mark.slow
def test_spawned_workers_take_it_and_give_the_same_samples():
    wanted = load([vision.RandomCrop(4)])
    ds.config.set_multiprocessing_start_method("spawn")
    try:
        assert load([OnlyIfTheCardIsUsable()]) == wanted
    finally:
        ds.config.set_multiprocessing_start_method("fork")
