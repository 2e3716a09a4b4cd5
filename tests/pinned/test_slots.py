import random

import numpy as np
import pytest

import xsampler as xs
from tests.noisy import DRAWS, Noisy
from tests.pinned.slots import PINNED

DRAW = xs.Draw(0, seed=2024)


def test_reseed_gets_its_seed():
    seeds = []
    xs.Seeded(Noisy(1), reseed=seeds.append)[DRAW]
    assert seeds == [PINNED["reseed"]]


def test_python_and_numpy_get_theirs():
    wanted = [0, random.Random(PINNED["random"]).random(), np.random.RandomState(PINNED["numpy"]).rand()]
    assert xs.Seeded(Noisy(1))[DRAW].tolist() == wanted


@pytest.mark.parametrize(("library", "seeding"), [("cv2", "setRNGSeed"), ("torch", "manual_seed")])
def test_opencv_and_torch_get_theirs(library, seeding):
    getattr(pytest.importorskip(library), seeding)(PINNED[library])
    wanted = DRAWS[library]()
    assert xs.Seeded(Noisy(1, [library]))[DRAW].tolist() == [0, wanted]
