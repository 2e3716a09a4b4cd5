"""A stage that drops or replaces a sample is an error before any wrong step. One that could, but does not, is not."""

import time

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
import pytest
from mindspore.dataset import vision

import xsampler as xs
import xsampler_mindspore as xm
from tests.backends.mindspore.routes import ROUTES, iterator, rows
from tests.backends.mindspore.sink import sinking
from tests.backends.mindspore.test_callback import Watcher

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


@forgiving
@every_pipeline
@pytest.mark.parametrize("bad", [0, 5, 11])
def test_steps_raises_at_the_first_wrong_batch(mode, name, bad):
    ds.config.set_error_samples_mode(mode)
    sampler, seen = xm.Sampler(PLAN), []
    with pytest.raises(RuntimeError, match=r"\.filter has dropped" if name == "filter" else "skip or replace"):
        for _, row in sampler.steps(iterator(PIPELINES[name](bad, sampler))):
            seen.append(numbers(row))
            time.sleep(0.02)  # The pipeline reads ahead, and meets the bad sample early.
    assert seen == BATCHES[: bad // 4]


@forgiving
@every_pipeline
def test_with_no_bad_sample_nothing_changes(mode, name):
    ds.config.set_error_samples_mode(mode)
    sampler = xm.Sampler(PLAN)
    dataset = PIPELINES[name](None, sampler)
    assert dataset.get_dataset_size() == 3 and dataset.output_shapes() == [[4, 1], [4, 9, 9]]
    running = dataset.create_dict_iterator(2, output_numpy=True)
    seen = [row for _ in sampler.epochs(2) for _, row in sampler.steps(running)]
    assert [numbers([row["number"]]) for row in seen] == BATCHES * 2 and set(seen[0]) == {"number", "picture"}


@pytest.mark.skipif("batch_sampler" not in ROUTES, reason="it came with MindSpore 2.5")
@forgiving
def test_the_batch_sampler_route_is_watched_too_also_after_set_init_step(mode):
    def failing(number):
        return number if 9 not in number else 1 / 0

    ds.config.set_error_samples_mode(mode)
    sampler = xm.BatchSampler(PLAN)
    dataset = samples(None, batch_sampler=sampler).map(lambda number: number)
    dataset.set_init_step(1)
    running = iterator(dataset)
    assert list(map(numbers, running)) == BATCHES[1:] and sampler.check_delivered() is None
    with pytest.raises(RuntimeError, match="skip or replace"):
        list(sampler.steps(samples(None, batch_sampler=sampler).map(failing)))


@forgiving
@every_pipeline
@pytest.mark.parametrize("sink", [False, True])
def test_the_callback_raises_before_it_saves_a_wrong_step(mode, name, sink, tmp_path):
    ds.config.set_error_samples_mode(mode)
    sampler = xm.Sampler(PLAN)
    dataset = PIPELINES[name](5, sampler).project("number")
    callbacks = [xm.SamplerCallback(sampler, path=tmp_path / "last.ckpt", every=1), Watcher(None)][: 2 - sink]
    with sinking(ms.PYNATIVE_MODE), pytest.raises((RuntimeError, ValueError), match=r"filter|skip or replace"):
        ms.train.Model(ms.nn.Dense(1, 1)).train(1, dataset, callbacks, dataset_sink_mode=sink)
    assert callbacks[0].step is None or callbacks[0].step.index == 0


def test_a_plain_loop_over_a_filter_gets_what_it_asked_for():
    dataset = PIPELINES["filter"](5, xm.Sampler(PLAN))
    assert list(map(numbers, iterator(dataset))) == [[0, 1, 2, 3], [4, 6, 7, 8], [9, 10, 11]]


def test_a_loss_is_noticed_after_a_wrapper_has_read_the_whole_pipeline():
    sampler = xm.Sampler(PLAN)
    with pytest.raises(RuntimeError, match="dropped"):
        next(sampler.steps(list(iterator(PIPELINES["filter"](5, sampler)))))


def test_a_mended_pipeline_is_not_blamed_for_the_old_one():
    sampler = xm.Sampler(PLAN)
    old = iterator(PIPELINES["filter"](5, sampler))
    with pytest.raises(RuntimeError, match="dropped"):
        list(sampler.steps(old))
    assert [numbers(row) for _, row in sampler.steps(iterator(PIPELINES["filter"](None, sampler)))] == BATCHES


@pytest.mark.parametrize(
    ("finish", "message"),
    [
        (lambda rows: rows.skip(1).batch(4), r"\.skip\(1\) would drop"),
        (lambda rows: rows.padded_batch(5), "cut batches of 4 wrongly"),
    ],
)
def test_stages_that_always_change_the_batches_are_refused_at_once(finish, message):
    sampler = xm.Sampler(PLAN)
    with pytest.raises(ValueError, match=message):
        next(sampler.steps(finish(samples(None, sampler=sampler))))


def test_a_take_that_cuts_a_batch_warns():
    sampler = xm.Sampler(PLAN)
    with pytest.warns(xs.SamplerWarning, match=r"\.take\(11\) ends inside a batch"):
        next(sampler.steps(samples(None, sampler=sampler).take(11).batch(4)))


@pytest.mark.filterwarnings("error::xsampler.SamplerWarning")
@pytest.mark.parametrize("finish", [lambda rows: rows.skip(0).take(13).batch(4), lambda rows: rows.batch(4).take(3)])
def test_a_skip_or_take_that_drops_nothing_is_allowed(finish):
    sampler = xm.Sampler(PLAN)
    assert len(rows(row for _, row in sampler.steps(iterator(finish(samples(None, sampler=sampler)))))) == 3
