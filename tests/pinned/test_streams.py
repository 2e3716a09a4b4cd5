import pytest

import xsampler as xs
from tests.catalog import PLANS, example
from tests.pinned.streams import NAMES, observed, pinned
from xsampler.config.registry import plan_classes

PINNED = pinned()


@pytest.mark.parametrize("name", NAMES)
def test_the_stream_is_as_it_was(name):
    assert observed(name) == PINNED[name]


@pytest.mark.parametrize("name", PLANS)
def test_the_saved_checkpoint_resumes(name):
    stream = xs.Stream(example(name), rank=2, world_size=3)
    stream.restore(PINNED[name]["checkpoint"])
    assert stream.epoch == 1 and list(stream) == PINNED[name]["after it"]


def test_every_plan_is_pinned_and_no_pin_is_left_unchecked():
    assert {type(example(name)) for name in PLANS} == set(plan_classes().values())
    assert set(PINNED) == set(NAMES)


def test_the_saved_checkpoint_of_format_2_resumes():
    stream = xs.Stream(example("shuffled"), world_size=2, split=3)
    stream.restore(PINNED["split"]["checkpoint"])
    assert (stream.epoch, stream.start_step, PINNED["split"]["checkpoint"]["format"]) == (1, 2, 2)
