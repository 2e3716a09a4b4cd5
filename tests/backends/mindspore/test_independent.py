"""With MS_INDEPENDENT_DATASET, MindSpore forks the whole pipeline, and the sampler's copy runs in that process."""

import os

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
import pytest

import xsampler as xs
import xsampler_mindspore as xm
from tests.backends.mindspore.routes import build, every_route, iterator, rows
from tests.backends.mindspore.test_callback import UNBROKEN, train
from tests.catalog import OwnIndices, expected, flat

PLAN = xs.Shuffled(20, 4)
pytestmark = [
    pytest.mark.slow,  # MindSpore waits for seconds to end each forked pipeline.
    pytest.mark.skipif(ms.__version__.startswith(("2.0.", "2.1.", "2.2.")), reason="it came with MindSpore 2.3"),
    pytest.mark.filterwarnings("error:Epoch"),
]


@pytest.fixture(autouse=True)
def independent(monkeypatch):
    monkeypatch.setenv("MS_INDEPENDENT_DATASET", "True")


class Drawing(OwnIndices):
    def __getitem__(self, index):
        return np.array([os.getpid(), np.random.rand()])


@every_route
def test_steps_follows_a_resume_and_the_size_stays_whole(route):
    sampler, dataset = build(PLAN, route)
    sampler.restore(sampler.step(1).checkpoint())
    seen = [row[0].asnumpy().tolist() for _, row in sampler.run(dataset, epochs=2)]
    assert seen == expected(PLAN, 0)[2:] + expected(PLAN, 1) and dataset.get_dataset_size() == 5


def test_model_train_resumes(tmp_path):
    legs = [train("batched_dataset", tmp_path / "last.ckpt", stop)[0] for stop in (7, None)]
    assert flat(leg.batches for leg in legs) == UNBROKEN


def test_the_forked_pipeline_draws_anew_in_each_epoch():
    sampler, dataset = build(PLAN, "batched_dataset", Drawing(20))
    processes, draws = np.reshape([rows(dataset) for _ in sampler.epochs(2)], (-1, 2)).T
    assert os.getpid() not in processes and len(set(draws)) == 40


def test_a_filter_is_refused():
    sampler = xm.Sampler(PLAN)
    dataset = ds.GeneratorDataset(OwnIndices(20), "x", sampler=sampler).filter(lambda x: x != 5).batch(4)
    with pytest.raises(ValueError, match="filter"):
        list(sampler.steps(dataset))


def test_a_sink_trace_records_what_an_iterator_delivers(tmp_path):
    sampler, dataset = build(PLAN, "batched_dataset")
    trace = xm.SinkTrace(xs.Trace(tmp_path), "index")
    for step, _ in sampler.steps(iterator(trace.watch(dataset))):
        trace.record(step)
        xs.Trace(tmp_path / "wanted").record(step, step.indices)
    assert xs.Trace(tmp_path).diff(tmp_path / "wanted").steps == len(PLAN)
