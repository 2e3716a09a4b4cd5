import pickle
import random
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import xsampler as xs
from tests.noisy import Noisy, with_noise

DRAWS = [xs.Draw(index % 10, seed) for seed, index in enumerate(range(40))]


def slowly(sample, rng=np.random):
    first = rng.rand()
    time.sleep(0.001)
    return np.array([first, rng.rand()])


class Slow(Noisy):
    def __getitem__(self, index):
        return slowly(index)


def seeded():
    return xs.Seeded(Noisy(10))


def augmented():
    return xs.Augmented(Noisy(10, ()), with_noise)


both = pytest.mark.parametrize("make", [seeded, augmented])


def test_every_generator_and_every_wrapper_draws_numbers_of_its_own():
    seeds = []
    dataset = xs.Augmented(xs.Seeded(xs.Augmented(Noisy(10), with_noise), reseed=seeds.append), with_noise)
    numbers = [*np.array(dataset.__getitems__(DRAWS))[:, 1:].flat, *(np.random.RandomState(s).rand() for s in seeds)]
    assert len(set(numbers)) == 5 * len(DRAWS)


def test_rng_is_a_random_state_with_the_draws_seed():
    assert augmented()[xs.Draw(4, 77)].tolist() == [4, np.random.RandomState(77).rand()]


@both
def test_the_callers_generators_are_undisturbed_even_by_an_error(make):
    def after(call):
        random.seed(1)
        np.random.seed(1)
        np.random.randn()  # This leaves half a pair behind.
        call()
        return random.random(), np.random.randn(), np.random.rand()

    def fail():
        with pytest.raises(IndexError):
            xs.Seeded([])[DRAWS[0]]

    assert after(lambda: None) == after(lambda: make()[DRAWS[0]]) == after(fail)


@pytest.mark.parametrize("dataset", [xs.Seeded(Slow(10)), xs.Augmented(range(10), slowly)])
def test_threads_get_what_one_thread_gets(dataset):
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(dataset.__getitem__, DRAWS)), dataset.__getitems__(DRAWS))


@both
def test_length_labels_and_pickling_pass_through(make):
    dataset = pickle.loads(pickle.dumps(make()))
    assert len(dataset) == 10 and xs.ClassIndex(dataset).counts.tolist() == [4, 3, 3]
    assert dataset.targets == Noisy(10).targets and np.array_equal(dataset[DRAWS[3]], make()[DRAWS[3]])


@both
@pytest.mark.parametrize("index", [3, np.int64(3)])
def test_a_plain_index_is_an_error(make, index):
    with pytest.raises(TypeError, match="seeded=True"):
        make()[index]


class Private(Noisy):
    generator = random.Random()

    def __getitem__(self, index):
        return {"image": (np.zeros(2), self.generator.random()), "name": "a", "box": None}


def test_check_finds_a_private_generator_and_a_dataset_that_is_not_random():
    seeded().check()
    xs.Seeded(Private(10), reseed=Private.generator.seed).check()
    with pytest.raises(ValueError, match=r"differently with the same seed.*reseed="):
        xs.Seeded(Private(10)).check()
    with pytest.raises(ValueError, match="No seed changed"):
        xs.Seeded(Noisy(10, ())).check()
