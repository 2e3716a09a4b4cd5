"""`Model.train` in a script that passes no callback of ours."""

import mindspore as ms
import mindspore.dataset as ds
import pytest

import xsampler as xs
import xsampler_mindspore as xm
from tests.backends.mindspore.routes import RESUMING_ROUTES, build, rows, with_resampled
from tests.backends.mindspore.sink import sinking
from tests.backends.mindspore.test_callback import PLAN, SHARD, SOURCE, UNBROKEN, Watcher
from tests.backends.mindspore.test_sink import OLD, job
from tests.catalog import expected, flat

pytestmark = pytest.mark.filterwarnings("error::xsampler.SamplerWarning")
both_ways = pytest.mark.parametrize("sink", [False, True], ids=["ordinary", "sink"])


def train(model, epochs, dataset, sink, *callbacks, **options):
    """The batches that were trained."""
    if sink:
        with sinking(ms.GRAPH_MODE) as trained:
            model.train(epochs, dataset, list(callbacks), dataset_sink_mode=True, **options)
        return trained
    watcher = Watcher(options.pop("stop", None))
    model.train(epochs, dataset, [watcher, *callbacks], dataset_sink_mode=False, **options)
    return watcher.batches


@both_ways
@with_resampled
def test_initial_epoch_is_followed(route, sink):
    _, dataset, model = job(route)
    wanted = flat(expected(PLAN, epoch, rank=0, world_size=2) for epoch in (3, 4))
    assert train(model, 5, dataset, sink, initial_epoch=3) == wanted


@both_ways
@with_resampled
def test_one_epoch_at_a_time_goes_on_and_an_epoch_that_was_set_is_believed(route, sink):
    sampler, dataset, model = job(route)
    assert flat(train(model, 1, dataset, sink) for _ in range(3)) == UNBROKEN
    sampler.set_epoch(1)
    assert train(model, 1, dataset, sink) == UNBROKEN[5:10]


def test_a_training_that_was_stopped_goes_on_after_its_last_step():
    _, dataset, model = job()
    assert train(model, 3, dataset, False, stop=7) + train(model, 2, dataset, False) == UNBROKEN


def test_chunks_go_on_one_at_a_time_unless_the_card_would_wait_for_ever():
    sampler, dataset, model = job()
    assert flat(train(model, 1, dataset, True, sink_size=2) for _ in range(2)) == UNBROKEN[:4]
    with pytest.raises(ValueError, match=r"run out of data.*initial_epoch\(sink_size\)"):
        train(model, 1, dataset, True, sink_size=2)
    if not OLD:
        first = xm.SamplerCallback(sampler).initial_epoch(2)
        assert train(model, 3, dataset, True, sink_size=2, initial_epoch=first) == UNBROKEN[4:6]


def test_other_callbacks_see_mindspores_own_counts_and_later_passes_go_on():
    _, dataset = build(PLAN, "batched_dataset", SOURCE, ["x", "y"])
    watcher = Watcher(None)
    job()[2].train(3, dataset, watcher, dataset_sink_mode=False, initial_epoch=2)
    assert watcher.counts == [(3, step + 1) for step in range(10)]
    assert [flat(flat(rows(dataset))) for _ in range(2)] == [flat(expected(PLAN, epoch)) for epoch in (3, 4)]


def test_a_repeated_dataset_is_followed_and_a_cut_one_needs_set_epoch():
    _, dataset, model = job()
    wanted = flat(expected(PLAN, epoch, rank=0, world_size=2) for epoch in (2, 3))
    assert train(model, 2, dataset.repeat(2), False, initial_epoch=1) == wanted
    sampler, dataset, model = job()
    dataset = dataset.take(2)
    with pytest.raises(ValueError, match=r"set_epoch\(2\)"):
        train(model, 3, dataset, False, initial_epoch=2)
    sampler.set_epoch(2)
    assert train(model, 3, dataset, False, initial_epoch=2) == UNBROKEN[10:12]


def test_a_cut_datasets_checkpoint_has_no_position_and_its_error_names_a_way_out(tmp_path):
    saver = ms.train.ModelCheckpoint("net", str(tmp_path), ms.train.CheckpointConfig(2, keep_checkpoint_max=9))
    _, dataset, model = job()
    train(model, 1, dataset, False, saver)  # This gives the saver a state, which must not stay.
    _, dataset, model = job()
    train(model, 4, dataset.take(2), False, saver)
    sampler, dataset, model = job()
    with pytest.raises(ValueError, match=r"after \.take or \.concat.*set_epoch\(epochs_trained\)"):
        sampler.restore(ms.load_checkpoint(saver.latest_ckpt_file_name))
    sampler.set_epoch(2)
    assert train(model, 1, dataset.take(2), False) == UNBROKEN[10:12]


def others(batches):
    """A dataset with no sampler of ours, whose batches are all [0, 0, 0, 0]."""
    return ds.GeneratorDataset(SOURCE[:1] * 4 * batches, ["x", "y"], shuffle=False).batch(4)


@both_ways
@pytest.mark.parametrize(
    ("stage", "wanted"),
    [
        (lambda d: d.take(2), [UNBROKEN[start : start + 2] for start in (0, 5, 10)]),
        (lambda d: d + others(1), [[*UNBROKEN[start : start + 5], [0] * 4] for start in (0, 5, 10)]),
        (lambda d: d + others(5), [UNBROKEN[start : start + 5] + [[0] * 4] * 5 for start in (0, 5, 10)]),
    ],
    ids=["take", "concat", "concat of two epochs' length"],
)
def test_a_cut_or_joined_dataset_goes_on_with_the_next_epoch(stage, wanted, sink):
    _, dataset, model = job()
    dataset = stage(dataset)
    assert train(model, 2, dataset, sink) + train(model, 1, dataset, sink) == flat(wanted)


def test_the_advice_for_a_cut_dataset_counts_epochs_and_not_chunks():
    sampler, dataset, model = job()
    dataset = dataset.take(4)
    with pytest.raises(ValueError, match=r"set_epoch\(1\)"):
        train(model, 3, dataset, True, sink_size=2, initial_epoch=2)
    if not OLD:
        sampler.set_epoch(1)
        assert train(model, 3, dataset, True, sink_size=2, initial_epoch=2) == UNBROKEN[5:7]


@pytest.mark.parametrize("with_callback", [False, True])
def test_passes_for_the_mean_and_the_deviation_cost_no_restored_step(with_callback):
    sampler, dataset = build(PLAN, "batched_dataset", SOURCE, ["x", "y"])
    sampler.restore(sampler.step(6).checkpoint())
    assert [len(rows(dataset)) for _ in range(2)] == [3, 10]
    callbacks = [xm.SamplerCallback(sampler)] * with_callback
    first = callbacks[0].initial_epoch() if callbacks else 0
    assert train(job()[2], 1, dataset, False, *callbacks, initial_epoch=first) == expected(PLAN, 0)[7:]


def test_a_cpu_resumes_a_script_that_asks_for_sink_mode():
    sampler, dataset, model = job(done=7)
    watcher, first = Watcher(None), xm.SamplerCallback(sampler).initial_epoch()
    model.train(2, dataset, watcher, dataset_sink_mode=True, sink_size=2, initial_epoch=first)
    assert watcher.batches == UNBROKEN[7:10]


@both_ways
def test_an_initial_epoch_in_the_wrong_unit_skips_no_restored_epoch(sink):
    sampler, dataset, model = job(done=10)
    dataset, options = (dataset, {"sink_size": 10}) if sink else (dataset.repeat(2), {})
    with pytest.raises(ValueError, match=r"goes on from 1.*sink_size.*divide"):
        train(model, 3, dataset, sink, initial_epoch=xm.SamplerCallback(sampler).initial_epoch(), **options)
    assert train(model, 2, dataset, sink, initial_epoch=1, **options)[:5] == UNBROKEN[10:]


@both_ways
def test_an_epoch_that_the_users_callback_sets_is_the_one_that_is_saved(sink, tmp_path):
    class CountsFromOne(ms.train.Callback):
        def on_train_epoch_begin(self, run_context):
            sampler.set_epoch(run_context.original_args().cur_epoch_num)

    sampler, dataset, model = job()
    assert train(model, 2, dataset, sink, CountsFromOne(), model_checkpoint(tmp_path, 5)) == UNBROKEN[5:]
    sampler, dataset, model = job()
    sampler.restore(ms.load_checkpoint(str(tmp_path / "net-1_5.ckpt")))
    assert train(model, 1, dataset, sink) == UNBROKEN[10:]


def test_an_initial_epoch_that_would_skip_or_repeat_restored_steps_is_an_error():
    for done, wrong in ((7, 2), (20, 3), (10, 3)):
        _, dataset, model = job(done=done)
        with pytest.raises(ValueError, match=f"initial_epoch={wrong}, but the sampler goes on from"):
            train(model, 9, dataset, False, initial_epoch=wrong)


def model_checkpoint(folder, steps, **options):
    config = ms.train.CheckpointConfig(save_checkpoint_steps=steps, keep_checkpoint_max=99, **options)
    return ms.train.ModelCheckpoint("net", str(folder), config)


@pytest.mark.parametrize("route", [*RESUMING_ROUTES, "resampled"])
@pytest.mark.parametrize(
    ("sink", "options", "name", "done"),
    [(False, {}, "net-2_1", 6), (True, {}, "net-2_5", 10), *[(True, {"sink_size": 3}, "net-2_3", 6)] * (not OLD)],
)
def test_a_file_of_model_checkpoint_resumes_exactly(route, sink, options, name, done, tmp_path):
    epochs = 5 if options else 3
    _, dataset, model = job(route)
    train(model, epochs, dataset, sink, model_checkpoint(tmp_path, 3, append_info=["step_num"]), **options)
    saved = ms.load_checkpoint(str(tmp_path / f"{name}.ckpt"))
    sampler, dataset, model = job(route)
    ms.load_param_into_net(model.train_network, saved)
    sampler.restore(saved)
    first = xm.SamplerCallback(sampler).initial_epoch(**options)
    assert train(model, epochs, dataset, sink, initial_epoch=first, **options) == UNBROKEN[done:]
    assert saved["step_num"].asnumpy() == done


def test_the_state_is_that_of_the_saved_step_wherever_our_callback_stands(tmp_path):
    sampler, dataset, model = job()
    train(model, 1, dataset, False, model_checkpoint(tmp_path, 2), xm.SamplerCallback(sampler))
    sampler.restore(ms.load_checkpoint(str(tmp_path / "net-1_2.ckpt")))
    assert sampler.checkpoint() == xs.Stream(PLAN, world_size=2).step(1).checkpoint()


@pytest.mark.skipif(not hasattr(ms.train.CheckpointConfig, "format"), reason="this MindSpore has only .ckpt files")
def test_a_safetensors_file_has_the_state_too(tmp_path):
    sampler, dataset, model = job()
    train(model, 1, dataset, False, model_checkpoint(tmp_path, 2, format="safetensors"))
    sampler.restore(ms.load_checkpoint(str(tmp_path / "net-1_2.safetensors"), format="safetensors"))
    assert (sampler.epoch, sampler.start_step) == (0, 2)


def test_the_file_that_is_saved_after_an_exception_has_the_last_good_step(tmp_path):
    class Fails(ms.train.Callback):
        def on_train_step_begin(self, run_context):
            assert run_context.original_args().cur_step_num < 8

    sampler, dataset, model = job()
    with pytest.raises(AssertionError):
        train(model, 3, dataset, False, Fails(), model_checkpoint(tmp_path, 5, exception_save=True))
    sampler.restore(ms.load_checkpoint(str(next(tmp_path.glob("*breakpoint.ckpt")))))
    assert (sampler.epoch, sampler.start_step) == (1, 2)


def test_the_users_own_entries_are_never_overwritten(tmp_path):
    _, dataset, model = job()
    train(model, 1, dataset, False, model_checkpoint(tmp_path, 1, append_info=[{"epoch": 9}]))
    assert ms.load_checkpoint(str(next(tmp_path.glob("*.ckpt"))))["epoch"].asnumpy() == 9


@both_ways
@with_resampled
@pytest.mark.parametrize(
    "stage",
    [lambda d: d.shuffle(4), lambda d: d.batch(2), lambda d: d.bucket_batch_by_length(["x"], [9], [1, 1])],
    ids=["shuffle", "batch", "bucket"],
)
def test_a_stage_that_undoes_the_plan_is_an_error(route, sink, stage):
    _, dataset, model = job(route)
    with pytest.raises(ValueError, match=r"undo the plan|whole batches already"):
        train(model, 1, stage(dataset), sink)


def test_a_wrong_batch_size_is_an_error():
    dataset = ds.GeneratorDataset(SOURCE, ["x", "y"], sampler=xm.Sampler(PLAN, **SHARD)).batch(5)
    with pytest.raises(ValueError, match="cut batches of 4 wrongly"):
        train(job()[2], 1, dataset, False)


@pytest.mark.parametrize(("epochs", "sink", "chunk"), [(3, False, -1), (3, True, -1), (5, True, 3), (1, True, 15)])
def test_explain_knows_what_model_train_has_trained(epochs, sink, chunk):
    if OLD and chunk > 0:
        pytest.skip("this MindSpore takes each chunk for an epoch")
    sampler, dataset, model = job()
    trained = train(model, epochs, dataset, sink, sink_size=chunk)
    told = [[one.index for one in sampler.explain(update=n) if one.rank == sampler.rank] for n in range(15)]
    assert told == trained == UNBROKEN
