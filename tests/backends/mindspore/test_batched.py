import threading
import time

import mindspore as ms
import numpy as np
import pytest

import xsampler as xs
import xsampler_mindspore as xm
from tests.backends.mindspore.routes import iterator, rows
from tests.catalog import expected

PLAN = xs.Shuffled(30, 4)


class Uneven:
    """Some batches take longer than the next, so that workers finish out of order."""

    def __getitem__(self, index):
        time.sleep(0.01 * (index % 7 == 0))
        return index, np.full((2, 3), index, dtype=np.float32), f"sample {index}"


@pytest.mark.parametrize("processes", [False, True])
def test_columns_are_stacked_in_order_by_parallel_workers(processes):
    sampler = xm.BatchSampler(PLAN)
    options = {"num_parallel_workers": 2, "python_multiprocessing": processes}
    dataset = xm.batched_dataset(Uneven(), ["index", "image", "name"], sampler, **options)
    for epoch in sampler.epochs(2):
        batches = list(iterator(dataset))
        assert rows(batches) == expected(PLAN, epoch)
        for index, image, name in batches:
            assert image.shape == (len(index), 2, 3) and image.dtype == np.float32 and (image[:, 1, 2] == index).all()
            assert name.tolist() == [f"sample {i}" for i in index]


def test_transform_works_on_samples_and_collate_fn_on_batches():
    def pad(tokens, lengths):
        return np.array([np.pad(row, (0, max(lengths) - len(row))) for row in tokens]), np.array(lengths)

    source = [np.arange(1, 2 + n % 5) for n in range(30)]
    plan = xs.Bucketed(list(map(len, source)), max_tokens=12)
    options = {"transform": lambda tokens: (10 * tokens, len(tokens)), "collate_fn": pad}
    batches = list(iterator(xm.batched_dataset(source, ["tokens", "length"], xm.BatchSampler(plan), **options)))
    assert [tokens.sum(1).tolist() for tokens, _ in batches] == [
        [10 * source[i].sum() for i in b] for b in plan.batches(0)
    ]


class InOneFile:
    """It is safe on threads. Forked workers would move each other's place in the file."""

    def __init__(self, file):
        self.file, self.lock = file, threading.Lock()

    def __len__(self):
        return 30

    def __getitem__(self, index):
        with self.lock:
            self.file.seek(index)
            time.sleep(0.001)
            return self.file.read(1)[0]


def drawing(samples):
    return np.array(samples) + int(np.random.rand())


def test_a_random_collate_fn_that_would_hang_its_process_is_an_error_whose_advice_works():
    def built(**options):
        options["collate_fn"] = lambda samples: (ms.Tensor(drawing(samples)) * 1).asnumpy()
        return xm.batched_dataset(range(30), "x", xm.BatchSampler(PLAN), **options)

    with pytest.raises(ValueError, match="python_multiprocessing=False"):
        built()
    assert rows(built(python_multiprocessing=False)) == expected(PLAN)


def test_a_random_collate_fn_is_seeded_though_the_source_is_random_too():
    rng = np.random.default_rng()

    def drawn():
        options = {"transform": lambda _: rng.random(), "collate_fn": lambda samples: [np.random.rand(), *samples]}
        dataset = xm.batched_dataset(range(30), ["x"], xm.BatchSampler(PLAN), **options)
        return [batch[0] for batch in rows(dataset)]

    assert drawn() == drawn()


def test_beside_a_random_collate_fn_the_source_stays_on_threads(tmp_path):
    (tmp_path / "bytes").write_bytes(bytes(range(30)))
    with open(tmp_path / "bytes", "rb", buffering=0) as file:
        options = {"collate_fn": drawing, "num_parallel_workers": 2}
        assert rows(xm.batched_dataset(InOneFile(file), "x", xm.BatchSampler(PLAN), **options)) == expected(PLAN)


def test_a_sample_that_cannot_reach_a_random_collate_fn_is_an_error_whose_advice_works():
    def load(**options):
        source = [lambda index=index: index for index in range(30)]
        options["collate_fn"] = lambda functions: drawing([function() for function in functions])
        return rows(xm.batched_dataset(source, "x", xm.BatchSampler(PLAN), **options))

    with pytest.raises(ValueError, match=r"cannot be sent there.*python_multiprocessing=True"):
        load()
    assert load(python_multiprocessing=True) == expected(PLAN)


@pytest.mark.parametrize("also_global", [False, True])
def test_a_collate_fn_with_a_generator_of_its_own_does_not_repeat(also_global):
    rng, sampler = np.random.RandomState(0), xm.BatchSampler(PLAN)

    def collate(samples):
        return [rng.randint(10**9) + int(also_global and np.random.rand())]

    dataset = xm.batched_dataset(range(30), "x", sampler, collate_fn=collate, num_parallel_workers=2)
    drawn = [batch[0] for _ in sampler.epochs(3) for batch in rows(dataset)]
    assert len(set(drawn)) == len(drawn) == 24


def test_a_collate_fn_that_draws_nothing_runs_on_a_thread_and_touches_no_generator():
    seen = []

    def collate(samples):
        seen.append(np.random.get_state()[1][0])
        return np.array(samples)

    np.random.seed(3)
    dataset = xm.batched_dataset(range(30), "x", xm.BatchSampler(PLAN), collate_fn=collate)
    assert len(seen) == 1 and rows(dataset) == expected(PLAN)
    assert seen[1:] == [3] * 8


def test_a_sample_that_fails_in_the_trial_is_an_error_only_if_it_is_not_banned_by_then():
    def dataset(sampler):
        return xm.batched_dataset(range(8), "x", sampler, transform=lambda index: 8 // index, collate_fn=drawing)

    with pytest.raises(RuntimeError, match="by zero"):
        rows(dataset(xm.BatchSampler(xs.Sequential(8, 4))))
    sampler = xm.BatchSampler(xs.Sequential(8, 4))
    built = dataset(sampler)
    sampler.ban([0])
    assert rows(built) == [[8, 4, 2], [2, 1, 1, 1]]


def test_a_sample_may_be_a_dict():
    source = [{"b": -n, "a": n} for n in range(30)]
    assert rows(xm.batched_dataset(source, ["a", "b"], xm.BatchSampler(PLAN))) == expected(PLAN)


@pytest.mark.parametrize(
    ("source", "message"),
    [([np.zeros(n) for n in range(30)], "pad in collate_fn"), ([(n, n) for n in range(30)], "There are 2 columns")],
)
def test_samples_that_make_no_batch_are_explained(source, message):
    with pytest.raises(RuntimeError, match=message):
        rows(xm.batched_dataset(source, ["x"], xm.BatchSampler(PLAN)))


@pytest.mark.parametrize("crops", [[np.zeros((4, 4)), np.zeros((2, 2))], ([0, 0], [0]), [[np.zeros(2)], [np.zeros(3)]]])
def test_ragged_crops_name_collate_fn(crops):
    dataset = xm.batched_dataset([(crops, 0)] * 4, ["crops", "label"], xm.BatchSampler(xs.Sequential(4, 2)))
    with pytest.raises(RuntimeError, match="collate_fn"):
        next(iterator(dataset))
