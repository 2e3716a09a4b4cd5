import collections
import multiprocessing
import pickle
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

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


def unchanged(sample, rng):
    return sample


wrappers = pytest.mark.parametrize("wrap", [xs.Seeded, lambda one, **options: xs.Augmented(one, unchanged, **options)])


class Making(Noisy):
    """Each sample is made anew, and the loads are listed."""

    def __init__(self, make):
        super().__init__(10)
        self.make, self.loads = make, []

    def __getitem__(self, index):
        self.loads.append(index.seed)
        return self.make(self)


class Bare:
    """It has no `==`, cannot be pickled, and refers to itself."""

    def __init__(self, value):
        self.value, self.lock, self.itself = value, threading.Lock(), self


def endless():
    items = []
    items.append(items)
    return items


HOLDERS = {
    "number": lambda number: number,
    "nan": lambda number: (float("nan"), np.array([np.nan, number]), np.float32("nan"), complex(number, np.nan)),
    "image": lambda number: Image.fromarray(np.full((2, 2), number, np.float32)),
    "dict": lambda number: {"a": [None, b"x", {3: str(number)}], float("nan"): object(), Bare(0): {1, 2}},
    "object": Bare,
    "ragged": lambda number: np.array([np.zeros(2), SimpleNamespace(x=number), None], dtype=object),
    "records": lambda number: np.array([(1, number)], np.dtype([("a", "i1"), ("b", "f8")], align=True)),
    "large": lambda number: np.broadcast_to(number, (10**5, 10**5)),
    "cycle": lambda number: [endless(), number],
}


@wrappers
@pytest.mark.parametrize("name", HOLDERS)
def test_the_first_draws_pass_without_randomness_and_fail_with_a_private_generator(wrap, name):
    assert len(wrap(Making(lambda _: HOLDERS[name](0.5))).__getitems__(DRAWS)) == len(DRAWS)
    dataset = wrap(Making(lambda _: HOLDERS[name](Private.generator.random())))
    for _ in range(2):  # Catching the error does not switch the check off.
        with pytest.raises(ValueError, match=r"differently with the same seed.*reseed=.*check=False"):
            dataset.__getitems__(DRAWS)


@wrappers
def test_a_sample_may_hold_a_shared_object_or_an_iterator(wrap):
    samples = wrap(Making(lambda dataset: (dataset, iter("ab")))).__getitems__(DRAWS)
    assert {"".join(letters) for _, letters in samples} == {"ab"}


def test_the_advice_of_that_error_works():
    generator = Private.generator
    reseeded = xs.Seeded(Private(10), reseed=generator.seed)
    assert reseeded.__getitems__(DRAWS)[0]["image"][1] == reseeded[DRAWS[0]]["image"][1]
    assert len(xs.Augmented(xs.Seeded(Private(10), check=False), unchanged).__getitems__(DRAWS)) == len(DRAWS)
    with pytest.raises(ValueError, match="wrap a random dataset in Seeded"):
        xs.Augmented(Noisy(10), unchanged)[DRAWS[0]]
    assert xs.Augmented(xs.Seeded(Noisy(10)), unchanged)[DRAWS[0]][0] == 0


@wrappers
def test_eight_draws_are_loaded_again_in_reverse_order_and_only_by_the_outer_wrapper(wrap):
    inner = Making(lambda _: 0)
    dataset = wrap(wrap(inner))
    for start in (0, 5, 10):
        dataset.__getitems__(DRAWS[start : start + 5])
    assert inner.loads == [0, 1, 2, 3, 4, 4, 3, 2, 1, 0, 5, 6, 7, 8, 9, 7, 6, 5, 10, 11, 12, 13, 14]


@wrappers
def test_the_check_changes_no_sample_and_no_generator(wrap):
    def outcome(check):
        random.seed(1)
        np.random.seed(1)
        inner = Making(lambda _: random.random() + np.random.rand() < 3)
        dataset = xs.Concatenated([xs.Augmented(wrap(inner, check=check), with_noise), Noisy(3)])
        samples = dataset.__getitems__([*DRAWS[:3], xs.Draw(11, 0), *DRAWS[3:]])
        return [sample.tolist() for sample in samples], random.random(), np.random.rand()

    assert outcome(True) == outcome(False)


@wrappers
def test_threads_share_the_check(wrap):
    inner = Making(lambda _: time.sleep(0.001))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(wrap(inner).__getitem__, DRAWS)) == [None] * len(DRAWS)
    assert 8 <= list(collections.Counter(inner.loads).values()).count(2) < 12


def count_loads(dataset, counts):
    dataset.loads.clear()
    dataset.__getitems__(DRAWS)
    counts.put(len(dataset.loads))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="it forks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_each_process_checks_once():
    context, dataset = multiprocessing.get_context("fork"), xs.Seeded(Making(lambda _: 0))
    counts = context.Queue()
    count_loads(dataset, counts)
    count_loads(dataset, counts)
    assert [counts.get(timeout=30) for _ in range(2)] == [48, 40]
    child = context.Process(target=count_loads, args=(dataset, counts))
    child.start()
    assert counts.get(timeout=30) == 48
    child.join()
