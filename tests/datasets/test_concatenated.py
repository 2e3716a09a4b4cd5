from types import SimpleNamespace

import numpy as np
import pytest

import xsampler as xs


def noisy(sample, rng):
    return (*sample, rng.randint(10**9))


def test_it_lays_datasets_end_to_end():
    both = xs.Concatenated(["abc", "", "XY"])
    assert "".join(both) == "abcXY" and both[-1] == "Y" and both[np.int64(3)] == "X"
    assert both.__getitems__([4, 0, 1, 3]) == ["Y", "a", "b", "X"]
    with pytest.raises(IndexError, match="outside the 5 samples"):
        both[-6]
    with pytest.raises(TypeError, match=r"datasets\[1\] is 7"):
        xs.Concatenated(["abc", 7])


def test_each_dataset_gets_the_seed_and_an_outer_augmentation_draws_other_numbers():
    first, second = xs.Augmented([(0,), (1,)], noisy), xs.Seeded([(2,), (3,)])
    both = xs.Concatenated([second, first])
    assert both[xs.Draw(3, 7)] == both.__getitems__([xs.Draw(3, 7)])[0] == first[xs.Draw(1, 7)]
    assert both.seeds_global_generators and not xs.Concatenated([first]).seeds_global_generators
    assert len(set(xs.Augmented(both, noisy)[xs.Draw(3, 7)])) == 3


def test_it_has_its_datasets_labels():
    class Labelled(SimpleNamespace):
        __getitem__ = None

        def __len__(self):
            return len(self.targets)

    both = xs.Concatenated([Labelled(targets=[1, 0]), xs.Seeded(Labelled(targets=[2]))])
    assert xs.ClassIndex(both).class_numbers().tolist() == [1, 0, 2]
