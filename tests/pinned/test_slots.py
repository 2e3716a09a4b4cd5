import random

import numpy as np
import pytest

import xsampler as xs
from tests.noisy import DRAWS, Noisy
from tests.pinned.slots import PINNED
from xsampler.algorithms import op_seeds
from xsampler.algorithms.seeds import NUMPY, OPENCV, opencv_seed

DRAW = xs.Draw(0, seed=2024)


def test_reseed_gets_its_seed():
    seeds = []
    xs.Seeded(Noisy(1), reseed=seeds.append, check=False)[DRAW]
    assert seeds == [PINNED["reseed"]]


def test_python_and_numpy_get_theirs():
    wanted = [0, random.Random(PINNED["random"]).random(), np.random.RandomState(PINNED["numpy"]).rand()]
    assert xs.Seeded(Noisy(1))[DRAW].tolist() == wanted


@pytest.mark.parametrize(("library", "seeding"), [("cv2", "setRNGSeed"), ("torch", "manual_seed")])
def test_opencv_and_torch_get_theirs(library, seeding):
    getattr(pytest.importorskip(library), seeding)(PINNED[library])
    wanted = DRAWS[library]()
    assert xs.Seeded(Noisy(1, [library]))[DRAW].tolist() == [0, wanted]


def test_the_seeds_of_mindspores_ops_follow_from_the_same_pins_without_mindspore():
    def two(seed):
        return [op_seeds.usable(seed), op_seeds.after(seed)]

    seeds = xs.Stream(xs.Sequential(4, 2), rank=1, world_size=2, tail="pad").step(0).seeds
    key = op_seeds.pipeline_key(1, (1, 0, 0, 0, 0, 0, 1))
    assert [[two(seed) for seed in seeds]] == PINNED["ops in a source"]
    assert [[two(seed ^ op_seeds.mask(1)) for seed in seeds]] == PINNED["ops in an unseeded source"]
    transforms = [[seed for n in (0, 1) for seed in two(op_seeds.of_transform(own, n)[1])] for own in seeds]
    assert [transforms] == PINNED["ops in transforms"]
    assert [two(op_seeds.of_collate(seeds[0]))] == PINNED["ops in collate_fn"]
    assert [two(op_seeds.of_call(op_seeds.part_key(key, 1), 1, call)) for call in (0, 1)] == PINNED["ops in a map"]
    assert op_seeds.of_pipeline(key) == PINNED["a map's ops"] and op_seeds.usable(5489) == 5490
    own = op_seeds.of_worker(DRAW.seed)
    assert (own[NUMPY], opencv_seed(own[OPENCV])) == (PINNED["numpy"], PINNED["cv2"])
