"""What a wrapper around a dataset must not swallow: an attribute, an error, or the caller's generators."""

import copy
import itertools
import random
import sys

import numpy as np
import pytest

import xsampler as xs
from tests.noisy import Noisy, with_noise

DRAW = xs.Draw(1, seed=5)
WRAPPERS = {
    "Seeded": xs.Seeded,
    "Augmented": lambda dataset: xs.Augmented(dataset, lambda sample, rng: sample),
    "Concatenated": lambda dataset: xs.Concatenated([dataset, range(3)]),
    "all": lambda dataset: xs.Seeded(xs.Concatenated([xs.Augmented(dataset, lambda sample, rng: sample)])),
}


class Transforming(Noisy):
    transform, offset = None, 0

    def __getitem__(self, index):
        return (self.transform or int)(index) + self.offset


@pytest.mark.parametrize("name", WRAPPERS)
def test_an_attribute_that_is_set_reaches_the_dataset(name):
    dataset = WRAPPERS[name](Transforming(4))
    for offset in (100, 10):
        dataset.transform, dataset.offset = lambda sample: -sample, offset
        assert dataset[DRAW] == offset - 1 and dataset.offset == offset


def test_augmenteds_own_transform_can_still_be_replaced():
    dataset = WRAPPERS["Augmented"](Transforming(4))
    dataset.transform = lambda sample, rng: 7
    assert dataset[DRAW] == 7 and dataset.dataset.transform is None


@pytest.mark.parametrize("transform", [lambda sample, rng=None: 7, lambda *inputs: 7])
def test_a_transform_that_could_be_either_ones_is_refused(transform):
    inner, outer = (WRAPPERS["Augmented"](Transforming(4)) for _ in range(2))
    with pytest.raises(ValueError, match=r"augmented\.dataset\.transform = .*lambda sample, rng"):
        inner.transform = transform
    inner.dataset.transform = transform
    outer.transform = lambda sample, rng: transform(sample, rng)
    assert inner[DRAW] == outer[DRAW] == 7


@pytest.mark.parametrize(("base", "inside"), [(xs.Seeded, lambda one: one), (xs.Concatenated, lambda one: [one])])
def test_what_a_subclass_sets_up_stays_its_own(base, inside):
    class Own(base):
        def __init__(self, dataset):
            super().__init__(inside(dataset))
            self.offset = 1

    inner = Transforming(4)
    dataset = copy.copy(type("Plain", (Own,), {})(inner))
    dataset.offset, dataset.transform = 2, abs
    assert (dataset.offset, inner.offset, inner.transform) == (2, 0, abs)


def test_an_attribute_can_be_deleted_again():
    dataset = xs.Seeded(Transforming(4))
    dataset.offset = 5
    del dataset.offset
    assert dataset[DRAW] == 1


def test_labels_that_are_set_on_a_wrapper_harm_no_dataset():
    parts = [Noisy(2), Noisy(3)]
    both, bare = xs.Concatenated(parts), xs.Seeded([5, 6])
    both.targets, bare.targets = [9] * 5, [0, 1]
    assert (both.targets, parts[1].targets, bare.targets) == ([9] * 5, [0, 1, 2], [0, 1])
    with pytest.raises(ValueError, match=r"each dataset, or all of them together.*vars\(concatenated\)"):
        both.libraries = ["all"]
    vars(both)["libraries"] = ["all"]
    assert both.libraries == ["all"] and parts[0].libraries == ("random", "numpy")


def test_an_attribute_that_the_dataset_refuses_is_refused():
    with pytest.raises(AttributeError):
        xs.Seeded(range(3)).start = 1


class Ending(Noisy):
    def __getitem__(self, index):
        return next(iter(range(index - 2)))


@pytest.mark.parametrize("name", WRAPPERS)
def test_stop_iteration_is_an_error_and_not_a_short_batch(name):
    with pytest.raises(RuntimeError, match="raised StopIteration"):
        WRAPPERS[name](Ending(9)).__getitems__([xs.Draw(5, 0), xs.Draw(2, 0), xs.Draw(6, 0)])
    with pytest.raises(RuntimeError, match="raised StopIteration"):
        WRAPPERS[name](Ending(9))[xs.Draw(2, 0)]


class Mosaic(Noisy):
    """As in YOLO, the partner comes from the images that are still in memory."""

    def __init__(self, size):
        super().__init__(size)
        self.buffer = []

    def __getitem__(self, index):
        if index not in self.buffer:
            self.buffer = [*self.buffer[-15:], index]
        return np.array([index, random.choice(self.buffer), random.random()])


@pytest.mark.parametrize("samples", [1, 8])
@pytest.mark.parametrize("size", [8, 1000])
def test_check_finds_a_sample_that_depends_on_earlier_ones(size, samples):
    with pytest.raises(ValueError, match="because it depends on the samples that were loaded before"):
        xs.Seeded(Mosaic(size)).check(samples)


@pytest.mark.parametrize("wrap", [lambda one: one, lambda one: xs.Concatenated([one, range(3)]), xs.Sliced])
def test_the_first_batch_finds_a_sample_that_depends_on_earlier_ones(wrap):
    draws = [xs.Draw(index, seed=index) for index in range(6)]
    with pytest.raises(ValueError, match=r"depends on the samples that were loaded before.*check=False"):
        wrap(xs.Seeded(Mosaic(8))).__getitems__(draws)
    assert len(wrap(xs.Seeded(Mosaic(8), check=False)).__getitems__(draws)) == 6


def test_check_gives_the_draws_their_attributes():
    dataset = xs.Augmented(range(4), lambda sample, rng, draw: rng.rand(draw.scale * draw.epoch), with_draw=True)
    dataset.check(scale=2, epoch=1)
    with pytest.raises(ValueError, match="No seed changed"):
        dataset.check(scale=2)


def interrupted_at(line, call):
    """Call with a KeyboardInterrupt before this line of xsampler's, and say whether it had that many."""
    lines = itertools.count()

    def trace(frame, event, argument):
        if event == "line" and next(lines) == line:
            raise KeyboardInterrupt
        # A real Ctrl-C cannot come between the end of a `with` block and its lock's release, but this one could.
        module = frame.f_globals.get("__name__", "")  # The functions that old NumPy generates have none.
        inside = module.startswith("xsampler") and frame.f_code.co_name != "while_borrowed"
        return trace if inside else None

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(before)
    return False


def test_ctrl_c_at_any_line_leaves_the_callers_generators_as_they_were():
    dataset = xs.Seeded(xs.Augmented(Noisy(4), with_noise))
    wanted = dataset[DRAW].tolist()
    for line in itertools.count():
        random.seed(1)
        np.random.seed(1)
        if not interrupted_at(line, lambda: dataset[DRAW]):
            break
        assert dataset[DRAW].tolist() == wanted
        assert (random.random(), np.random.rand()) == (random.Random(1).random(), np.random.RandomState(1).rand())
    assert line > 30
