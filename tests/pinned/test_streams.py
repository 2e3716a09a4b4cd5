import pytest

import xsampler as xs
from tests.catalog import ANY_LAYOUT, ENDING, PLANS, example
from tests.pinned.streams import NAMES, blended, observed, pinned
from xsampler.config import plan_classes

PINNED = pinned()


@pytest.mark.parametrize("name", NAMES)
def test_the_stream_is_as_it_was(name):
    now, then = observed(name), PINNED[name]
    if "checkpoint" in then and "sampler_defaults" not in then["checkpoint"]:
        assert now["checkpoint"].pop("sampler_defaults") == 2  # It tells a new run from the one that was pinned.
    if "checkpoint" in then and then["checkpoint"]["format"] < now["checkpoint"]["format"]:
        assert '"kind": "interleaved"' in then["checkpoint"]["plan"]  # Its state now has more keys.
        kept = then["checkpoint"].keys() - {"format", "checksum"}
        now, then = ({**one, "checkpoint": {key: one["checkpoint"][key] for key in kept}} for one in (now, then))
    assert now == then


@ANY_LAYOUT
@pytest.mark.parametrize("name", PLANS)
def test_the_saved_checkpoint_resumes(name):
    stream = xs.Stream(example(name), rank=2, world_size=3, tail="pad")
    stream.restore(PINNED[name]["checkpoint"])
    assert stream.epoch == 1 and list(stream) == PINNED[name]["after it"]


def test_every_plan_is_pinned_and_no_pin_is_left_unchecked():
    assert {type(example(name)) for name in PLANS} == set(plan_classes().values()) - ENDING
    assert set(PINNED) == set(NAMES)


def test_the_saved_checkpoint_of_format_2_resumes():
    stream = xs.Stream(example("shuffled"), world_size=2, split=3, tail="pad")
    stream.restore(PINNED["split"]["checkpoint"])
    assert (stream.epoch, stream.start_step, PINNED["split"]["checkpoint"]["format"]) == (1, 2, 2)


def test_the_saved_checkpoint_of_format_3_resumes():
    stream = xs.Stream(blended([1, 3], 12), tail="pad", batches_per_update={0: 2, 3: 4})
    stream.restore(PINNED["reblended"]["checkpoint"])
    assert [[step.update, batch] for step, batch in stream.run(updates=12)] == PINNED["reblended"]["after it"]
