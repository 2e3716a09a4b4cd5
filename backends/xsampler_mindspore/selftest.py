"""Tries xsampler on this site's cards. Start it as you start a training, under your own launcher:

    msrun --worker_num=8 --local_worker_num=8 --join=True python -m xsampler_mindspore.selftest

Every card prints a report to paste into a bug report, and ends with status 1 if a check failed.
"""

from __future__ import annotations

import os
import platform
import sys
import tempfile
import traceback
from typing import Any

import mindspore as ms
import numpy as np

from xsampler import Sequential, Shuffled, Stream, __version__

from . import BatchSampler, SamplerCallback, batched_dataset, exact_metric, ranks

_LAUNCHERS = {"MS_WORKER_NUM", "RANK_TABLE_FILE", "OMPI_COMM_WORLD_SIZE"}  # A launcher sets one of them.
_BATCH = 4
_STEPS = 6  # in an epoch
_EPOCHS = 3


class _Notes(ms.nn.Cell):  # type: ignore[misc]
    """A network that notes each batch in a parameter. So it shows what reached the card, even in sink mode."""

    def __init__(self) -> None:
        super().__init__()
        self.noted = ms.Parameter(ms.Tensor(np.full((_EPOCHS * _STEPS, _BATCH), -1, np.float32)), name="noted")

    def construct(self, numbers: Any, labels: Any) -> Any:
        ms.ops.assign(self.noted, ms.ops.concat((self.noted[1:], numbers[:, 0].reshape(1, _BATCH))))
        return self.noted.sum()


def _job(seed: int = 0) -> tuple[BatchSampler, Any]:
    """The last batch lacks a sample, so there is a filler. Every third sample has a label that is not predicted."""
    size = BatchSampler(Sequential(2**20, 1)).num_shards * _BATCH * _STEPS - 1
    source = [(np.array([number, -1], np.float32), np.array(number % 3 == 0, np.int32)) for number in range(size)]
    sampler = BatchSampler(Shuffled(size, _BATCH, seed=seed), tail="pad_full")
    return sampler, batched_dataset(source, ["numbers", "labels"], sampler)


def _expect(got: Any, wanted: Any) -> None:
    if got != wanted:
        raise AssertionError(f"got {got}, but expected {wanted}")


def _train(sink: bool, state: Any = None, done: int = 0, callbacks: Any = None) -> None:
    sampler, dataset = _job()
    stream = Stream(sampler.plan, rank=sampler.shard_id, world_size=sampler.num_shards, tail="pad_full")
    if state:
        sampler.restore(state)
    network, first = _Notes(), SamplerCallback(sampler).initial_epoch()
    ms.train.Model(network).train(_EPOCHS, dataset, callbacks, dataset_sink_mode=sink, initial_epoch=first)
    trained = [batch for batch in network.noted.asnumpy().astype(int).tolist() if batch[0] >= 0]
    _expect(trained, [batch for _, batch in stream.run(epochs=_EPOCHS)][done:])


def shards() -> None:
    sampler, dataset = _job()
    own = [int(row[0]) for step, batch in sampler.steps(dataset) for row in batch[0].asnumpy()[: step.num_real]]
    everyone = ranks.gather(own, None) if ranks.is_initialised() else [own]
    _expect(sorted(number for numbers in everyone for number in numbers), list(range(sampler.plan.dataset_size)))


def rank_check() -> None:
    sampler, _ = _job()
    sampler.check_ranks()
    try:
        _job(seed=sampler.shard_id)[0].check_ranks()
    except RuntimeError as error:
        if "The ranks disagree" not in str(error):
            raise
    else:
        if sampler.num_shards > 1:
            raise AssertionError("cards with different seeds passed the check")


def sink_mode() -> None:
    _train(sink=True)


def resume() -> None:
    with tempfile.TemporaryDirectory() as folder:
        saver = ms.train.ModelCheckpoint("run", folder, ms.train.CheckpointConfig(2, keep_checkpoint_max=99))
        _train(sink=False, callbacks=[saver])
        _train(sink=False, state=ms.load_checkpoint(os.path.join(folder, "run-2_2.ckpt")), done=_STEPS + 2)
        _train(sink=True, state=ms.load_checkpoint(os.path.join(folder, f"run-1_{_STEPS}.ckpt")), done=_STEPS)


def exact_evaluation() -> None:
    sampler, dataset = _job()
    metrics = {"accuracy": exact_metric(ms.train.Accuracy(), sampler)}
    model = ms.train.Model(ms.nn.Flatten(), ms.nn.SoftmaxCrossEntropyWithLogits(sparse=True), metrics=metrics)
    size = sampler.plan.dataset_size
    _expect(model.eval(dataset, dataset_sink_mode=False)["accuracy"], sum(n % 3 > 0 for n in range(size)) / size)


def main() -> int:
    ms.set_context(mode=ms.GRAPH_MODE)
    if _LAUNCHERS & set(os.environ):
        ms.communication.init()
        ms.set_auto_parallel_context(parallel_mode="data_parallel")
    if ranks.is_scheduler():
        return 0
    sampler, device = _job()[0], ms.get_context("device_target")
    launchers = sorted(_LAUNCHERS & set(os.environ))
    print(
        f"xsampler {__version__}, MindSpore {ms.__version__}, NumPy {np.__version__}, "
        f"Python {platform.python_version()}, {platform.machine()}\n"
        f"{device}, card {sampler.shard_id} of {sampler.num_shards}, launched with {launchers}"
    )
    failed = False
    for check in (shards, rank_check, sink_mode, resume, exact_evaluation):
        try:
            check()
            result = "ok, but a CPU ran it in ordinary mode" if check is sink_mode and device == "CPU" else "ok"
        except Exception:
            failed = True
            result = f"FAILED\n{traceback.format_exc()}"
        print(f"{check.__name__.replace('_', ' ')}: {result}", flush=True)  # A later check may hang.
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
