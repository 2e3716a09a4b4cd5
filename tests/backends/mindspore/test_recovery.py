"""Recovery in place. After a card's fault, MindSpore takes the weights and the dataset back to an earlier step."""

import time
from unittest import mock

import mindspore as ms
import mindspore.dataset as ds
import pytest
from mindspore.dataset.engine import datasets

import xsampler as xs
import xsampler_mindspore as xm
from tests.backends.mindspore.routes import RESUMING_ROUTES, build, iterator, rows, with_resampled
from tests.backends.mindspore.sink import MODEL, sinking
from tests.backends.mindspore.test_callback import UNBROKEN as TRAINED
from tests.backends.mindspore.test_callback import Watcher
from tests.backends.mindspore.test_sink import job
from tests.catalog import expected, flat

PLAN = xs.Shuffled(40, 4)
UNBROKEN = flat(expected(PLAN, epoch) for epoch in range(4))
# Before 2.2, `sampler=` can neither run a part of an epoch nor skip. It raises there.
resetting = (
    with_resampled
    if hasattr(ds.Dataset, "set_init_step")
    else pytest.mark.parametrize("route", ["batched_dataset", "resampled"])
)


def reset(reader, step, size=10):
    with mock.patch.object(datasets, "_train_dataset", reader):
        datasets._reset_training_dataset(step, size)


@resetting
def test_an_iterator_goes_back_and_forth_however_far_it_has_read_ahead(route):
    running = iterator(build(PLAN, route)[1], 99)
    next(running)
    for step in (2, 23, 10, 0, 19):
        reset(running, step)
        assert rows(running) + rows(running) == UNBROKEN[step : step // 10 * 10 + 20]


def test_batches_of_many_sizes_go_back():
    plan = xs.Bucketed([1 + number % 9 for number in range(40)], max_tokens=20)
    for route in set(RESUMING_ROUTES) - {"sampler"}:
        running = iterator(build(plan, route)[1], 9)
        next(running)
        reset(running, len(plan) + 2, len(plan))
        assert rows(running) + rows(running) == expected(plan, 1)[2:] + expected(plan, 2)


@resetting
def test_the_real_queue_goes_back(route):
    """`device_que` runs on a CPU, but nothing can read from it. So a last stage notes what is sent."""
    sent = []
    noted = build(PLAN, route)[1].map(lambda batch: sent.append(batch.tolist()) or batch, num_parallel_workers=1)
    card_queue = noted.device_que()

    def until_sent(batch):
        deadline = time.monotonic() + 30
        while batch not in sent and time.monotonic() < deadline:
            time.sleep(0.01)
        return sent[: sent.index(batch) + 1]

    card_queue.send(3)
    until_sent(UNBROKEN[29])
    sent.clear()
    reset(card_queue, 2)
    again = until_sent(UNBROKEN[29])
    card_queue.release()
    # Where MindSpore must skip the first steps itself, the last stage may see them too.
    assert again in [UNBROKEN[2:30], *[UNBROKEN[:30]] * (route not in RESUMING_ROUTES)]


def test_a_loop_over_run_follows():
    sampler, dataset = build(PLAN, "batched_dataset")
    running, seen = iterator(dataset, 9), []
    for step, row in sampler.run(running, epochs=2):
        seen.append((step.global_index, row[0].tolist()))
        if len(seen) == 13:
            reset(running, 2)
    assert seen == [(number, UNBROKEN[number]) for number in [*range(13), *range(2, 20)]]


def test_a_run_that_came_from_other_cards_goes_back_within_its_own_steps():
    sampler, dataset = build(PLAN, "batched_dataset", num_shards=2, shard_id=0)
    with pytest.warns(xs.SamplerWarning, match="world_size=1"):
        sampler.restore(xs.Stream(PLAN).step(2).checkpoint())
    running, start = iterator(dataset, 9), sampler.start_step
    first = rows(running)
    reset(running, start + 1, 5)
    assert rows(running) == first[1:]
    with pytest.raises(ValueError, match="another number of cards"):
        reset(running, 0, 5)


def test_a_joined_pipeline_is_refused():
    running = iterator(ds.zip((build(PLAN, "batched_dataset")[1], ds.NumpySlicesDataset(list(range(10))))), 9)
    with pytest.raises(ValueError, match="cannot be reset in place"):
        reset(running, 2)


def with_a_fault(at, back_to):
    """MindSpore's own callback for faults, with a stand-in for MindIO, which runs only beside a card."""

    class Faulty(ms.train.TrainFaultTolerance):
        def __init__(self):
            self.tft, self.steps = mock.Mock(tft_get_repair_step=lambda: back_to), 0

        def on_train_step_end(self, run_context):
            self.steps += 1
            if self.steps == at:
                raise RuntimeError("UCEError")

        on_train_begin = on_train_step_begin = on_train_end = _reset_acc_grads = lambda *arguments: None

    return Faulty()


@pytest.fixture
def recovering(monkeypatch):
    if not hasattr(MODEL, "_calc_cb_initial_step"):
        pytest.skip("this Model.train does not recover in place")
    monkeypatch.setenv("MS_ENABLE_TFT", "{UCE:1}")
    monkeypatch.setattr(MODEL, "_check_tft", lambda: None)  # It asks for the card's model.
    monkeypatch.setattr(datasets, "_train_dataset", None)


def test_a_cut_pipeline_is_refused(recovering):
    _, dataset, model = job()
    with pytest.raises(ValueError, match="cannot recover in place"):
        model.train(3, dataset.take(2), with_a_fault(at=4, back_to=2), dataset_sink_mode=False)


@with_resampled
@pytest.mark.parametrize("how", ["ordinary", "sink", "built"])
@pytest.mark.parametrize(("done", "with_callback"), [(0, False), (0, True), (5, False)])
def test_model_train_goes_on_from_the_repaired_step(route, how, done, with_callback, recovering):
    sampler, dataset, model = job(route, done)
    callbacks = [with_a_fault(at=8, back_to=2), *[xm.SamplerCallback(sampler)] * with_callback]
    if how == "ordinary":
        watcher = Watcher(None)
        model.train(3 - done // 5, dataset, [watcher, *callbacks], dataset_sink_mode=False)
        trained = watcher.batches
    else:
        with sinking(ms.GRAPH_MODE) as trained:
            if how == "built":
                model.build(dataset, sink_size=1, epoch=15 - done)
            model.train(15 - done, dataset, callbacks, dataset_sink_mode=True, sink_size=1)
    assert trained == TRAINED[done : done + 8] + TRAINED[done + 2 :]
