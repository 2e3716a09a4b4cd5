import mindspore as ms
import numpy as np
import pytest

import xsampler as xs
import xsampler_mindspore as xm
from tests.backends.mindspore.routes import RESUMING_ROUTES, build

SOURCE = [(np.array([n], dtype=np.float32), np.array([1], dtype=np.float32)) for n in range(40)]
RAMP = {0: 2, 2: 4}
pytestmark = pytest.mark.filterwarnings("error::xsampler.SamplerWarning")


def plan(proportions, num_batches=14):
    children = [xs.Shuffled(24, 2), xs.Shuffled(16, 2, seed=1)]
    return xs.Interleaved(children, proportions=proportions, num_batches=num_batches)


def with_a_skip(sampler, loader):
    seen = []
    for step, batch in sampler.run(loader, updates=14):
        seen.append((step.update, batch[0].asnumpy().tolist() if loader else batch))
        if step.ends_update and step.update in (3, 8):
            sampler.skip(2)
    return seen


@pytest.mark.parametrize("route", RESUMING_ROUTES)
def test_a_dataset_follows_a_reblend_and_skips(route):
    state = xs.Stream(plan([3, 1]), batches_per_update=RAMP).step(3).checkpoint()
    sampler, dataset = build(plan([1, 3]), route, num_shards=2, shard_id=1, batches_per_update=RAMP)
    stream = xs.Stream(plan([1, 3]), rank=1, world_size=2, batches_per_update=RAMP)
    assert dataset.get_dataset_size() == 7
    for one in (sampler, stream):
        one.restore(state, reblend=True)
    assert with_a_skip(sampler, dataset) == with_a_skip(stream, None)


class Watcher(ms.train.Callback):
    def __init__(self, callback, stop, action):
        self.callback, self.stop, self.action, self.seen = callback, stop, action, []

    def on_train_step_end(self, run_context):
        batch = run_context.original_args().train_dataset_element[0].asnumpy()[:, 0].astype(int).tolist()
        self.seen.append((self.callback.step.global_index, self.callback.step.update, batch))
        self.action()
        if len(self.seen) == self.stop:
            run_context.request_stop()


def train(plan, path, stop=None, action=lambda sampler: None, **how):
    sampler, dataset = build(
        plan, "batched_dataset", SOURCE, ["x", "y"], num_shards=1, shard_id=0, batches_per_update=RAMP
    )
    network = ms.nn.Dense(1, 1)
    if path.exists():
        sampler.restore(ms.load_checkpoint(str(path)), **how)
    callback = xm.SamplerCallback(sampler, path=path, every=3)
    watcher = Watcher(callback, stop, lambda: action(sampler))
    model = ms.train.Model(network, ms.nn.MSELoss(), ms.nn.SGD(network.trainable_params(), 1e-4))
    model.train(3, dataset, [callback, watcher], dataset_sink_mode=False, initial_epoch=callback.initial_epoch())
    return watcher.seen


def test_the_callback_saves_at_the_ends_of_updates_and_a_new_blend_goes_on_from_there(tmp_path):
    path = tmp_path / "last.ckpt"
    with pytest.warns(xs.SamplerWarning, match="ended inside update 3"):
        train(plan([3, 1]), path, stop=10)
    state, stream = ms.load_checkpoint(str(path)), xs.Stream(plan([1, 3], 10), batches_per_update=RAMP)
    stream.restore(state, reblend=True)
    assert stream.start_step == 8
    seen = train(plan([1, 3], 10), path, stop=6, reblend=True) + train(plan([1, 3], 10), path)
    assert seen == [(step.global_index, step.update, batch) for step, batch in stream.run(epochs=3)]


def test_the_counts_are_true_after_another_plan(tmp_path):
    path = tmp_path / "last.ckpt"
    train(xs.Shuffled(40, 4), path, stop=10)
    seen = train(xs.Shuffled(40, 2), path, stop=4, strict=False) + train(xs.Shuffled(40, 2), path)
    assert [step[:2] for step in seen] == [(10 + number, 4 + number // 4) for number in range(40)]


def test_a_skip_inside_model_train_is_an_error(tmp_path):
    with pytest.raises(RuntimeError, match="skip"):
        train(plan([3, 1]), tmp_path / "last.ckpt", action=lambda sampler: sampler.skip(1))
