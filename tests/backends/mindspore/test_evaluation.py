"""`Model.eval` in one process. tests/launch runs it on several."""

import mindspore as ms
import numpy as np
import pytest

import xsampler as xs
import xsampler_mindspore as xm
from tests.backends.mindspore.routes import build, every_route
from tests.backends.mindspore.sink import sinking

SOURCE = [(np.float32([n % 2, 0.5]), np.array(n % 3 // 2, np.int32)) for n in range(21)]
ACCURACY = np.mean([scores.argmax() == label for scores, label in SOURCE])


def job(route="batched_dataset", size=2, **options):
    return build(xs.Sequential(21, size), route, SOURCE, ["x", "y"], **options)


def model(reduction="mean", **metrics):
    loss = ms.nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction=reduction)
    return ms.train.Model(ms.nn.Flatten(), loss, metrics=metrics)


@every_route
@pytest.mark.parametrize("options", [{"num_shards": 8, "shard_id": 0}, {"tail": "pad_full"}])
def test_a_plain_metric_is_refused_if_any_shard_has_fillers(route, options):
    with pytest.raises(ValueError, match=r"\['accuracy'\] would count them.*exact_metric"):
        model(accuracy=ms.train.Accuracy()).eval(job(route, **options)[1], dataset_sink_mode=False)


def test_fit_and_sink_mode_refuse_it_too():
    network = ms.nn.Dense(2, 2)
    loss, optimiser = ms.nn.CrossEntropyLoss(), ms.nn.SGD(network.trainable_params())
    with pytest.raises(ValueError, match="would count them"):
        ms.train.Model(network, loss, optimiser, {"acc"}).fit(
            1, job()[1], job(tail="pad_full")[1], dataset_sink_mode=False, valid_dataset_sink_mode=False
        )
    with sinking(ms.PYNATIVE_MODE), pytest.raises(ValueError, match="would count them"):
        model(accuracy=ms.train.Accuracy()).eval(job(tail="pad_full")[1], dataset_sink_mode=True)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_shards": 8, "shard_id": 0, "tail": "uneven"},
        {"size": 3, "num_shards": 7, "shard_id": 6},
        {"num_shards": 4, "shard_id": 3, "tail": "even"},
    ],
)
def test_without_fillers_nothing_is_said(options):
    assert model(loss=ms.train.Loss()).eval(job(**options)[1], dataset_sink_mode=False)["loss"] > 0


@every_route
@pytest.mark.parametrize("sink", [False, True])
def test_an_exact_metric_leaves_the_fillers_out_each_time(route, sink):
    wanted = model(loss=ms.train.Loss()).eval(job(size=4)[1], dataset_sink_mode=False)["loss"]
    sampler, dataset = job(route, size=4, tail="pad_full")
    metrics = {"accuracy": ms.train.Accuracy(), "loss": ms.train.Loss()}
    exact = model("none", **{name: xm.exact_metric(metric, sampler) for name, metric in metrics.items()})
    with sinking(ms.PYNATIVE_MODE):
        for _ in range(2):
            assert exact.eval(dataset, dataset_sink_mode=sink) == pytest.approx({"accuracy": ACCURACY, "loss": wanted})


@pytest.mark.parametrize(
    ("options", "other", "message"),
    [
        ({"tail": "pad_full"}, False, "fillers cannot be cut off"),
        ({"tail": "drop"}, False, "samples would be left out"),
        ({"num_shards": 2, "shard_id": 0}, False, r"communication\.init"),
        ({}, True, "another sampler object"),
    ],
)
def test_what_cannot_be_exact_is_refused(options, other, message):
    sampler, dataset = job(**options)
    with pytest.raises((ValueError, RuntimeError), match=message):
        metric = xm.exact_metric(ms.train.Loss(), job()[0] if other else sampler)
        model(loss=metric).eval(dataset, dataset_sink_mode=False)


@every_route
def test_an_exact_metric_keeps_the_batches_of_one_card(route):
    sampler, dataset = job(route, num_shards=4, shard_id=1)
    xm.exact_metric(ms.train.Loss(), sampler)
    assert [(step.indices, len(row[1])) for step, row in sampler.steps(dataset)][-1] == ([18, 19], 2)


def test_set_indexes_reaches_the_metric_inside():
    metric = xm.exact_metric(ms.train.MAE(), job()[0]).set_indexes([0, 2])
    assert metric(np.ones(2), np.zeros(2), np.full(2, 4.0)) == 3
