"""Watching a MindSpore dataset, and following a recorded order. `sink.py` says what stands in for the card."""

import contextlib
import time

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
import pytest

import xsampler as xs
import xsampler_mindspore as xm
from tests.backends.mindspore.routes import iterator
from tests.backends.mindspore.sink import sinking
from tests.catalog import expected, flat
from tests.pinned.streams import HERE
from xsampler_mindspore import internals

SOURCE = [(np.float32([index]), np.float32([index % 3])) for index in range(22)]
every_mode = pytest.mark.parametrize(
    "mode", [None, ms.GRAPH_MODE, ms.PYNATIVE_MODE], ids=["plain", "graph", "pynative"]
)


def train(mode, epochs, dataset, *callbacks, **options):
    network = ms.nn.Dense(1, 1)
    model = ms.train.Model(network, ms.nn.MSELoss(), ms.nn.Momentum(network.trainable_params(), 1e-5, 0.9))
    with contextlib.nullcontext() if mode is None else sinking(mode) as trained:
        model.train(epochs, dataset, list(callbacks), dataset_sink_mode=mode is not None, **options)
    return trained


def plain(shuffle=False):
    return ds.GeneratorDataset(SOURCE[:20], ["x", "y"], shuffle=shuffle).batch(4)


def by_value(folder, batches):
    list(xs.Trace(folder).watch([tuple(map(np.stack, zip(*(SOURCE[i] for i in batch)))) for batch in batches]))
    return folder


def test_probes_and_peeks_are_not_recorded_and_no_batch_changes(tmp_path):
    def read(change):
        ds.config.set_seed(3)
        dataset = change(plain(shuffle=True))
        assert (dataset.get_dataset_size(), dataset.output_shapes()[0], dataset.get_col_names()) == (
            5,
            [4, 1],
            ["x", "y"],
        )
        next(dataset.create_dict_iterator(num_epochs=1))
        rows = dataset.create_tuple_iterator(num_epochs=2, output_numpy=True)
        return [x.reshape(-1).astype(int).tolist() for _ in range(2) for x, _ in rows]

    trace, seed = xs.Trace(tmp_path / "a"), ds.config.get_seed()
    try:
        seen = read(trace.watch)
        assert seen == read(lambda dataset: dataset)
    finally:
        internals.set_dataset_seed(seed)
    assert trace.diff(by_value(tmp_path / "b", seen)).steps == 10
    assert trace.diff(by_value(tmp_path / "c", seen[:6])).difference[:3] == (1, 0, 1)


@every_mode
def test_only_the_trained_steps_are_recorded(tmp_path, mode):
    trace = xs.Trace(tmp_path / "a")
    train(mode, 2, trace.watch(plain(), keep=2), **({} if mode is None else {"sink_size": 4}))
    steps = 10 if mode is None else 8
    report = trace.diff(by_value(tmp_path / "b", (expected(xs.Sequential(20, 4)) * 2)[:steps]))
    assert report.ok and report.steps == steps and trace.batches()[1][0].reshape(-1).tolist() == [4, 5, 6, 7]
    assert trace.diff(by_value(tmp_path / "c", expected(xs.Sequential(20, 4)))).difference[:3] == (1, 0, 0)


def test_what_would_go_unrecorded_is_refused(tmp_path):
    with pytest.raises(ValueError, match="Call watch last"):
        list(xs.Trace(tmp_path).watch(plain()).repeat(2))
    with sinking(ms.PYNATIVE_MODE), pytest.raises(ValueError, match="SinkTrace"):
        ms.data_sink(lambda x, y: x, xs.Trace(tmp_path).watch(plain()), sink_size=1)()
    with pytest.raises(ValueError, match="no column 'z'"):
        xm.SinkTrace(xs.Trace(tmp_path), "z").watch(plain())


def test_the_stage_runs_in_a_pipeline_to_the_real_queue(tmp_path):
    """`device_que` does run on a CPU, though nothing can read from it."""
    dataset = xs.Trace(tmp_path).watch(plain())
    card_queue = dataset.device_que()
    card_queue.send(1)
    deadline = time.monotonic() + 30
    while len(dataset.tap.loaded) < 5 and time.monotonic() < deadline:
        time.sleep(0.01)
    card_queue.release()
    assert [int(batch["x"][0, 0]) for batch in dataset.tap.loaded] == [0, 4, 8, 12, 16]


@every_mode
@pytest.mark.parametrize("watched", [False, True])
def test_the_callback_records_values(tmp_path, mode, watched):
    plan, reference = xs.Shuffled(20, 4), xs.Trace(tmp_path / "reference")
    for step, batch in xs.Stream(plan).run(epochs=2):
        reference.record(step, {"image": [SOURCE[i][0] for i in batch], "label": [SOURCE[i][1] for i in batch]})
    for scale in (1, 255):
        sampler, trace = xm.BatchSampler(plan), xs.Trace(tmp_path / str(scale))
        dataset = xm.batched_dataset([(x * scale, y) for x, y in SOURCE[:20]], ["data", "label"], sampler)
        train(mode, 2, trace.watch(dataset) if watched else dataset, xm.SamplerCallback(sampler, trace=trace))
    same = reference.diff(tmp_path / "1")
    assert same.steps == 10 and not same.notes and "times 255" in str(reference.diff(tmp_path / "255"))


def test_after_model_build_the_callback_asks_for_a_watched_dataset(tmp_path):
    def built(trace):
        sampler = xm.BatchSampler(xs.Shuffled(20, 4))
        dataset = xm.batched_dataset(SOURCE[:20], ["x", "y"], sampler)
        dataset = trace.watch(dataset) if isinstance(trace, xm.SinkTrace) else dataset
        model = ms.train.Model(ms.nn.WithLossCell(ms.nn.Dense(1, 1), ms.nn.MSELoss()))
        with sinking(ms.GRAPH_MODE):
            model.build(dataset, epoch=1)
            model.train(1, dataset, [xm.SamplerCallback(sampler, trace=trace)], dataset_sink_mode=True)

    with pytest.raises(ValueError, match=r"SinkTrace\(trace\)"):
        built(xs.Trace(tmp_path))
    built(xm.SinkTrace(xs.Trace(tmp_path)))
    assert list(xs.Replayed(tmp_path).batches(0)) == expected(xs.Shuffled(20, 4))


RECORDED = HERE / "trace_3"  # DistributedSampler on 22 samples: 2 ranks, batches of 4, 2 epochs
TORCH = xs.TorchShuffled(22, 4, world_size=2)


def port(route, plan, **options):
    if route == "batched_dataset":
        sampler = xm.BatchSampler(plan, num_shards=2, shard_id=1, **options)
        return sampler, xm.batched_dataset(SOURCE, ["x", "y"], sampler)
    sampler = xm.Sampler(plan, num_shards=2, shard_id=1, **options)
    dataset = ds.GeneratorDataset(SOURCE, ["x", "y"], sampler=sampler).map(lambda x: x + 0, "x")
    return sampler, dataset.batch(sampler.batch_size)


every_route = pytest.mark.parametrize("route", ["batched_dataset", "map"])


@every_mode
@every_route
@pytest.mark.parametrize("initial_epoch", [0, 1])
def test_a_pipeline_follows_the_recorded_order(tmp_path, mode, route, initial_epoch):
    tail = "even" if mode is None else "pad_full"
    sampler, dataset = port(route, xs.Replayed(RECORDED), tail=tail)
    trace = xs.Trace(tmp_path)
    trained = train(mode, 2, dataset, xm.SamplerCallback(sampler, trace=trace), initial_epoch=initial_epoch)
    wanted = flat(expected(TORCH, epoch, rank=1, world_size=2, tail=tail) for epoch in range(initial_epoch, 2))
    if mode is not None:
        assert trained == wanted
    elif not initial_epoch:
        report = xs.Trace(RECORDED / "rank-00001.jsonl").diff(trace)
        assert report.ok and report.steps == 6
    assert trace.diff(trace).steps == len(wanted)


@every_mode
@every_route
def test_training_past_the_recording_is_an_error(mode, route):
    sampler, dataset = port(route, xs.Replayed(RECORDED), tail="pad_full")
    with pytest.raises(ValueError, match="no epoch 2"):
        train(mode, 3, dataset, xm.SamplerCallback(sampler))


@every_route
def test_an_endless_iterator_delivers_the_whole_recording_first(route):
    rows = port(route, xs.Replayed(RECORDED))[1].create_tuple_iterator(output_numpy=True)
    for epoch in range(2):
        time.sleep(0.2)  # The pipeline reads past the end meanwhile.
        assert [x.reshape(-1).tolist() for x, _ in rows] == expected(TORCH, epoch, rank=1, world_size=2)
    with pytest.raises(ValueError, match="no epoch 2"):
        next(rows)


def test_short_last_batches_need_pad_full_only_in_sink_mode():
    sampler, dataset = port("map", TORCH)
    assert [len(x) for _, (x, _) in sampler.steps(iterator(dataset))] == [4, 4, 3]
    sampler, dataset = port("map", TORCH)
    with pytest.raises(ValueError, match=r'tail="pad_full" to fill it\.'):
        train(ms.GRAPH_MODE, 1, dataset, xm.SamplerCallback(sampler))
