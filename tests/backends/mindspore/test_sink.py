"""Training as Ascend sites run it. `sink.py` says what stands in for the card."""

import re
import time

import mindspore as ms
import mindspore.dataset as ds
import pytest

import xsampler as xs
import xsampler_mindspore as xm
from tests.backends.mindspore.routes import RESUMING_ROUTES, build, every_route, iterator, rows
from tests.backends.mindspore.sink import sinking
from tests.backends.mindspore.test_callback import PLAN, SHARD, SOURCE, UNBROKEN, Watcher
from tests.snippets import ROOT, blocks
from xsampler_mindspore import internals

OLD = internals.takes_chunks_for_epochs()
both_modes = pytest.mark.parametrize("mode", [ms.GRAPH_MODE, ms.PYNATIVE_MODE], ids=["graph", "pynative"])
resuming = pytest.mark.parametrize("route", RESUMING_ROUTES)
with_init_step = pytest.mark.skipif(not hasattr(ds.Dataset, "set_init_step"), reason="it came with MindSpore 2.2")


def job(route="batched_dataset", done=0, source=SOURCE):
    """A sampler that has been restored after this many steps, its dataset, and a model."""
    sampler, dataset = build(PLAN, route, source, ["x", "y"], **SHARD)
    if done:
        stream = xs.Stream(PLAN, world_size=2)
        stream.set_epoch((done - 1) // 5)
        sampler.restore(stream.step((done - 1) % 5).checkpoint())
    network = ms.nn.Dense(1, 1)
    optimiser = ms.nn.Momentum(network.trainable_params(), 1e-5, 0.9)
    return sampler, dataset, ms.train.Model(network, ms.nn.MSELoss(), optimiser, metrics={"loss"})


class StopAfter(ms.train.Callback):
    def __init__(self, chunks):
        self.chunks = chunks

    def on_train_epoch_end(self, run_context):
        if run_context.original_args().cur_epoch_num == self.chunks:
            run_context.request_stop()


@both_modes
@every_route
@pytest.mark.parametrize("initial_epoch", [0, 2])
def test_train_follows_initial_epoch(mode, route, initial_epoch):
    with sinking(mode) as trained:
        sampler, dataset, model = job(route)
        callback = xm.SamplerCallback(sampler)
        model.train(3, dataset, [callback], dataset_sink_mode=True, initial_epoch=initial_epoch)
    assert trained == UNBROKEN[5 * initial_epoch :] and (callback.step.epoch, callback.step.index) == (2, 4)


@both_modes
@resuming
@pytest.mark.parametrize("method", ["train", "fit"])
def test_a_checkpoint_is_saved_at_a_chunks_edge_and_resumes(mode, route, method, tmp_path):
    def leg(*stop):
        sampler, dataset, model = job(route)
        callback = xm.SamplerCallback(sampler, path=tmp_path / "last.ckpt")
        if not stop:
            sampler.restore(ms.load_checkpoint(callback.path))
        valid_sampler, valid_dataset, _ = job(route)
        valid_sampler.set_epoch(0)
        options = {"valid_dataset": valid_dataset, "valid_dataset_sink_mode": False} if method == "fit" else {}
        options.update(dataset_sink_mode=True, sink_size=3, initial_epoch=callback.initial_epoch(3))
        getattr(model, method)(5, dataset, callbacks=[callback, *stop], **options)

    with sinking(mode) as trained:
        leg(StopAfter(2))
        if OLD:
            with pytest.raises(ValueError, match="run out of data"):
                leg()
        else:
            leg()
    assert trained == UNBROKEN[: 6 if OLD else 15] and [path.name for path in tmp_path.iterdir()] == ["last.ckpt"]


@resuming
@pytest.mark.parametrize("done", [3, 5])
def test_a_resumed_dataset_has_the_sizes_and_shapes_of_a_full_epoch(route, done):
    sampler, dataset, _ = job(route, done)
    assert len(list(sampler.steps(dataset))) == 5 - done
    assert dataset.get_dataset_size() == 5
    assert dataset.output_shapes() == [[4, 1], [4, 1]] and len(dataset.output_types()) == 2


@resuming
@pytest.mark.parametrize("done", [0, 5, 10])
def test_build_then_train_goes_on_from_the_sampler(route, done):
    with sinking(ms.GRAPH_MODE) as trained:
        sampler, dataset, model = job(route, done)
        callback = xm.SamplerCallback(sampler)
        model.build(dataset, epoch=3)
        model.train(3, dataset, [callback], dataset_sink_mode=True, initial_epoch=callback.initial_epoch())
    assert trained == UNBROKEN[done:]


@pytest.mark.parametrize("size", [36, 38])
def test_a_short_batch_is_an_error_that_names_pad_full(size):
    def trained_on(**options):
        with sinking(ms.PYNATIVE_MODE) as trained:
            sampler = xm.BatchSampler(xs.Shuffled(size, 4), num_shards=2, shard_id=1, **options)
            job()[2].train(1, xm.batched_dataset(SOURCE[:size], ["x", "y"], sampler), dataset_sink_mode=True)
        return trained

    with pytest.raises(ValueError, match='tail="pad_full"'):
        trained_on()
    assert list(map(len, trained_on(tail="pad_full"))) == [4] * 5


def test_an_initial_epoch_that_build_did_not_know_is_an_error():
    with sinking(ms.GRAPH_MODE) as trained:
        sampler, dataset, model = job()
        model.build(dataset, epoch=3)
        with pytest.raises(ValueError, match=r"at step 0, but.*step 10.*before Model\.build"):
            model.train(3, dataset, [xm.SamplerCallback(sampler)], dataset_sink_mode=True, initial_epoch=2)
    assert trained == []


@with_init_step
@both_modes
@every_route
@pytest.mark.parametrize(("with_callback", "restored"), [(False, False), (True, False), (True, True)])
@pytest.mark.parametrize(("sink_size", "done"), [(-1, 10), (3, 6)])
def test_set_init_step_in_sink_mode(mode, route, with_callback, restored, sink_size, done):
    with sinking(mode) as trained:
        sampler, dataset, model = job(route, done * restored)
        dataset.set_init_step(done)
        callbacks = [xm.SamplerCallback(sampler)] * with_callback
        model.train(3 if sink_size < 0 else 5, dataset, callbacks, True, sink_size, initial_epoch=2)
    assert trained == UNBROKEN[done:]


@with_init_step
@every_route
@pytest.mark.parametrize("with_callback", [False, True])
@pytest.mark.parametrize(("epoch", "init_step"), [(0, 7), (1, 7), (1, 2)])
def test_set_init_step_in_ordinary_mode(route, with_callback, epoch, init_step):
    (sampler, dataset, model), watcher = job(route), Watcher(None)
    sampler.set_epoch(epoch)
    dataset.set_init_step(init_step)
    model.train(3, dataset, [*[xm.SamplerCallback(sampler)] * with_callback, watcher], False, initial_epoch=1)
    assert watcher.batches == UNBROKEN[7:] and (not with_callback or watcher.counts[0] == (2, 8))


@with_init_step
def test_an_init_step_that_contradicts_the_sampler_is_an_error():
    sampler, dataset, _ = job(done=3)
    dataset.set_init_step(10)
    with pytest.raises(ValueError, match=r"goes on after step 3.*set_init_step\(0\)"):
        rows(dataset)
    sampler, dataset, _ = job()
    dataset.set_init_step(2)
    with pytest.raises(RuntimeError, match="from step 2, but"):
        next(sampler.steps(iterator(dataset)))


@both_modes
@pytest.mark.parametrize("done", [0, 3, 5])
def test_data_sink_goes_on_from_the_sampler_and_is_traced(mode, done, tmp_path):
    with sinking(mode) as trained:
        sampler, dataset, _ = job(done=done)
        trace = xm.SinkTrace(xs.Trace(tmp_path / "sunk"), "x")
        train_step = ms.data_sink(lambda x, y: x, trace.watch(dataset), sink_size=1)
        for _ in sampler.epochs(3):
            for step, indices in sampler.steps():
                xs.Trace(tmp_path / "wanted").record(step, indices)
                train_step()
                trace.record(step)
    assert trained == UNBROKEN[done:] and xs.Trace(tmp_path / "sunk").diff(tmp_path / "wanted").steps == 15 - done


@both_modes
def test_a_trace_in_sink_mode_shows_what_was_really_loaded(mode, tmp_path):
    changed = [(x + (x == UNBROKEN[0][0]), y) for x, y in SOURCE]
    for name, source, chunk in (("one", SOURCE, 3), ("same", SOURCE, 5), ("other", changed, 3)):
        with sinking(mode):
            sampler, dataset, model = job(source=source)
            trace = xm.SinkTrace(xs.Trace(tmp_path / name), "x")
            model.train(15 // chunk, trace.watch(dataset), [xm.SamplerCallback(sampler, trace=trace)], True, chunk)
    same, other = (xs.Trace(tmp_path / "one").diff(tmp_path / name) for name in ("same", "other"))
    assert same.ok and same.steps == 15 and "datasets differ" in other.difference.cause


def test_a_pipeline_to_the_real_queue_starts_after_a_used_up_epoch():
    """`device_que` does run on a CPU, though nothing can read from it."""
    loaded = []
    sampler, _, _ = job(done=5)
    dataset = xm.batched_dataset(range(40), "x", sampler, transform=lambda index: loaded.append(index) or 0)
    card_queue = dataset.device_que()
    card_queue.send(1)
    deadline = time.monotonic() + 30
    while len(loaded) < 20 and time.monotonic() < deadline:
        time.sleep(0.01)
    card_queue.release()
    assert loaded == [index for batch in UNBROKEN[5:10] for index in batch]


@pytest.mark.skipif(OLD, reason="Before 2.2, MindSpore cannot resume with chunks shorter than an epoch.")
def test_the_ascend_pages_sink_lines_train_and_resume(tmp_path):
    page = ROOT / "docs/jobs/ascend.md"
    set_up, train = "\n".join(blocks(page, "python")).split("epochs, first = 3")
    in_chunks = "\n".join(re.findall("^    (.*)", page.read_text(encoding="utf-8").split("## 5.")[1], re.MULTILINE))
    assert "model.train" in train and "dataset_sink_mode=True" in in_chunks
    set_up = set_up.replace('"last.ckpt"', repr(str(tmp_path / "last.ckpt")))
    set_up = set_up.replace("ms.set_seed(0)", "")  # It would stay set for the other tests.
    with sinking(ms.PYNATIVE_MODE) as trained:
        for epochs in (1, 2, 2):
            script = {"epochs": epochs}
            exec(set_up + in_chunks, script)
    batches = [batch for epoch in range(2) for batch in script["plan"].batches(epoch)]
    assert [features[::2] for features in trained] == [script["labels"][batch].tolist() for batch in batches]
