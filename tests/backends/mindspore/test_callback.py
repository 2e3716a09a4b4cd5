import mindspore as ms
import numpy as np
import pytest

import xsampler as xs
import xsampler_mindspore as xm
from tests.backends.mindspore.routes import RESUMING_ROUTES, build, every_route
from tests.catalog import expected, flat

PLAN, SHARD = xs.Shuffled(40, 4), {"num_shards": 2, "shard_id": 0}
UNBROKEN = flat(expected(PLAN, epoch, rank=0, world_size=2) for epoch in range(3))
SOURCE = [(np.array([n], dtype=np.float32), np.array([1], dtype=np.float32)) for n in range(40)]


class Watcher(ms.train.Callback):
    def __init__(self, stop):
        self.stop, self.batches, self.counts = stop, [], []

    def on_train_step_end(self, run_context):
        run = run_context.original_args()
        self.batches.append(run.train_dataset_element[0].asnumpy()[:, 0].astype(int).tolist())
        self.counts.append((run.cur_epoch_num, run.cur_step_num))
        if len(self.batches) == self.stop:
            run_context.request_stop()


def train(route, path=None, stop=None, initial_epoch=None):
    sampler, dataset = build(PLAN, route, SOURCE, ["x", "y"], **SHARD)
    network = ms.nn.Dense(1, 1, weight_init="ones", bias_init="zeros")
    optimiser = ms.nn.Momentum(network.trainable_params(), 1e-4, 0.9)
    if path and path.exists():
        saved = ms.load_checkpoint(str(path))
        sampler.restore(saved)
        ms.load_param_into_net(optimiser, saved)
    callback, watcher = xm.SamplerCallback(sampler, path=path, every=path and 1), Watcher(stop)
    ms.train.Model(network, ms.nn.MSELoss(), optimiser).train(
        3,
        dataset,
        callbacks=[callback, watcher],
        dataset_sink_mode=False,
        initial_epoch=callback.initial_epoch() if initial_epoch is None else initial_epoch,
    )
    return watcher, network.weight.asnumpy().item()


@every_route
@pytest.mark.parametrize("initial_epoch", [0, 2])
def test_initial_epoch_reaches_the_sampler(route, initial_epoch):
    watcher, _ = train(route, initial_epoch=initial_epoch)
    assert watcher.batches == UNBROKEN[5 * initial_epoch :]
    assert watcher.counts == [(step // 5 + 1, step + 1) for step in range(5 * initial_epoch, 15)]


@pytest.mark.parametrize("route", RESUMING_ROUTES)
@pytest.mark.parametrize("stop", [1, 5, 8])
def test_a_resume_of_a_resume_is_the_unbroken_run(route, stop, tmp_path):
    legs, weights = zip(*(train(route, tmp_path / "last.ckpt", steps) for steps in (stop, 1, None)))
    assert flat(leg.batches for leg in legs) == UNBROKEN
    assert flat(leg.counts for leg in legs) == [(step // 5 + 1, step + 1) for step in range(15)]
    assert weights[-1] == pytest.approx(train(route)[1], abs=1e-6)


def test_a_forgotten_initial_epoch_is_an_error(tmp_path):
    train("batched_dataset", tmp_path / "last.ckpt", stop=7)
    with pytest.raises(ValueError, match=r"initial_epoch=0, but the sampler goes on from 1"):
        train("batched_dataset", tmp_path / "last.ckpt", initial_epoch=0)


def test_a_resume_that_sink_mode_would_round_is_refused():
    sampler = xm.BatchSampler(PLAN, **SHARD)
    sampler.set_epoch(1)
    sampler.restore(sampler.step(0).checkpoint())
    assert xm.SamplerCallback(sampler).initial_epoch(sink_size=3) == 2
    with pytest.raises(ValueError, match="cannot resume after step 6"):
        xm.SamplerCallback(sampler).initial_epoch(sink_size=4)


def test_a_second_train_goes_on_after_the_finished_epochs():
    sampler, dataset = build(PLAN, "batched_dataset", SOURCE, ["x", "y"], **SHARD)
    callback, watcher = xm.SamplerCallback(sampler), Watcher(None)
    model = ms.train.Model(ms.nn.WithLossCell(ms.nn.Dense(1, 1), ms.nn.MSELoss()))
    for epochs in (1, 3):
        model.train(epochs, dataset, [callback, watcher], False, initial_epoch=callback.initial_epoch())
    assert watcher.batches == UNBROKEN and list(sampler.epochs(4)) == [3]
