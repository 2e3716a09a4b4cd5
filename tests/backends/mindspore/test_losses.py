"""A stage that could drop, replace or regroup samples is an error before the first step."""

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
import pytest
from mindspore.dataset import vision

import xsampler as xs
import xsampler_mindspore as xm
from tests.backends.mindspore.routes import ROUTES, build, every_route, iterator, rows
from tests.backends.mindspore.sink import sinking

PLAN, BATCHES = xs.Sequential(12, 4), [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11]]
MODES = ds.config.ErrorSamplesMode
forgiving = pytest.mark.parametrize("mode", [MODES.SKIP, MODES.REPLACE], ids=["skip", "replace"])


def source(bad):
    """The bad sample's picture is too small for the C++ op `CenterCrop`, as a corrupt file is for `Decode`."""
    return [(np.float32([n]), np.zeros((1, 1) if n == bad else (9, 9), np.float32)) for n in range(12)]


def checked(number, picture):
    if picture.shape[-1] < 9 or picture.size % 81:
        raise OSError("corrupt")
    return number, picture


def samples(bad, **order):
    return ds.GeneratorDataset(source(bad), ["number", "picture"], **(order or {"shuffle": False}))


def cropped(dataset):
    return dataset.map(vision.Crop((0, 0), 9), "picture", num_parallel_workers=2)


PIPELINES = {
    "filter": lambda bad, sampler: samples(bad, sampler=sampler).filter(lambda n, picture: picture.size > 1).batch(4),
    "op": lambda bad, sampler: cropped(samples(bad, sampler=sampler)).batch(4),
    "function": lambda bad, sampler: samples(bad, sampler=sampler).map(checked, ["number", "picture"]).batch(4),
    "whole-batches": lambda bad, sampler: xm.batched_dataset(
        source(bad), ["number", "picture"], sampler, transform=checked
    ),
    "resampled": lambda bad, sampler: xm.resampled(cropped(samples(bad)), sampler),
}
every_pipeline = pytest.mark.parametrize("name", PIPELINES)


def numbers(row):
    return row[0].reshape(-1).astype(int).tolist()


def refused(name):
    return pytest.raises(ValueError, match=r"\.filter.*Remapped" if name == "filter" else "skip or replace.*RETURN")


@forgiving
@every_pipeline
@pytest.mark.parametrize("loop", [lambda sampler, dataset: dataset, lambda sampler, dataset: sampler.steps(dataset)])
def test_any_loop_raises_before_its_first_batch(mode, name, loop):
    sampler = xm.Sampler(PLAN)
    dataset = PIPELINES[name](11, sampler)
    ds.config.set_error_samples_mode(mode)
    with refused(name):
        next(iter(loop(sampler, dataset)))


@pytest.mark.skipif("batch_sampler" not in ROUTES, reason="it came with MindSpore 2.5")
@forgiving
def test_an_error_mode_is_refused_only_where_there_is_a_map(mode):
    ds.config.set_error_samples_mode(mode)
    dataset = samples(None, batch_sampler=xm.BatchSampler(PLAN))
    assert list(map(numbers, iterator(dataset))) == BATCHES
    with refused("function"):
        iterator(dataset.map(lambda number: number))


@every_pipeline
@pytest.mark.parametrize("sink", [False, True])
def test_training_raises_before_it_saves_a_step(name, sink, tmp_path):
    ds.config.set_error_samples_mode(MODES.SKIP)
    sampler = xm.Sampler(PLAN)
    dataset = PIPELINES[name](5, sampler).project("number")
    callback = xm.SamplerCallback(sampler, path=tmp_path / "last.ckpt", every=1)
    with sinking(ms.PYNATIVE_MODE), refused(name):
        ms.train.Model(ms.nn.Dense(1, 1)).train(1, dataset, [callback], dataset_sink_mode=sink)
    assert not list(tmp_path.iterdir())


def test_the_advice_for_a_filter_works():
    kept = [index for index in range(12) if index != 5]
    sampler = xm.Sampler(xs.Remapped(xs.Sequential(11, 4), kept, dataset_size=12))
    dataset = cropped(samples(5, sampler=sampler)).batch(4)
    assert [numbers(row) for _, row in sampler.steps(iterator(dataset))] == [[0, 1, 2, 3], [4, 6, 7, 8], [9, 10, 11]]


def test_the_advice_for_an_error_mode_works():
    class Forgiving(list):
        def __getitem__(self, index):
            try:
                return checked(*super().__getitem__(index))
            except OSError:
                return self[0]

    dataset = xm.batched_dataset(Forgiving(source(5)), ["number", "picture"], xm.BatchSampler(PLAN))
    assert list(map(numbers, iterator(dataset))) == [[0, 1, 2, 3], [4, 0, 6, 7], [8, 9, 10, 11]]


@pytest.mark.parametrize(
    ("finish", "message"),
    [
        (lambda rows: rows.skip(1).batch(4), r"\.skip\(1\) would drop"),
        (lambda rows: rows.shuffle(4).batch(4), "undo the plan's batches"),
        (lambda rows: rows.batch(4).batch(4), "whole batches already"),
        (lambda rows: rows.bucket_batch_by_length(["number"], [2], [4, 4]), "Use the plan Bucketed"),
    ],
)
def test_stages_that_change_the_batches_are_refused_in_a_plain_loop_too(finish, message):
    with pytest.raises(ValueError, match=message):
        next(iterator(finish(samples(None, sampler=xm.Sampler(PLAN)))))


@every_route
def test_a_second_batch_is_refused(route):
    with pytest.raises(ValueError, match="whole batches already"):
        rows(build(PLAN, route)[1].batch(2))


@pytest.mark.parametrize(
    ("finish", "message"),
    [
        (lambda rows: rows.take(11).batch(4), r"\.take\(11\) ends inside a batch"),
        (lambda rows: rows.padded_batch(5), "cut batches of 4 wrongly"),
    ],
)
def test_steps_refuses_a_stage_that_cuts_a_batch(finish, message):
    sampler = xm.Sampler(PLAN)
    with pytest.raises(ValueError, match=message):
        next(sampler.steps(finish(samples(None, sampler=sampler))))


@pytest.mark.filterwarnings("error::xsampler.SamplerWarning")
@pytest.mark.parametrize("finish", [lambda rows: rows.skip(0).take(13).batch(4), lambda rows: rows.batch(4).take(3)])
def test_a_skip_or_take_that_drops_nothing_is_allowed(finish):
    sampler = xm.Sampler(PLAN)
    assert len(rows(row for _, row in sampler.steps(iterator(finish(samples(None, sampler=sampler)))))) == 3
